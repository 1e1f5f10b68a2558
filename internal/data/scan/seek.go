package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A range starts at some byte in the middle of a file, where a quoted line end or a TFRecord inside a payload can look
// like the start of a record. There are three ways to find the true one:
//
//  1. Guess: take the first place that looks like a start, if a whole probe of records follows it.
//  2. If the guess is unsure, guess at the starts of earlier ranges, and frame on from there.
//  3. Frame on from the last place that is known, which at first is the start of the file.
//
// Even a sure guess can be wrong. But the reader of the range before frames on to the first record of this one, and
// fails unless the guess leads to that very record. The first range needs no guess, so all are right or one fails.

// A seekableFile is what is known of a file that is neither compressed nor transcoded.
type seekableFile struct {
	// Records is nil for a table, which needs no search for its rows.
	format.Records
	*File
	stored *storage.File
	// body is the offset of the first record, after any header.
	body int64
	// isTrusted says that whatever looks like the start of a record is one, or else that would be an error anyway.
	isTrusted bool

	mu sync.Mutex
	// known has some offsets from which framing is right, in order.
	known []int64
}

// startOf returns the offset of a record in the file.
func (f *seekableFile) startOf(in *Block, span batch.Span) int64 {
	return in.offset + int64(f.StartOf(in.data, int(span.Start)))
}

// asSeekable returns nil for a file that can be read only from its start.
func (r *Reader) asSeekable(opened *OpenFile) *seekableFile {
	if !opened.IsAsStored || opened.Layout.Traits().IsEmpty {
		return nil
	}
	file := &seekableFile{File: opened.countingBytes(), stored: opened.stored}
	if records, hasRecords := opened.Layout.(format.Records); hasRecords {
		framing := records.Framing()
		file.Records, file.body = records, framing.Body
		file.isTrusted = framing.HasBoundaries && (r.Config.SplitFiles ||
			r.Config.MaxBadRows == 0 && records.RefusesFalseRows(opened.ownFeatures(r.Config.Features)))
	}
	file.known = []int64{file.body}
	return file
}

// These bound the files that a reader remembers, so that it need not read their heads or footers again.
const maxSeekableFiles, maxFooterBytes = 2048, 32 << 20

type seekableFiles struct {
	mu          sync.Mutex
	byVersion   map[fileVersion]func() (*seekableFile, error)
	footerBytes atomic.Int64
}

// A stream may meet several versions of one path.
type fileVersion struct {
	path string
	storage.Pin
}

// seekableOf recognises a unit's file, unless that has been done. It returns nil if the file is not seekable.
func (r *Reader) seekableOf(ctx context.Context, of unit.Unit) (*seekableFile, error) {
	files, key := &r.seekable, fileVersion{of.Path, of.Pin(of.Path)}
	files.mu.Lock()
	if files.byVersion[key] == nil {
		if files.byVersion == nil || len(files.byVersion) == maxSeekableFiles ||
			files.footerBytes.Load() > maxFooterBytes {
			files.byVersion = map[fileVersion]func() (*seekableFile, error){}
			files.footerBytes.Store(0)
		}
		files.byVersion[key] = sync.OnceValues(func() (*seekableFile, error) { return r.recogniseSeekable(ctx, of) })
	}
	recognise := files.byVersion[key]
	files.mu.Unlock()
	file, err := recognise()
	if err == nil {
		return file, nil
	}
	// A failure is not remembered or shared, since it may only mean that another cursor has been cancelled.
	files.mu.Lock()
	delete(files.byVersion, key)
	files.mu.Unlock()
	return r.recogniseSeekable(ctx, of)
}

func (r *Reader) recogniseSeekable(ctx context.Context, of unit.Unit) (*seekableFile, error) {
	target := Target{Path: of.Path, Size: of.Size, Pin: of.Pin(of.Path), Expected: HeadOnly}
	opened, err := r.Open(ctx, r.Inputs[0], target)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if table, isTable := opened.Layout.(format.Table); isTable {
		r.seekable.footerBytes.Add(int64(table.Footprint()))
	}
	return r.asSeekable(opened), nil
}

// openRange finds a place at or before the range's first record, unless the cursor is there already.
func (c *Cursor) openRange(ctx context.Context) (err error) {
	bounds := c.unit.Range
	c.from, c.to = bounds.From, cmp.Or(bounds.To, math.MaxInt64)
	c.candidate = 0
	if c.source != nil {
		return nil
	}
	if bounds.From == 0 {
		return c.openFirstRange(ctx)
	}
	if c.seekable == nil {
		c.seekable, err = c.reader.seekableOf(ctx, c.unit)
	}
	if c.seekable == nil {
		return err
	}
	if c.seekable.IsTable() {
		c.openTableRange(ctx, c.seekable.File)
		return nil
	}
	var entered *middleSource
	if bounds.Probe > 0 && bounds.From > c.seekable.body {
		entered, err = c.guess(ctx, bounds.From)
	}
	if entered == nil && err == nil {
		entered, err = c.catchUp(ctx)
	}
	if err != nil {
		return err
	}
	if c.reader.Config.Shuffle {
		entered.wanted = bounds.To
	}
	c.source = entered
	return nil
}

// openFirstRange reads from the start of the file, and so knows the numbers of its lines.
func (c *Cursor) openFirstRange(ctx context.Context) error {
	target := Target{Path: c.unit.Path, Size: c.unit.Size, Pin: c.unit.Pin(c.unit.Path)}
	if c.reader.Config.Shuffle {
		target.Expected = max(c.expectedFrom(0), HeadOnly)
	}
	opened, err := c.reader.Open(ctx, c.reader.Inputs[0], target)
	if err != nil {
		return err
	}
	if opened.IsTable() {
		opened.Close()
		c.openTableRange(ctx, opened.File)
		return nil
	}
	c.source, c.seekable = c.reader.Scan(ctx, opened), c.reader.asSeekable(opened)
	if c.seekable == nil {
		c.to = math.MaxInt64
	}
	return nil
}

// expectedFrom is how many bytes are likely to be read from an offset on, or 0 for all.
func (c *Cursor) expectedFrom(offset int64) int64 {
	if c.unit.Range.To == 0 {
		return 0
	}
	return max(c.unit.Range.To-offset, int64(c.unit.Range.Probe)) + 2*overshootBytes
}

// A middleSource frames a file from a record in its middle.
type middleSource struct {
	*scanner
	stored io.Closer
}

func (s *middleSource) Close() {
	_ = s.stored.Close() // it was only read
	// A scanner that is done has given its last block away.
	if s.pending != nil && !s.done {
		s.pending.Recycle()
	}
	s.pending, s.done = nil, true
}

func (c *Cursor) openMiddle(ctx context.Context, offset int64) (*middleSource, error) {
	stored, err := c.reader.openAt(ctx, c.seekable.stored, offset, c.expectedFrom(offset))
	if err != nil {
		return nil, err
	}
	middle := &scanner{
		reader: c.reader, file: c.seekable.File, source: stored, skipsDamage: c.reader.Config.MaxBadRows > 0,
	}
	if c.reader.Config.SplitFiles {
		middle.explain = func(damage error) error { return fmt.Errorf("%w; or else %w", damage, errFalseBoundary) }
	}
	middle.offset, middle.framer = offset, c.seekable.NewFramerAt(offset)
	return &middleSource{middle, stored}, nil
}

// maxGuessBytes bounds what is read for one guess.
const maxGuessBytes = 64 << 20

// guess enters the file at the first record that starts at an offset or later. It returns nil if it is unsure.
func (c *Cursor) guess(ctx context.Context, offset int64) (*middleSource, error) {
	s, err := c.openMiddle(ctx, offset-1)
	if err != nil {
		return nil, err
	}
	file, probe := c.seekable, c.unit.Range.Probe
	for size := probe + overshootBytes; size <= maxGuessBytes; size *= 2 {
		longer := newBlock(file.File, max(size, c.reader.Config.BlockBytes))
		if s.pending != nil {
			copy(longer.data, s.pending.data[:s.filled])
			s.pending.Recycle()
		}
		var more int
		more, s.end = codec.Fill(s.source, longer.data[s.filled:size])
		s.pending = longer
		s.filled += more
		final := s.end == io.EOF //nolint:errorlint // a wrapped EOF is a fault
		if s.end != nil && !final {
			s.Close()
			return nil, s.end
		}
		data := longer.data[:s.filled]
		at, found := file.FindBoundary(data)
		isSure, needsMore := final, !final
		switch {
		case !found: // at the end of the file, any damage here is for the range before to find
			at = len(data)
		case at == len(data) && !final: // an LF may yet follow a CR
		case file.isTrusted:
			isSure = true
		default:
			var skipped int
			skipped, isSure, needsMore = file.ConfirmBoundary(data[at:], final, probe)
			at += skipped
		}
		if isSure {
			s.filled = copy(longer.data, data[at:])
			s.offset = offset - 1 + int64(at)
			s.framer = file.NewFramerAt(s.offset)
			return s, nil
		}
		if !needsMore {
			break
		}
	}
	s.Close()
	return nil, nil
}

// catchUp enters the file shortly before the range, at a place to which it has framed its way.
func (c *Cursor) catchUp(ctx context.Context) (*middleSource, error) {
	file, bounds := c.seekable, c.unit.Range
	// The file's other readers wait, since they would mostly frame the same bytes.
	file.mu.Lock()
	defer file.mu.Unlock()
	if bounds.From-file.knownBefore(bounds.From) > 2*int64(c.reader.Config.BlockBytes) {
		if err := c.frameUpTo(ctx); err != nil {
			return nil, err
		}
	}
	return c.openMiddle(ctx, file.knownBefore(bounds.From))
}

// knownBefore returns the last known offset before another, or else the first. A record that lies across the other
// offset is then read, and so can be checked. The caller holds the lock.
func (f *seekableFile) knownBefore(offset int64) int64 {
	next, _ := slices.BinarySearch(f.known, offset)
	return f.known[max(next-1, 0)]
}

// frameUpTo frames the file up to the range, and notes where each block starts.
func (c *Cursor) frameUpTo(ctx context.Context) (err error) {
	file, bounds := c.seekable, c.unit.Range
	known := file.knownBefore(bounds.From)
	var source *middleSource
	// Only the starts of ranges are guessed at, since no other guess would be checked.
	for back := bounds.Stride; bounds.Probe > 0 && back > 0 && bounds.From-back > known && source == nil; back *= 2 {
		source, err = c.guess(ctx, bounds.From-back)
		if err != nil {
			return err
		}
		if source != nil && source.offset >= bounds.From { // it would not frame the record that lies across the start
			source.Close()
			source = nil
		}
	}
	if source == nil {
		source, err = c.openMiddle(ctx, known)
		if err != nil {
			return err
		}
	}
	defer source.Close()
	for !source.done && source.offset < bounds.From {
		if at, isKnown := slices.BinarySearch(file.known, source.offset); !isKnown {
			file.known = slices.Insert(file.known, at, source.offset)
		}
		if passed, _ := source.Next(); passed != nil {
			passed.Recycle()
		}
	}
	return source.err
}

var errFalseBoundary = errors.New("the file was cut by byte range inside a row, and needs split_files=False")

// isEndGuessed says that the reader of the next range may guess at its start.
func (c *Cursor) isEndGuessed() bool {
	return c.seekable != nil && c.unit.Range.Probe > 0 && c.to != math.MaxInt64 && c.to > c.seekable.body
}

// noteCandidate finds where a guess at the next range would start, if the block shows that.
func (c *Cursor) noteCandidate(in *Block) {
	if from := c.to - 1 - in.offset; c.isEndGuessed() && from >= 0 && from < int64(in.filled) {
		if at, found := c.seekable.FindBoundary(in.data[from:in.filled]); found {
			c.candidate = c.to - 1 + int64(at)
		}
	}
}

// checkEnd fails unless a guess at the next range leads to the first record of rest, which is nil at the file's end.
func (c *Cursor) checkEnd(ctx context.Context, rest *Block) error {
	if !c.isEndGuessed() {
		return nil
	}
	file, first := c.seekable, int64(noRecord)
	if rest != nil {
		first = file.startOf(rest, rest.Spans[0])
		if first == c.candidate && (file.isTrusted || !file.MayPassOver(rest.Record(rest.Spans[0]))) {
			return nil // this is the usual case, which needs no more reading
		}
	}
	next, err := c.guess(ctx, c.to)
	if next == nil {
		return err
	}
	defer next.Close()
	next.wanted = c.to
	guessed, err := file.firstRecord(next)
	if err != nil && !IsDataError(err) {
		return err
	}
	if err != nil || guessed != first {
		return file.ErrorAt(c.to,
			fmt.Errorf("a row here holds what looks like rows, or is damaged, so %w", errFalseBoundary))
	}
	return nil
}

const noRecord = -1

// firstRecord returns the offset of a source's next record, or noRecord.
func (f *seekableFile) firstRecord(of BlockSource) (int64, error) {
	for {
		next, err := of.Next()
		if next == nil {
			return noRecord, err
		}
		if len(next.Spans) > 0 {
			defer next.Recycle()
			return f.startOf(next, next.Spans[0]), nil
		}
		next.Recycle()
	}
}
