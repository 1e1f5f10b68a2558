// Package column reads the pages of one column chunk into vectors, any number of rows at a time.
//
//	fetch.Range ─► header ─► checksum ─► decompress ─┬─► levels ─┬─► Vector
//	               page.go               decompress.go └─► values ─┘   vector.go
//
// Start reading at [Reader.Read]. It holds one page and the dictionary, however large the chunk is. Nothing in a page
// is trusted: each size is checked before it takes memory.
package column

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

// A Chunk is what a footer says of a column chunk.
type Chunk struct {
	// The last page starts before End, and ends by Limit. The two differ for old writers, which miscounted.
	Start, End, Limit int64
	// DictionaryBytes is 0 if it is not known.
	DictionaryBytes int64
	Entries         int64
	IndexOffset     int64
	IndexBytes      int32
	Codec           format.CompressionCodec
}

// stepEntries is how many entries of a list are decoded at a time.
const stepEntries = 4096

var (
	errFewRows  = errors.New("it has fewer rows than its row group")
	errManyRows = errors.New("its pages have other numbers of rows or values than the footer says")
)

// A Reader reads one column chunk. It is not safe for concurrent use, nor usable after an error.
type Reader struct {
	chunk  Chunk
	input  *fetch.Range
	vector Vector
	budget *Budget
	// With a recoding, stored has the values before they are recoded.
	recoding Recoding
	stored   Vector

	page            page
	dictionary      *dictionary
	dictionaryShare share
	// fetches counts how often the reader has gone back for the dictionary.
	fetches int
	// pending has the repetition levels of the next entries. It is a part of levels.
	levels, pending []uint8

	// row counts the rows that have begun, and isInRow says that a list of the last one may go on.
	row     int64
	isInRow bool
	// entries counts those of the pages that have been met. It is of no use once the reader hasJumped over some.
	entries   int64
	hasJumped bool
	// index has the true places of the pages, if the file has them and they have been read.
	index []place
}

// NewReader returns a reader at the chunk's first row, which should be closed. It fills the vector, and takes the
// memory for that from the budget. Its page and its dictionary count in held.
func NewReader(chunk Chunk, input *fetch.Range, vector Vector, budget *Budget, held *Held) *Reader {
	input.Wanted = chunk.End
	return &Reader{
		chunk: chunk, input: input, vector: vector, budget: budget,
		page: page{share: share{of: held}}, dictionaryShare: share{of: held},
	}
}

// Close gives back the reader's memory.
func (r *Reader) Close() {
	r.page.release()
	r.dropDictionary()
	r.vector.Release()
	r.stored.Release()
	r.input.Close()
	pool.Put(r.levels)
	r.levels = nil
}

// Read returns the next rows, which are valid until the next call. The caller may change the vector, and may take any
// of its buffers away.
func (r *Reader) Read(rows int) (*Vector, error) {
	r.vector.clear()
	for isDone := false; !isDone; {
		if r.page.left == 0 {
			hasPage, err := r.nextPage()
			if err != nil {
				return nil, err
			}
			if !hasPage && rows > 0 {
				return nil, errFewRows
			}
			if !hasPage {
				break
			}
		}
		begun, isAtRow, err := r.step(rows)
		if err != nil {
			return nil, err
		}
		rows -= begun
		isDone = rows == 0 && isAtRow
	}
	if r.isNested() {
		r.vector.Starts = append(r.vector.Starts, uint32(r.vector.Entries))
	}
	return &r.vector, nil
}

func (r *Reader) isNested() bool { return len(r.vector.Column.Lists) > 0 }

// step adds some entries of the page to the vector, and begins at most so many rows. isAtRow says that the next entry
// is known to begin a row.
func (r *Reader) step(rows int) (begun int, isAtRow bool, _ error) {
	if !r.isNested() {
		begun = min(rows, r.page.left)
		r.row += int64(begun)
		return begun, true, r.take(begun)
	}
	if len(r.pending) == 0 {
		r.levels = pool.Resize(r.levels, min(r.page.left, stepEntries))
		r.pending = r.levels
		if err := r.page.repetitions.readBytes(r.pending); err != nil {
			return 0, false, err
		}
	}
	if !r.isInRow && r.pending[0] != 0 {
		return 0, false, errors.New("its first value is in no row")
	}
	count := len(r.pending)
	for at := 0; ; at++ {
		distance := bytes.IndexByte(r.pending[at:], 0)
		if distance < 0 {
			break
		}
		at += distance
		if begun == rows {
			count, isAtRow = at, true
			break
		}
		r.vector.Starts = append(r.vector.Starts, uint32(r.vector.Entries+at))
		begun++
	}
	if len(r.vector.Column.Lists) > 1 {
		copy(pool.Extend(&r.vector.Repetitions, count), r.pending)
	}
	r.row, r.isInRow, r.pending = r.row+int64(begun), !isAtRow, r.pending[count:]
	return begun, isAtRow, r.take(count)
}

// take adds the definition levels and the values of the page's next entries to the vector.
func (r *Reader) take(entries int) error {
	const levelBytes = 2
	if err := r.budget.Spend(entries * (r.vector.Width + levelBytes)); err != nil {
		return err
	}
	values, err := r.takeDefinitions(entries)
	r.page.left -= entries
	r.vector.Entries += entries
	if err != nil || values == 0 {
		return err
	}
	return r.decodeValues(values)
}

// takeDefinitions counts the values among some entries. Spark marks every column as nullable, so most pages have one
// run that says nothing, and the levels are not stored until there is a null.
func (r *Reader) takeDefinitions(entries int) (values int, _ error) {
	v, full := &r.vector, r.vector.Column.Definition
	if full == 0 {
		return entries, nil
	}
	values = r.page.definitions.skipRepeats(full, entries)
	if values == entries && len(v.Definitions) == 0 {
		return values, nil
	}
	fillBytes(pool.Extend(&v.Definitions, v.Entries+values-len(v.Definitions)), full)
	levels := pool.Extend(&v.Definitions, entries-values)
	if err := r.page.definitions.readBytes(levels); err != nil {
		return 0, err
	}
	if mayExceed := full&(full+1) != 0; mayExceed && len(levels) > 0 && slices.Max(levels) > full {
		return 0, errors.New("a definition level is too high")
	}
	return values + bytes.Count(levels, []byte{full}), nil
}

// nextPage opens the next page that has entries.
func (r *Reader) nextPage() (hasPage bool, _ error) {
	header, err := r.nextHeader(true)
	if header == nil {
		return false, err
	}
	return true, r.openPage(header)
}

// nextHeader takes the header of the next page that has entries. It returns nil at the end of the chunk.
func (r *Reader) nextHeader(readsDictionary bool) (*meta.PageHeader, error) {
	r.page.release()
	for r.input.Offset() < r.chunk.End && (r.hasJumped || r.entries < r.chunk.Entries) {
		offset := r.input.Offset()
		header, err := readHeader(r.input)
		switch {
		case err != nil:
			return nil, err
		case entriesOf(&header) > 0:
			r.entries += int64(entriesOf(&header))
			return &header, r.checkIndex(offset)
		case header.Type != format.DictionaryPage || !readsDictionary:
			r.input.MoveTo(r.input.Offset() + int64(header.StoredBytes))
		case offset != r.chunk.Start:
			return nil, fmt.Errorf("it has a second dictionary, at byte %d", offset)
		default:
			if err := r.readDictionary(r.input, &header); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

// CheckEnd is called after the row group's last row. No checksum covers a header, so this is what finds a wrong count.
func (r *Reader) CheckEnd() error {
	if r.page.left > 0 {
		return errManyRows
	}
	header, err := r.nextHeader(false)
	if err == nil && (header != nil || !r.hasJumped && r.entries != r.chunk.Entries) {
		return errManyRows
	}
	return err
}
