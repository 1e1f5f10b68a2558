// Package scan reads files into blocks of framed records, and decodes those records into batches.
//
//	split ─► open, decompress, recognise ─► frame ─► keep a stripe, drop bad rows ─► Block ─► Decoder ─► batch
//	         open.go                     scanner.go  read.go, badrows.go           block.go   decode.go
//
// To frame is to find where records end. That is cheap, and is done on one goroutine for each file. Decoding comes
// later and on any goroutine, so in between the caller can shuffle and batch references to rows.
//
// Start reading at [Reader.Read]. The other ways through a file branch off from there:
//
//	chunks.go               a file that can be entered in the middle, read by byte range
//	join.go                 several files whose rows pair up
//	piece.go                a run of one file's rows, for streams and results
//	partition.go            columns whose values are in the names of folders
//	sidefile.go, compare.go files that lie among the data but are not data
package scan

import (
	"context"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Reader turns splits into blocks. It is safe for concurrent use, and its fields never change.
type Reader struct {
	Store  *storage.Store
	Config Config
	// Inputs has an entry for each list of paths in the Config.
	Inputs   []*Input
	Notices  *notice.Limiter
	Counters *metrics.Counters
}

// NewReader returns a reader that has not opened anything yet. If counters is nil, nobody sees its measurements.
func NewReader(store *storage.Store, config Config, notices *notice.Limiter, counters *metrics.Counters) *Reader {
	if counters == nil {
		counters = new(metrics.Counters)
	}
	return &Reader{Store: store, Config: config, Inputs: newInputs(config), Notices: notices, Counters: counters}
}

// List returns all of the reader's files, each as one split.
func (r *Reader) List(ctx context.Context) (split.Sequence, error) {
	return split.ListFrom(r.Store)(ctx, r.Config.Inputs)
}

// Read passes each block of a split to deliver, until deliver returns an error. When shuffling, seed decides the
// order of the split's chunks.
func (r *Reader) Read(ctx context.Context, from split.Split, seed uint64, deliver func(*Block) error) error {
	source, isStriped, err := r.OpenSplit(ctx, from, seed)
	if err != nil {
		return err
	}
	defer source.Close()
	var filter *BadRowFilter
	if r.Config.MaxBadRows > 0 {
		filter, err = NewBadRowFilter(r.Config)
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
			if !from.Keeps(records) { // damage belongs to the stripe of the record that follows it
				next.Bad = BadRows{}
			}
		}
		if filter != nil {
			if err := filter.Filter(next); err != nil {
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

// A BlockSource gives the blocks of one split in order.
type BlockSource interface {
	// Next returns the next block, which may have no records. It returns nil at the end, and with an error.
	Next() (*Block, error)
	Close()
}

// OpenSplit picks the way to read a split: joined, by chunks, or from the start of its file. The source filters
// nothing, and isStriped says that it also gives the records of other stripes.
func (r *Reader) OpenSplit(
	ctx context.Context, from split.Split, seed uint64,
) (_ BlockSource, isStriped bool, _ error) {
	if len(from.Joined) > 0 {
		source, err := r.openJoin(ctx, from)
		return source, !from.IsWhole(), err
	}
	wantsChunks := from.Chunk > 0 && (!from.IsWhole() || r.Config.Shuffle)
	target := Target{Path: from.Path, Size: from.Size, Pin: from.Pin(from.Path)}
	if wantsChunks && !codec.HasSuffix(from.Path) {
		target.Expected = HeadOnly
	}
	opened, err := r.Open(ctx, r.Inputs[0], target)
	if err != nil {
		return nil, false, err
	}
	if wantsChunks && r.canChunk(opened) {
		opened.Close()
		return r.openChunks(ctx, opened.File, from, seed), false, nil
	}
	return r.Scan(opened), !from.IsWhole(), nil
}
