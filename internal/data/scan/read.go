// Package scan reads files into blocks of framed records, and decodes those records into batches.
//
//	unit ─► open, decompress, recognise ─► frame ─► select rows, drop bad ones ─► Block ─► Decoder ─► batch
//	        open.go                     scanner.go  cursor.go, badrows.go        block.go   decode.go
//
// To frame is to find where records end. That is cheap, and is done on one goroutine for each file. Decoding comes
// later and on any goroutine, so in between the caller can shuffle and batch references to rows.
//
// Package format has all that depends on a file's format.
//
// Start reading at [Cursor]. The other ways through a file branch off from there:
//
//	seek.go                 entering a file in the middle, to read a byte range
//	prescan.go, walk.go     proving where records start, for all who read a file
//	portion.go              an exact share of a file's rows
//	table.go                files that are stored by column, whose blocks hold decoded chunks
//	join.go                 several files whose rows pair up
//	piece.go                a run of one file's rows, for streams and results
//	partition.go            columns whose values are in the names of folders
//	filter.go               what is left of a filter for a file, once its folders have had their say
//	sidefile.go             files that lie among the data but are not data
package scan

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/cache"
)

// A Reader turns units into blocks. It is safe for concurrent use, and its exported fields never change.
type Reader struct {
	Store *storage.Store
	// Cache is nil unless it has been set before the first read.
	Cache  *cache.View
	Config Config
	// Inputs has an entry for each list of paths in the Config.
	Inputs   []*Input
	Notices  *notice.Limiter
	Counters *metrics.Counters

	// CountedRows has the rows that no block has, since [Config.OnlyCounts] is set and their files have told how many.
	CountedRows atomic.Int64

	// filters has the idle BadRowFilters.
	filters  sync.Pool
	seekable *seekableFiles
	prescans *prescans
	// likelyBytes, if it is not 0, is about the most that is taken of a unit.
	likelyBytes int64
}

// NewReader returns a reader that has not opened anything yet. If counters is nil, nobody sees its measurements.
func NewReader(store *storage.Store, config Config, notices *notice.Limiter, counters *metrics.Counters) *Reader {
	if counters == nil {
		counters = new(metrics.Counters)
	}
	return &Reader{
		Store: store, Config: config, Inputs: newInputs(config), Notices: notices, Counters: counters,
		seekable: new(seekableFiles), prescans: new(prescans),
	}
}

// ForFirstBytes returns a reader of the same rows, for a caller that takes only about so many bytes of them.
func (r *Reader) ForFirstBytes(bytes int) *Reader {
	const blocks, smallestBlock = 8, 4 << 10
	config := r.Config
	config.BlockBytes = min(config.BlockBytes, max(bytes/blocks, smallestBlock))
	other := r.WithConfig(config)
	other.Inputs, other.seekable, other.prescans, other.likelyBytes = r.Inputs, r.seekable, r.prescans, int64(bytes)
	return other
}

// expected is what to tell storage of a read of so many bytes, where 0 means all.
func (r *Reader) expected(bytes int64) int64 {
	if r.likelyBytes > 0 && (bytes == 0 || bytes > r.likelyBytes) {
		return r.likelyBytes
	}
	return bytes
}

// WithConfig returns a reader of the same paths with other features. It keeps what is known of their files.
func (r *Reader) WithConfig(config Config) *Reader {
	other := NewReader(r.Store, config, r.Notices, r.Counters)
	other.Cache = r.Cache
	for i, each := range other.Inputs {
		each.inputPaths = r.Inputs[i].inputPaths
	}
	return other
}

// List returns all of the reader's files, each as one unit.
func (r *Reader) List(ctx context.Context) (unit.Sequence, error) {
	return unit.List(ctx, r.Store, r.Config.Inputs, r.Config.Filters)
}

// A BlockSource gives the blocks of one file in order.
type BlockSource interface {
	// Next returns the next block, which may have no records. It returns nil at the end, and with an error.
	Next() (*Block, error)
	Close()
}

// OpenWhole reads a unit's file from its start, or its files side by side if it is a join. It ignores the unit's
// selector, and keeps bad rows.
func (r *Reader) OpenWhole(ctx context.Context, from unit.Unit) (BlockSource, error) {
	if len(from.Joined) > 0 {
		return r.openJoin(ctx, from)
	}
	opened, err := r.Open(ctx, r.Inputs[0], Target{Path: from.Path, Size: from.Size, Pin: from.Pin(from.Path)})
	if err != nil {
		return nil, err
	}
	return r.Scan(ctx, opened), nil
}
