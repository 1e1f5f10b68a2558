package column

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/codec/unsnap"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

const maxIndexBytes = 16 << 20

var errIndex = errors.New("its offset index is damaged")

// A place is the offset of a page's header, and the number of rows that begin before that page.
type place struct{ offset, row int64 }

// Places are what a chunk's readers have learnt of where its pages are. Spark writes an index of them. Without one,
// the first reader to need a page goes from header to header. The zero value knows nothing.
type Places struct {
	mu        sync.Mutex
	known     []place
	isIndexed bool
}

// Enter takes a new reader to the first of the rows that it will read, which are those before end in a group of so
// many. Places may be nil if the first is 0.
func (r *Reader) Enter(first, end, rows int64, places *Places) error {
	if end < rows {
		r.input.Wanted, r.input.IsEstimate = r.chunk.WantedEnd(end, rows), true
	}
	if first == 0 {
		_, err := r.nextPage()
		return err
	}
	header, err := r.jump(first, places)
	if r.index != nil {
		if after := placeAfter(r.index, end-1); after < len(r.index) {
			r.input.Wanted, r.input.IsEstimate = r.index[after].offset, false
		}
	}
	if err != nil {
		return err
	}
	return r.skipWithin(header, first)
}

// WantedEnd estimates the offset at which the rows before end stop, in a group of so many.
func (c Chunk) WantedEnd(end, rows int64) int64 {
	data := c.End - c.Start - c.DictionaryBytes
	return c.End - int64(float64(data)*float64(rows-end)/float64(rows))
}

// Unfetched returns the bytes that the reader will probably still fetch.
func (r *Reader) Unfetched() (from, to int64) {
	return r.input.Fetched(), min(r.input.Wanted, r.chunk.End)
}

// placeAfter returns the index of the first page that begins after a row does.
func placeAfter(places []place, row int64) int {
	after, _ := slices.BinarySearchFunc(places, row+1, func(p place, row int64) int { return cmp.Compare(p.row, row) })
	return after
}

// jump returns the header of the page in which a row begins.
func (r *Reader) jump(row int64, places *Places) (*meta.PageHeader, error) {
	// The chunk's other readers wait, since they would mostly read the same headers.
	places.mu.Lock()
	defer places.mu.Unlock()
	if len(places.known) == 0 && r.chunk.IndexBytes > 0 {
		index, err := r.readIndex()
		if err != nil {
			return nil, err
		}
		places.known, places.isIndexed = index, true
	}
	if places.isIndexed {
		r.index = places.known
	}
	if after := placeAfter(places.known, row); after > 0 {
		at := places.known[after-1]
		r.input.MoveTo(at.offset)
		r.row, r.isInRow, r.hasJumped = at.row, true, true
	}
	return r.passPages(row, func(next place) {
		if known := places.known; !places.isIndexed && (len(known) == 0 || known[len(known)-1].offset < next.offset) {
			places.known = append(places.known, next)
		}
	})
}

func (r *Reader) readIndex() (places []place, _ error) {
	if r.chunk.IndexBytes > maxIndexBytes {
		return nil, fmt.Errorf("its offset index has more than %d MiB, which is the limit", maxIndexBytes>>20)
	}
	input := r.input.Section(r.chunk.IndexOffset, r.chunk.IndexOffset+int64(r.chunk.IndexBytes))
	defer input.Close()
	data, err := input.Peek(int(r.chunk.IndexBytes))
	if err != nil {
		return nil, err
	}
	var index meta.OffsetIndex
	if _, err := meta.Decode(data, &index); err != nil {
		return nil, fmt.Errorf("%w: %w", errIndex, err)
	}
	last := place{offset: r.chunk.Start - 1}
	for i, page := range index.Pages {
		if page.Offset <= last.offset || page.Offset >= r.chunk.End || page.FirstRowIndex < last.row ||
			i == 0 && page.FirstRowIndex != 0 {
			return nil, errIndex
		}
		last = place{page.Offset, page.FirstRowIndex}
		places = append(places, last)
	}
	return places, nil
}

// checkIndex makes sure that the index and the pages so far agree on the row at which a page begins.
func (r *Reader) checkIndex(offset int64) error {
	at, isKnown := slices.BinarySearchFunc(r.index, offset, func(p place, offset int64) int {
		return cmp.Compare(p.offset, offset)
	})
	if isKnown && r.index[at].row != r.row {
		return errIndex
	}
	return nil
}

// Skip passes over rows, of which the row group has more.
func (r *Reader) Skip(rows int64) error {
	target := r.row + rows
	if isThere, err := r.discard(target); isThere || err != nil {
		return err
	}
	header, err := r.passPages(target, func(place) {})
	if err != nil {
		return err
	}
	return r.skipWithin(header, target)
}

// discard reads on until it is at a row, or at the end of the page.
func (r *Reader) discard(row int64) (isThere bool, err error) {
	shared := r.budget // readers that are entered side by side must not touch it
	defer func() { r.budget = shared }()
	r.budget = new(Budget)
	for r.page.left > 0 && !isThere && err == nil {
		r.vector.clear()
		*r.budget = MaxBytes
		_, isThere, err = r.step(int(min(row-r.row, stepEntries)))
		isThere = isThere && r.row == row
	}
	return isThere, err
}

func (r *Reader) skipWithin(header *meta.PageHeader, row int64) error {
	if err := r.openPage(header); err != nil {
		return err
	}
	isThere, err := r.discard(row)
	if err == nil && !isThere {
		return errFewRows
	}
	return err
}

// passPages goes to the page in which a row begins, and takes its header. It tells where each page after the first is.
func (r *Reader) passPages(row int64, note func(place)) (*meta.PageHeader, error) {
	for {
		header, err := r.nextHeader(false)
		if header == nil || err != nil {
			return nil, cmp.Or(err, errFewRows)
		}
		rows, err := r.rowsIn(header)
		if err != nil || r.row+int64(rows) > row {
			return header, err
		}
		r.input.PassPage(int(header.StoredBytes))
		r.row, r.isInRow = r.row+int64(rows), true
		note(place{r.input.Offset(), r.row})
	}
}

// rowsIn counts the rows that begin in the page that the input is at, after its header.
func (r *Reader) rowsIn(header *meta.PageHeader) (int, error) {
	if !r.isNested() {
		return entriesOf(header), nil
	}
	defer r.page.release()
	levels, err := r.peekRepetitions(header)
	if err != nil {
		return 0, err
	}
	return levels.countZeros(entriesOf(header), r.page.keep(pool.Get(stepEntries)))
}

// peekRepetitions reads and decompresses as little of a page as it can.
func (r *Reader) peekRepetitions(header *meta.PageHeader) (runs, error) {
	const usualLevelBytes = 32 << 10
	width, _ := r.levelWidths()
	if header.V2.Valid {
		size := int(header.V2.V.RepetitionBytes)
		stored, err := r.input.Peek(size)
		if err != nil {
			return runs{}, err
		}
		return newRuns(stored[:size], width), nil
	}
	if r.chunk.Codec == format.Snappy && header.V1.V.Repetitions == format.RLE {
		size := min(int(header.StoredBytes), usualLevelBytes)
		stored, err := r.input.Peek(size)
		if err != nil {
			return runs{}, err
		}
		start := unsnap.DecodeStart(r.page.keep(pool.Get(usualLevelBytes)), stored[:size])
		if levels, _, err := cutPrefixed(start); err == nil {
			return newRuns(levels, width), nil
		}
	}
	stored, err := peekPage(r.input, header)
	if err == nil {
		_, err = r.openV1(header, stored, false)
	}
	return r.page.repetitions, err
}
