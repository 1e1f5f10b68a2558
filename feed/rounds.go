package feed

import (
	"context"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

const (
	// rereadBytes is what an epoch may spend on framing one file again and again to mix it well. More
	// files get much less, since their taking turns does part of the job.
	rereadBytes = 2 << 30
	// smallBytes is the most that is read in more than one round.
	smallBytes = 512 << 20
)

// rounds divides an epoch's splits into streams of blocks. A window never spans two of them.
// Large data is one round. Small data takes several, for two reasons: a worker must not claim all
// of its due for one window, and a sorted file is best mixed by taking a stripe of it at a time.
type rounds struct {
	reader Reader
	plan   split.Plan
	splits splitSource // nil when exhausted
	window int
	files  int
	// isHardToMix says that the data is a few files that can be read only from their starts.
	isHardToMix bool

	// group is being read in passes, each of some of its slices. The next starts at slice at.
	group           []split.Split
	at, left, width int
	// used is the memory that the group's slices have taken so far.
	used int
}

const slicesOfAGroup = 1 << 12

// next returns nil after the last round.
func (r *rounds) next(ctx context.Context) (_ *blockStream, err error) {
	if r.splits != nil && (r.plan.DueBytes > smallBytes || !r.plan.Rationed && r.plan.Due > split.MaxOpen) {
		all := r.splits
		r.splits = nil
		r.warnIfUnmixed(r.plan.DueBytes)
		return r.open(ctx, all, r.plan.Due), nil
	}
	if r.left == 0 {
		if err := r.claimGroup(ctx); err != nil || len(r.group) == 0 {
			return nil, err
		}
		r.at, r.left, r.width, r.used = 0, slicesOfAGroup, slicesOfAGroup/r.countPasses(ctx), 0
		if r.width < slicesOfAGroup {
			r.at = int(r.reader.seed % slicesOfAGroup)
		}
	}
	width := r.width
	if r.used > 0 { // what the passes so far have taken corrects the estimate, within what is affordable
		width = max(int(0.9*float64(r.window)/float64(r.used)*float64(slicesOfAGroup-r.left)), r.width/2, 1)
	}
	width = min(width, r.left, slicesOfAGroup-r.at)
	pass := slices.Clone(r.group)
	for i := range pass {
		pass[i] = pass[i].Parts(r.at, r.at+width, slicesOfAGroup)
	}
	r.at, r.left = (r.at+width)%slicesOfAGroup, r.left-width
	round := r.open(ctx, fromList(split.Slice(pass)), len(pass))
	round.reader.ahead.most = min(r.reader.ahead.most, len(pass))
	round.couldHaveMore = r.splits != nil && r.groupSize(maxOpenFiles) > len(pass) &&
		split.Bytes(pass) < readAheadBytes/2
	return round, nil
}

func (r *rounds) open(ctx context.Context, splits splitSource, count int) *blockStream {
	mixing := interleaved(count)
	mixing.bySize = true
	return openBlocks(ctx, r.reader, splits, mixing)
}

// groupSize depends on how many files are to be open only where timing decides who gets which anyway.
func (r *rounds) groupSize(openFiles int) int {
	size := max(min(r.plan.Due, split.MaxOpen), r.plan.Due/8, 1)
	switch {
	case r.plan.Sample > 0:
		return r.plan.Sample
	case r.files == 1: // any stripe is a sample of all the rows
		return max(r.plan.Due/8, 1)
	case r.plan.Rationed:
		return max(size, min(openFiles, r.reader.ahead.most))
	}
	return size
}

func (r *rounds) claimGroup(ctx context.Context) error {
	size := r.groupSize(r.reader.ahead.wanted)
	for r.group = nil; r.splits != nil && len(r.group) < size; {
		next, more, err := r.splits(ctx)
		if err != nil || !more {
			r.splits = nil
			return err
		}
		r.group = append(r.group, next)
	}
	return nil
}

// countPasses gives the number of stripes that would each fit in a window, if that is affordable.
func (r *rounds) countPasses(ctx context.Context) int {
	const overhead = 1.2
	kept, framed := overhead*split.Bytes(r.group), 0.0
	for _, each := range r.group {
		framed += float64(each.Size)
	}
	files := min(len(r.group), 4)
	budget := rereadBytes / float64(files*len(r.group))
	if kept*split.Inflation > float64(r.window) && framed <= budget && r.isCompressed(ctx, r.group[0]) {
		kept, framed = kept*split.Inflation, framed*split.Inflation
	}
	if passes := kept / float64(r.window); passes > 1 && math.Ceil(passes)*framed <= budget {
		const caution = 2 // the first pass must not overflow, though references and blocks' slack take room
		return int(min(math.Ceil(caution*passes), slicesOfAGroup))
	}
	r.warnIfUnmixed(kept / overhead)
	return 1
}

func (r *rounds) warnIfUnmixed(bytes float64) {
	if r.isHardToMix && bytes > 2*float64(r.window) {
		r.reader.Notices.Warn("mixing", 1,
			r.reader.spec.Inputs[0][0]+
				" is much larger than shuffle_buffer and is read from front to back, so only nearby rows are mixed; "+
				"if it is sorted, give a larger shuffle_buffer, or split_files=True if it is not compressed, or write it as more parts")
	}
}

// isCompressed leaves any fault for the reading of the file to report.
func (r *rounds) isCompressed(ctx context.Context, file split.Split) bool {
	if codec.HasSuffix(file.Path) || file.Size == 0 {
		return file.Size > 0
	}
	stored, err := r.reader.Store.OpenAt(ctx, file.Path, 0, 2*headBytes)
	if err != nil {
		return false
	}
	defer stored.Close() //nolint:errcheck // it was only read
	plain, compressed, err := codec.Decompress(stored, file.Path)
	if err == nil {
		_ = plain.Close() // it was not even read
	}
	return compressed
}
