package parquet

import (
	"cmp"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/format"
)

const (
	// The columns of a large row group are fetched in pieces, at the pace at which they are read. Each column has one
	// that it has begun, and those should leave most of the memory to the pieces that are on their way.
	begunPiecesBytes, leastPieceBytes = 8 << 20, 128 << 10
	// orderedAheadBytes is how far ahead pieces are announced. Storage decides how much of that it holds.
	orderedAheadBytes = 40 << 20
	// A selection that is opened early reads up to earlyChunks, and then waits for its turn. Meanwhile it must not hold
	// the memory that the one before it needs.
	earlyChunks, earlyAheadBytes = 10, 4 << 20
	// announcedBytes is about how much is announced at a time.
	announcedBytes = 2 << 20
	// A gap of up to joinedGapBytes between two pieces is cheaper to fetch than to make a second request for.
	joinedGapBytes = 256
)

// A prefetch tells storage of the column chunks that a selection will read, so that they arrive while earlier ones are
// decoded. With a filter it tells only of the filter's columns, since the others may pass over pages.
type prefetch struct {
	// storage is nil if it cannot prefetch.
	storage   format.Prefetcher
	announced []announcement
	// pieces are the rest of a row group, and nextGroup is the index of the one after it.
	pieces    []piece
	group     *rowGroup
	nextGroup int
	// chunks counts those that have been read.
	chunks int
}

// A piece is a part of an input's column chunk, which is needed from about a row of the file on.
type piece struct {
	format.Extent
	of  *input
	row int64
}

// An announcement is some pieces of a row group that ends before groupEnd. The first is needed at a row.
type announcement struct {
	row, groupEnd, bytes int64
	release              func()
}

func newPrefetch(file format.Stored) prefetch {
	if storage, isOne := file.(format.Prefetcher); isOne && storage.CanPrefetch() {
		return prefetch{storage: storage}
	}
	return prefetch{}
}

// releaseBefore lets go of the row groups that end before a row of the file.
func (p *prefetch) releaseBefore(row int64) {
	for len(p.announced) > 0 && p.announced[0].groupEnd <= row {
		p.announced[0].release()
		p.announced = p.announced[1:]
	}
}

// prefetchPieces is called after each chunk.
func (c *chunks) prefetchPieces() {
	p, row := &c.prefetch, c.group.first+c.next
	if p.storage == nil {
		return
	}
	p.releaseBefore(row)
	p.chunks++
	room := int64(orderedAheadBytes)
	if c.IsShuffled { // the columns' own buffers take the first half
		room = 2 * int64(c.table.aheadBytes(len(c.inputs), true))
	}
	if p.chunks <= earlyChunks {
		room = min(room, earlyAheadBytes)
	}
	for i := len(p.announced) - 1; i >= 0 && p.announced[i].row >= row; i-- {
		room -= p.announced[i].bytes
	}
	for room > 0 && c.findPieces(row) {
		room -= c.announce(row)
	}
}

// findPieces goes on to the next row group, if no pieces are left. It says whether there are some now.
func (c *chunks) findPieces(row int64) (hasPieces bool) {
	p, groups := &c.prefetch, c.table.groups
	if p.group != nil && p.group.first+p.group.rows <= row {
		p.pieces = nil
	}
	for ; len(p.pieces) == 0 && p.nextGroup < len(groups) && groups[p.nextGroup].first < c.To; p.nextGroup++ {
		p.group = &groups[p.nextGroup]
		if !p.group.isPruned && p.group.first+p.group.rows > row {
			p.pieces = c.piecesOf(p.group, max(row, p.group.first))
		}
	}
	return len(p.pieces) > 0
}

// piecesOf returns the pieces of a row group from a row of the file on, in the order in which they are needed.
func (c *chunks) piecesOf(group *rowGroup, row int64) (pieces []piece) {
	size := int64(min(max(begunPiecesBytes/max(len(c.inputs), 1), leastPieceBytes), usualPageBytes))
	hasFilter, end := len(c.table.filter.alternatives) > 0, min(c.To, group.first+group.rows)
	for _, each := range c.inputs {
		if each.Column == absent || hasFilter && !each.isFiltered {
			continue
		}
		chunk := group.chunks[each.Index].Chunk
		from, to := chunk.Start, chunk.WantedEnd(end-group.first, group.rows)
		if each.reader != nil && group == c.group {
			from, to = each.reader.Unfetched()
		}
		count := (to - from + size - 1) / size
		for i := range count {
			extent := format.Extent{From: from + (to-from)*i/count, To: from + (to-from)*(i+1)/count}
			pieces = append(pieces, piece{extent, each, row + (end-row)/count*i})
		}
	}
	slices.SortFunc(pieces, func(a, b piece) int {
		return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.From, b.From))
	})
	return pieces
}

// announce tells storage of the next pieces, without what their readers have fetched meanwhile. It returns their size.
func (c *chunks) announce(row int64) (bytes int64) {
	p := &c.prefetch
	first := max(p.pieces[0].row, row)
	var extents []format.Extent
	for ; len(p.pieces) > 0 && bytes < announcedBytes; p.pieces = p.pieces[1:] {
		next := p.pieces[0].Extent
		if reader := p.pieces[0].of.reader; reader != nil && p.group == c.group {
			fetched, _ := reader.Unfetched()
			next.From = max(next.From, fetched)
		}
		switch last := len(extents) - 1; {
		case next.From >= next.To:
			continue
		case last >= 0 && extents[last].From <= next.From && next.From <= extents[last].To+joinedGapBytes:
			extents[last].To = max(extents[last].To, next.To)
		default:
			extents = append(extents, next)
		}
		bytes += next.To - next.From
	}
	release := p.storage.Prefetch(c.ctx, extents)
	p.announced = append(p.announced, announcement{first, p.group.first + p.group.rows, bytes, release})
	return bytes
}
