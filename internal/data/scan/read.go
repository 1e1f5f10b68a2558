package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Reader turns splits into blocks.
type Reader struct {
	Store    *storage.Store
	spec     *spec
	Inputs   []*Input
	Notices  *notices
	Counters *gauge
	ahead    readAhead
	// listed is the split that is being read, whose files must still have their versions.
	listed *split.Split
	// seed decides the order of chunks, under shuffling.
	seed uint64
	// onBad, if it is set, hears of bad rows in the order in which blocks are taken.
	onBad func(context.Context, BadRows) error
}

func newReader(store *storage.Store, request *spec, notices *notices) Reader {
	return Reader{Store: store, spec: request, Inputs: newInputs(request), Notices: notices, Counters: &gauge{}}
}

// calibrate gives all workers the same yardstick, whichever files they go on to read. It also says
// whether the largest file can be read by chunks, where that matters to the plan.
func (r Reader) calibrate(ctx context.Context, files split.Survey, plansByCost bool) (chunkable bool) {
	byIndex := len(r.spec.Joined) > 0 || slices.ContainsFunc(r.spec.Features, func(feature batch.Feature) bool {
		return slices.ContainsFunc(feature.Columns, func(column batch.Source) bool { return column.Name == "" })
	})
	if files.Largest.Size == 0 || !plansByCost && (!byIndex || files.Files == 1) {
		return false
	}
	for i, path := range append([]string{files.Largest.Path}, files.Largest.Joined...) {
		// A fault is for whoever reads the file to report.
		if opened, err := r.Open(ctx, r.Inputs[i], path, files.Largest.Size, 2*headBytes); err == nil {
			chunkable = r.canChunk(opened)
			opened.Close()
		}
	}
	return chunkable
}

// read passes each block of a split to deliver, until that returns an error.
func (r Reader) read(ctx context.Context, from split.Split, deliver func(*Block) error) error {
	source, isStriped, err := r.openSplit(ctx, from)
	if err != nil {
		return err
	}
	defer source.Close()
	var bad *BadRowFilter
	if r.spec.MaxBadRows > 0 {
		bad, err = newSieve(r.spec)
		if err != nil {
			return err
		}
	}
	for records := uint64(0); ; {
		next, err := source.Next()
		if next == nil {
			return err
		}
		if isStriped {
			next.Spans = slices.DeleteFunc(next.Spans, func(batch.Span) bool {
				records++
				return !from.Keeps(records - 1)
			})
			if !from.Keeps(records) { // damage goes with the record that follows it
				next.Bad = BadRows{}
			}
		}
		if bad != nil {
			if err := bad.Filter(next); err != nil {
				return err
			}
		}
		if len(next.Spans) == 0 && next.Bad.Count == 0 {
			next.Recycle()
			continue
		}
		if isStriped || next.Bad.Count > 0 {
			next = next.compacted()
		}
		next.Undelivered = len(next.Spans)
		if err := deliver(next); err != nil {
			return err
		}
	}
}

// openSplit also says whether the source gives records that belong to other stripes.
func (r Reader) openSplit(ctx context.Context, from split.Split) (_ BlockSource, isStriped bool, _ error) {
	r.listed = &from
	if len(from.Joined) > 0 {
		source, err := r.openJoin(ctx, from)
		return source, !from.IsWhole(), err
	}
	wantsChunks := from.Chunk > 0 && (!from.IsWhole() || r.spec.Shuffle)
	var expected int64
	if wantsChunks && !codec.HasSuffix(from.Path) {
		expected = 2 * headBytes
	}
	opened, err := r.Open(ctx, r.Inputs[0], from.Path, from.Size, expected)
	if err != nil {
		return nil, false, err
	}
	if wantsChunks && r.canChunk(opened) {
		opened.Close()
		return r.openChunks(ctx, opened.File, from), false, nil
	}
	whole := opened.scan(r, from.Size)
	whole.skipsDamage = r.spec.MaxBadRows > 0
	return fileSource{whole, opened}, !from.IsWhole(), nil
}

// openListed opens the version of a file that the split names, so that all who read parts of it read the same one.
func (r Reader) openListed(ctx context.Context, path string, offset, expected int64) (io.ReadCloser, error) {
	var pin storage.Pin
	if r.listed != nil {
		pin = r.listed.Pin(path)
	}
	file, err := r.Store.OpenPinned(ctx, path, pin, offset, expected)
	if change, hasChanged := errors.AsType[*storage.ChangeError](err); hasChanged {
		return nil, fmt.Errorf("%w; %s", err, cmp.Or(change.Advice, changeAdvice))
	}
	return file, err
}

const changeAdvice = "a feed reads one version of each file, so write new data under a new name, or make a new Feed to read the new version"

// A fileSource reads a file from its start.
type fileSource struct {
	*scanner
	opened *OpenFile
}

func (s fileSource) Close() { s.opened.Close() }

// count frames every file, whoever shares the feed.
func (r Reader) count(ctx context.Context) (rows int, _ error) {
	files, err := split.ListFrom(r.Store)(ctx, r.spec.Inputs)
	if err != nil {
		return 0, err
	}
	blocks := openBlocks(ctx, r.excusingAlone(), fromList(files), interleaved(r.spec.Threads))
	defer blocks.close()
	for {
		next, err := blocks.next()
		if next == nil {
			return rows, err
		}
		rows += len(next.Spans)
		next.Recycle()
	}
}
