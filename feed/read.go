package feed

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

// A reader turns splits into blocks.
type reader struct {
	store   *storage.Store
	spec    *spec
	inputs  []*input
	notices *notices
	gauge   *gauge
	ahead   readAhead
	// listed is the split that is being read, whose files must still have their versions.
	listed *split.Split
	// seed decides the order of chunks, under shuffling.
	seed uint64
	// onBad, if it is set, hears of bad rows in the order in which blocks are taken.
	onBad func(context.Context, badRows) error
}

func newReader(store *storage.Store, wanted *spec, notices *notices) reader {
	return reader{store: store, spec: wanted, inputs: newInputs(wanted), notices: notices, gauge: &gauge{}}
}

// calibrate gives all workers the same yardstick, whichever files they go on to read. It also says
// whether the largest file can be read by chunks, where that matters to the plan.
func (r reader) calibrate(ctx context.Context, files split.Survey, plansByCost bool) (chunkable bool) {
	byIndex := len(r.spec.Joined) > 0 || slices.ContainsFunc(r.spec.Features, func(feature batch.Feature) bool {
		return slices.ContainsFunc(feature.Columns, func(column batch.Source) bool { return column.Name == "" })
	})
	if files.Largest.Size == 0 || !plansByCost && (!byIndex || files.Files == 1) {
		return false
	}
	for i, path := range append([]string{files.Largest.Path}, files.Largest.Joined...) {
		// A fault is for whoever reads the file to report.
		if opened, err := r.open(ctx, r.inputs[i], path, files.Largest.Size, 2*headBytes); err == nil {
			chunkable = r.canChunk(opened)
			opened.close()
		}
	}
	return chunkable
}

// read passes each block of a split to deliver, until that returns an error.
func (r reader) read(ctx context.Context, from split.Split, deliver func(*block) error) error {
	source, isStriped, err := r.openSplit(ctx, from)
	if err != nil {
		return err
	}
	defer source.close()
	var bad *sieve
	if r.spec.MaxBadRows > 0 {
		bad, err = newSieve(r.spec)
		if err != nil {
			return err
		}
	}
	for records := uint64(0); ; {
		next, err := source.next()
		if next == nil {
			return err
		}
		if isStriped {
			next.spans = slices.DeleteFunc(next.spans, func(batch.Span) bool {
				records++
				return !from.Keeps(records - 1)
			})
			if !from.Keeps(records) { // damage goes with the record that follows it
				next.bad = badRows{}
			}
		}
		if bad != nil {
			if err := bad.sift(next); err != nil {
				return err
			}
		}
		if len(next.spans) == 0 && next.bad.count == 0 {
			next.recycle()
			continue
		}
		if isStriped || next.bad.count > 0 {
			next = next.compacted()
		}
		next.undelivered = len(next.spans)
		if err := deliver(next); err != nil {
			return err
		}
	}
}

// openSplit also says whether the source gives records that belong to other stripes.
func (r reader) openSplit(ctx context.Context, from split.Split) (_ blockSource, isStriped bool, _ error) {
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
	opened, err := r.open(ctx, r.inputs[0], from.Path, from.Size, expected)
	if err != nil {
		return nil, false, err
	}
	if wantsChunks && r.canChunk(opened) {
		opened.close()
		return r.openChunks(ctx, opened.file, from), false, nil
	}
	whole := opened.scan(r, from.Size)
	whole.skipsDamage = r.spec.MaxBadRows > 0
	return fileSource{whole, opened}, !from.IsWhole(), nil
}

// openListed opens the version of a file that the split names, so that all who read parts of it read the same one.
func (r reader) openListed(ctx context.Context, path string, offset, expected int64) (io.ReadCloser, error) {
	var pin storage.Pin
	if r.listed != nil {
		pin = r.listed.Pin(path)
	}
	file, err := r.store.OpenPinned(ctx, path, pin, offset, expected)
	if change, hasChanged := errors.AsType[*storage.ChangeError](err); hasChanged {
		return nil, fmt.Errorf("%w; %s", err, cmp.Or(change.Advice, changeAdvice))
	}
	return file, err
}

const changeAdvice = "a feed reads one version of each file, so write new data under a new name, or make a new Feed to read the new version"

// A fileSource reads a file from its start.
type fileSource struct {
	*scanner
	opened *openFile
}

func (s fileSource) close() { s.opened.close() }

// count frames every file, whoever shares the feed.
func (r reader) count(ctx context.Context) (rows int, _ error) {
	files, err := split.ListFrom(r.store)(ctx, r.spec.Inputs)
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
		rows += len(next.spans)
		next.recycle()
	}
}
