package scan

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// mostPrefetched bounds the list of a unit's parts. Its reader fetches the rest as it goes.
	mostPrefetched = 1 << 30
	// rangeSlack covers the record that lies across the end of a range.
	rangeSlack = 16 << 10
	// A table of up to wholeTableBytes is fetched whole if wantedShare of it would be anyway. That spares the wait for
	// its footer.
	wholeTableBytes, wantedShare = 4 << 20, 0.8
)

// A Prefetch is the bytes of a unit that are being fetched ahead (see [storage.File.Prefetch]).
type Prefetch struct {
	// IsWhole says that the unit's reader will have no request of its own to wait for.
	IsWhole  bool
	releases []func()
}

// IsEmpty says that nothing is being fetched.
func (p Prefetch) IsEmpty() bool { return len(p.releases) == 0 }

// Release is called once the unit has been read, or will not be.
func (p Prefetch) Release() {
	for _, release := range p.releases {
		release()
	}
}

// Prefetch says that a unit will be read soon, under a context from [storage.WithPrefetcher]. It never waits. It can do
// more once a file has been opened, and so has shown the format.
func (r *Reader) Prefetch(ctx context.Context, next unit.Unit) (started Prefetch) {
	if !r.Store.ReadsInParts(next.Path) {
		return started
	}
	// Of the other selectors, only a stripe tells which bytes it takes. A piece has no version yet either.
	next.Stripe = unit.Stripe{}
	if next.Piece != nil || next.Range == (unit.Range{}) && next.Bytes() < float64(next.Size) {
		return started
	}
	started.IsWhole = true
	for i, path := range append([]string{next.Path}, next.Joined...) {
		pin := next.Pin(path)
		extents, isWhole := r.extentsOf(r.Inputs[i], path, pin.Size, next.Range)
		started.IsWhole = started.IsWhole && isWhole
		if len(extents) > 0 {
			started.releases = append(started.releases, r.Cache.Prefetch(ctx, r.Store.File(path, pin), extents...))
		}
	}
	return started
}

// extentsOf returns the bytes that reading a range of a file is sure to take, and whether it takes no others.
func (r *Reader) extentsOf(
	from *Input, path string, size int64, bounds unit.Range,
) (_ []storage.Extent, isWhole bool) {
	isTable, isKnown := r.expectsTable(from, path), from.first.Load() != nil
	switch {
	case size == 0:
		return nil, true
	case bounds == unit.Range{} && (size <= storage.SmallFileBytes || isTable && r.wantsWholeTable(from, size)):
		return []storage.Extent{{To: size, IsKept: isTable || !isKnown}}, true
	case isTable && bounds.From == 0: // the table fetches its own columns
		return []storage.Extent{{To: tableHeadBytes}, {From: format.FooterGuess(size).From, To: size}}, false
	case isTable || !isKnown:
		return nil, false
	}
	extent := storage.Extent{From: max(bounds.From-1, 0), To: size}
	if bounds.To > 0 {
		extent.To = min(bounds.To+rangeSlack, size)
	}
	extent.To = min(extent.To, extent.From+mostPrefetched)
	return []storage.Extent{extent}, true
}

// wantsWholeTable goes by the first file that was opened.
func (r *Reader) wantsWholeTable(from *Input, size int64) bool {
	first := from.first.Load()
	if first == nil || size > wholeTableBytes || r.Config.OnlyCounts {
		return false
	}
	table, isTable := first.Layout.(format.Table)
	file := &File{Path: first.Path, Layout: first.Layout}
	if !isTable || from.findFolders(file) != nil {
		return false
	}
	cost := table.Cost(file.marked(from.features))
	return !cost.IsPruned && cost.StoredRowBytes*float64(table.Rows()) >= wantedShare*float64(first.size)
}

// ExpectsTable guesses, before a unit is opened, that its file is stored by column.
func (r *Reader) ExpectsTable(next unit.Unit) bool { return r.expectsTable(r.Inputs[0], next.Path) }

// PrefetchStarts fetches what it takes to open some files of an input, and to read about so many bytes of each. The
// caller opens them in this order, under the context that it returns.
func (r *Reader) PrefetchStarts(
	ctx context.Context, from *Input, files []unit.Unit, bytes int64,
) (_ context.Context, stop func()) {
	ctx, stop = storage.WithPrefetcher(ctx, 0)
	for _, each := range files {
		pin, bounds := each.Pin(each.Path), unit.Range{}
		if pin.Size > storage.SmallFileBytes {
			bounds.To = bytes
		}
		extents, _ := r.extentsOf(from, each.Path, pin.Size, bounds)
		r.Cache.Prefetch(ctx, r.Store.File(each.Path, pin), extents...) // stop ends it
	}
	return ctx, stop
}

// Prefetch implements [format.Prefetcher].
func (f storedFile) Prefetch(ctx context.Context, extents []format.Extent) (release func()) {
	own := make([]storage.Extent, len(extents))
	for i, each := range extents {
		own[i] = storage.Extent{From: each.From, To: each.To}
	}
	return f.reader.Cache.Prefetch(ctx, f.file, own...)
}

// CanPrefetch implements [format.Prefetcher].
func (f storedFile) CanPrefetch() bool { return f.reader.Store.ReadsInParts(f.target.Path) }
