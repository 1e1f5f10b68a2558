package column

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

var errNoDictionary = errors.New("a page has codes, but the column has no dictionary")

// A dictionary is the values that codes stand for, as a vector has them. Its long strings stay in text until they
// are gathered.
type dictionary struct{ values, text []byte }

// readDictionary reads the page that the input is at, after its header.
func (r *Reader) readDictionary(input *fetch.Range, header *meta.PageHeader) error {
	described := header.Dictionary.V
	if !header.Dictionary.Valid || described.Values != format.Plain && described.Values != plainDictionary {
		return errNoDictionary
	}
	stored, err := peekPage(input, header)
	if err != nil {
		return err
	}
	r.dropDictionary()
	if err := r.dictionaryShare.grow(int(header.PlainBytes)); err != nil {
		return err
	}
	plain, err := decompress(r.chunk.Codec, stored, int(header.PlainBytes))
	if err != nil {
		return err
	}
	input.MoveTo(input.Offset() + int64(len(stored)))
	r.dictionary, err = r.decodeDictionary(plain, int(described.Entries))
	return err
}

func (r *Reader) decodeDictionary(plain []byte, count int) (*dictionary, error) {
	column := r.vector.Column
	// The entries' own text has the number that a vector gives its dictionary.
	entries := NewVector(column, int(r.vector.First)-1)
	leastBits := 8 * column.StoredWidth()
	switch column.Physical {
	case format.Boolean:
		leastBits = 1
	case format.ByteArray:
		leastBits = 32
	default:
	}
	if count < 0 || count > 8*len(plain)/leastBits {
		return nil, errFewValues
	}
	if column.Physical != format.Boolean && !column.HasStrings() {
		entries.Values = plain[:count*entries.Width]
		if r.recoding.Apply != nil {
			return r.recodeEntries(&entries), nil
		}
		return &dictionary{values: entries.Values}, nil
	}
	defer pool.Put(plain)
	if err := r.dictionaryShare.grow(count * entries.Width); err != nil {
		return nil, err
	}
	budget := Budget(MaxBytes)
	values := pool.Get(count * entries.Width)
	err := r.plainDecoder(plain).decode(values, &entries, &budget)
	if r.recoding.Apply != nil && err == nil {
		entries.Values = values
		return r.recodeEntries(&entries), nil
	}
	return &dictionary{values, entries.Own}, err
}

// dropDictionary leaves the text to the garbage collector, since chunks may still refer to it.
func (r *Reader) dropDictionary() {
	r.dictionaryShare.release()
	if r.dictionary != nil {
		pool.Put(r.dictionary.values)
		r.dictionary = nil
	}
}

// fetchDictionary goes back to the chunk's first page.
func (r *Reader) fetchDictionary() error {
	input := r.input.Section(r.chunk.Start, r.chunk.Limit)
	defer input.Close()
	input.Wanted = r.chunk.Start + r.chunk.DictionaryBytes
	header, err := readHeader(input)
	if err != nil {
		return err
	}
	r.fetches++
	return r.readDictionary(input, &header)
}

type codeDecoder struct {
	runs
	*dictionary
}

func (r *Reader) newCodeDecoder(data []byte) (decoder, error) {
	if data[0] > 32 {
		return nil, fmt.Errorf("a page's codes have %d bits", data[0])
	}
	if r.dictionary == nil {
		if err := r.fetchDictionary(); err != nil {
			return nil, err
		}
	}
	return &codeDecoder{newRuns(data[1:], int(data[0])), r.dictionary}, nil
}

func (d *codeDecoder) decode(out []byte, of *Vector, _ *Budget) error {
	const bufferedCodes = 512
	buffer := pool.Get(4 * bufferedCodes)
	defer pool.Put(buffer)
	of.Dictionary = d.text
	for len(out) > 0 {
		codes, err := d.readCodes(pool.As[int32](buffer), len(out)/of.Width)
		if err != nil {
			return err
		}
		if !d.lookUp(out, codes, of.Width) {
			return errors.New("a code lies outside the dictionary")
		}
		out = out[len(codes)*of.Width:]
	}
	return nil
}

func (d *dictionary) lookUp(out []byte, codes []int32, width int) (areValid bool) {
	switch width {
	case 4:
		return kernel.LookUp32(pool.As[uint32](out), pool.As[uint32](d.values), codes)
	case 8:
		return lookUp[uint64](out, d.values, codes)
	case ViewSize:
		return lookUp[View](out, d.values, codes)
	}
	for i, code := range codes {
		at := int(uint32(code)) * width
		if at >= len(d.values) {
			return false
		}
		copy(out[i*width:], d.values[at:at+width])
	}
	return true
}

func lookUp[T any](out, dictionary []byte, codes []int32) (areValid bool) {
	values, entries := pool.As[T](out)[:len(codes)], pool.As[T](dictionary)
	for i, code := range codes {
		if uint(uint32(code)) >= uint(len(entries)) {
			return false
		}
		values[i] = entries[uint32(code)]
	}
	return true
}
