package scan

import (
	"context"
	"io"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

const (
	// walkBytes is how much of a segment is read at a time.
	walkBytes = 256 << 10
	// leadBytes are framed before a segment. A wrong walk mostly falls into step with the right one within a few
	// records, and then only one of them need go on.
	leadBytes = 4 << 10
)

// A walk frames a segment from one place on, and finds the boundary of each of its points.
type walk struct {
	framer format.Framer
	// next is where the framer is. Its Position is not kept up.
	next unit.Boundary
	// points are those that have no boundary yet.
	points     []int64
	boundaries []unit.Boundary
	// longest is the size of the longest record so far.
	longest int64
}

// count notes a record.
func (w *walk) count(offset, position, size int64) {
	for len(w.points) > 0 && w.points[0] <= offset {
		found := unit.Boundary{Offset: offset, Position: position, Rows: w.next.Rows, Sizes: w.next.Sizes}
		w.boundaries, w.points = append(w.boundaries, found), w.points[1:]
	}
	w.next.Rows++
	w.next.Sizes += size + 1
	w.longest = max(w.longest, size)
}

// stop gives the points that are left the place after which the file has no records.
func (w *walk) stop() {
	w.next.Position = w.framer.Position()
	for range w.points {
		w.boundaries = append(w.boundaries, w.next)
	}
	w.points = nil
}

// A segmentFramer frames one segment of a prescan. Its walks share each block, so the segment is read only once.
type segmentFramer struct {
	reader   *Reader
	file     *seekableFile
	fileSize int64
	segment  boundary.Segment
	// end is the last point, and overshoot is how far past it is read at first.
	end, overshoot int64

	source io.ReadCloser
	// block has the bytes that have been read from its offset on. isFinal says that the file ends with them.
	block   *Block
	isFinal bool

	walks    []*walk
	finished [][]unit.Boundary
	// searched is where to look for a place to start from while there is no walk. needsOther says that the other
	// reading of the first such place has no walk yet.
	searched   int64
	needsOther bool
}

func (f *seekableFile) bodyBoundary() unit.Boundary {
	return unit.Boundary{Offset: f.body, Position: f.NewFramer().Position()}
}

func (r *Reader) frameSegment(
	ctx context.Context, file *seekableFile, size int64, segment boundary.Segment,
) (*boundary.Result, error) {
	f := &segmentFramer{reader: r, file: file, fileSize: size, segment: segment}
	f.end = segment.Points[len(segment.Points)-1]
	margin := (f.end-segment.Points[0])/32 + format.BoundaryBytes
	f.searched, f.overshoot = segment.Points[0]-min(leadBytes, margin), min(file.overshoot, margin)
	switch {
	case segment.Start != nil:
		f.begin(*segment.Start)
	case segment.IsProven() || f.searched <= file.body:
		f.begin(file.bodyBoundary())
	default:
		f.needsOther = true
	}
	f.block = newBlock(file.File, min(walkBytes, 2*r.Config.BlockBytes))
	f.block.offset, f.block.filled = 0, 0
	defer f.close()
	for !f.isOver() {
		if err := f.read(ctx); err != nil {
			return nil, err
		}
		f.frame()
	}
	return &boundary.Result{Segment: segment.Index, IsProven: segment.IsProven(), Walks: f.finished}, nil
}

func (f *segmentFramer) close() {
	if f.source != nil {
		_ = f.source.Close() // it was only read
	}
	f.block.Recycle()
}

func (f *segmentFramer) begin(at unit.Boundary) {
	f.walks = append(f.walks, &walk{framer: f.file.NewFramerFrom(at.Position), next: at, points: f.segment.Points})
}

func (f *segmentFramer) readTo() int64 { return f.block.offset + int64(f.block.filled) }

// from returns what has been read from an offset on.
func (f *segmentFramer) from(offset int64) []byte {
	return f.block.data[min(offset-f.block.offset, int64(f.block.filled)):f.block.filled]
}

// isOver also gives up on walks that are likely to be wrong, since one may be inside a quote that never closes.
func (f *segmentFramer) isOver() bool {
	past := f.readTo() - f.end
	switch {
	case len(f.walks) == 0:
		return len(f.finished) > 0 || past >= 0 || f.isFinal
	case f.segment.IsProven():
		return false
	case len(f.finished) == 0:
		return past > max(f.end-f.segment.Points[0], f.file.overshoot)
	}
	return !slices.ContainsFunc(f.walks, func(w *walk) bool { return past < 2*w.longest+f.file.overshoot })
}

// read drops the bytes that no walk needs, and adds more.
func (f *segmentFramer) read(ctx context.Context) (err error) {
	keep := f.searched
	for i, each := range f.walks {
		if i == 0 || each.next.Offset < keep {
			keep = each.next.Offset
		}
	}
	// A record that lies across the end need not be read if its size is known.
	if f.source != nil && keep > max(f.readTo(), f.end+f.overshoot) {
		_ = f.source.Close() // it was only read
		f.source = nil
	}
	likelyEnd := max(f.end+f.overshoot, keep+format.BoundaryBytes)
	if f.source == nil {
		opened, err := f.reader.openAt(ctx, f.file.stored, keep, likelyEnd-keep)
		if err != nil {
			return err
		}
		f.source, f.block.offset, f.block.filled = opened, keep, 0
	}
	for gap := keep - f.readTo(); gap > 0 && err == nil; {
		var passed int
		passed, err = codec.Fill(f.source, f.block.data[:min(gap, int64(len(f.block.data)))])
		gap -= int64(passed)
	}
	rest, next := f.from(keep), f.block
	if 2*len(rest) > len(next.data) {
		next = newBlock(f.file.File, 2*len(rest))
		defer f.block.Recycle()
	}
	f.block, next.offset, next.filled = next, keep, copy(next.data, rest)
	wanted := likelyEnd - keep
	if wanted <= int64(next.filled) {
		wanted = int64(next.filled) + max(int64(next.filled)/2, f.overshoot)
	}
	if err == nil {
		var more int
		more, err = codec.Fill(f.source, next.data[next.filled:min(wanted, int64(len(next.data)))])
		next.filled += more
	}
	f.isFinal = err != nil
	return withoutEOF(err)
}

// frame takes each walk through the block, and starts those that are missing.
func (f *segmentFramer) frame() {
	for {
		if len(f.walks) == 0 && (len(f.finished) > 0 || !f.beginAtBoundary()) {
			return
		}
		if f.needsOther {
			start := max(f.searched, f.block.offset)
			if at, found := f.file.FindOtherBoundary(f.from(start)); found {
				f.begin(unit.Boundary{Offset: start + int64(at)})
				f.needsOther = false
			}
		}
		f.walks = slices.DeleteFunc(f.walks, f.advance)
		if len(f.walks) == 2 && len(f.walks[0].boundaries) > 0 && len(f.walks[1].boundaries) > 0 &&
			f.walks[0].boundaries[0].Offset == f.walks[1].boundaries[0].Offset {
			f.walks = f.walks[:1]
		}
		if len(f.walks) > 0 {
			return
		}
	}
}

// beginAtBoundary starts a walk at the next place that looks like the start of a record, if the block has one.
func (f *segmentFramer) beginAtBoundary() (found bool) {
	f.searched = max(f.searched, f.block.offset)
	at, found := f.file.FindBoundary(f.from(f.searched))
	if !found || f.searched >= f.end {
		f.searched = max(f.searched, f.readTo()-format.BoundaryBytes)
		return false
	}
	f.searched += int64(at)
	f.begin(unit.Boundary{Offset: f.searched})
	return true
}

// advance frames what the block has for a walk, and says whether the walk is over.
func (f *segmentFramer) advance(w *walk) (isOver bool) {
	for len(w.points) > 0 && (w.next.Offset < f.readTo() || f.isFinal) {
		data := f.from(w.next.Offset)
		spans, consumed, damage := w.framer.Frame(data, f.isFinal, f.block.Spans[:0])
		f.block.Spans = spans
		f.countAll(w, data, spans)
		w.next.Offset += int64(consumed)
		switch rest := data[consumed:]; {
		case len(w.points) == 0:
		case damage != nil && !f.segment.IsProven(): // the start was wrong, or else a proven walk will say what this is
			f.searched = max(f.searched, w.next.Offset)
			return true
		case damage != nil:
			if !f.skip(w, rest) {
				return false
			}
		case f.isFinal:
			w.stop()
		case !f.leap(w, rest):
			return false
		}
	}
	if len(w.points) == 0 {
		f.finished = append(f.finished, w.boundaries)
	}
	return len(w.points) == 0
}

func (f *segmentFramer) countAll(w *walk, data []byte, spans []batch.Span) {
	for _, span := range spans {
		offset := w.next.Offset + int64(span.Start)
		if len(w.points) > 0 && offset >= w.points[0] {
			offset = w.next.Offset + int64(f.file.StartOf(data, int(span.Start)))
		}
		w.count(offset, span.Position, int64(span.End-span.Start))
	}
}

// skip treats damage as a scanner does. It returns false if it needs more bytes.
func (f *segmentFramer) skip(w *walk, rest []byte) bool {
	if f.reader.Config.MaxBadRows > 0 {
		if size, _ := w.framer.Skip(rest, f.isFinal); size > 0 {
			w.next.Offset += int64(size)
			return true
		}
		if !f.isFinal && len(rest) < maxSalvageBytes {
			return false
		}
	}
	w.stop()
	return true
}

// leap passes over a record of which only the start has been read, if that gives its size.
func (f *segmentFramer) leap(w *walk, head []byte) bool {
	size := f.file.sizeOf(head, f.fileSize-w.next.Offset)
	if size > 0 {
		position := w.framer.Position()
		w.count(w.next.Offset, position, size)
		w.next.Offset, w.framer = w.next.Offset+size, f.file.NewFramerFrom(position+size)
	}
	return size > 0
}
