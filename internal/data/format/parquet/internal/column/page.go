package column

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
)

// A header is mostly a few bytes, but its statistics may hold two whole values.
const usualHeaderBytes, maxHeaderBytes = 64, 16 << 20

var errHeader = errors.New("a page's header is damaged")

// A page is the data page that is being read.
type page struct {
	// left counts the entries that have not been read.
	left                     int
	repetitions, definitions runs
	values                   decoder
	buffers                  [][]byte
	share                    share
}

// keep holds a buffer until the page has been read.
func (p *page) keep(buffer []byte) []byte {
	p.buffers = append(p.buffers, buffer)
	return buffer
}

func (p *page) release() {
	for _, buffer := range p.buffers {
		pool.Put(buffer)
	}
	clear(p.buffers)
	p.share.release()
	*p = page{buffers: p.buffers[:0], share: p.share}
}

// readHeader takes a page's header from the input.
func readHeader(input *fetch.Range) (header meta.PageHeader, _ error) {
	for wanted := int64(usualHeaderBytes); ; {
		data, err := input.Peek(int(min(wanted, input.Left())))
		if err != nil {
			return header, err
		}
		size, err := meta.Decode(data, &header)
		if errors.Is(err, meta.ErrShort) && int64(len(data)) < min(input.Left(), maxHeaderBytes) {
			wanted = 4 * int64(len(data))
			continue
		}
		if errors.Is(err, meta.ErrShort) && len(data) >= maxHeaderBytes {
			return header, fmt.Errorf("%w, or has more than %d MiB, which is the limit", errHeader, maxHeaderBytes>>20)
		} else if err != nil {
			return header, fmt.Errorf("%w: %w", errHeader, err)
		}
		input.MoveTo(input.Offset() + int64(size))
		return header, checkHeader(&header, input.Left())
	}
}

func checkHeader(header *meta.PageHeader, left int64) error {
	second := header.V2.V
	levels := int(second.RepetitionBytes) + int(second.DefinitionBytes)
	switch {
	case min(header.PlainBytes, header.StoredBytes, second.RepetitionBytes, second.DefinitionBytes) < 0,
		entriesOf(header) < 0, levels > int(min(header.PlainBytes, header.StoredBytes)),
		header.V1.Valid != (header.Type == format.DataPage), header.V2.Valid != (header.Type == format.DataPageV2):
		return errHeader
	case int64(header.StoredBytes) > left:
		return fetch.ErrShort
	case max(header.PlainBytes, header.StoredBytes) > MaxBytes:
		return fmt.Errorf("a page says that it has more than %d GiB, which is the limit", MaxBytes>>30)
	}
	return nil
}

// entriesOf is 0 for a page that is not of data.
func entriesOf(header *meta.PageHeader) int {
	return int(header.V1.V.Entries) + int(header.V2.V.Entries)
}

// peekPage returns a page as it is stored, once its checksum has been verified.
func peekPage(input *fetch.Range, header *meta.PageHeader) ([]byte, error) {
	stored, err := input.Peek(int(header.StoredBytes))
	if err != nil {
		return nil, err
	}
	stored = stored[:header.StoredBytes]
	if header.Checksum.Valid && crc32.ChecksumIEEE(stored) != uint32(header.Checksum.V) {
		return nil, fmt.Errorf("the checksum of the page at byte %d does not match", input.Offset())
	}
	return stored, nil
}

// openPage decompresses the data page that the input is at, after its header.
func (r *Reader) openPage(header *meta.PageHeader) error {
	stored, err := peekPage(r.input, header)
	if err != nil {
		return err
	}
	open, encoding := r.openV1, header.V1.V.Values
	if header.V2.Valid {
		open, encoding = r.openV2, header.V2.V.Values
	}
	end := r.input.Offset() + int64(len(stored))
	isKept := r.codecOf(header) == format.Uncompressed && r.page.keep(r.input.Detach(len(stored))) != nil
	values, err := open(header, stored, isKept)
	if err != nil {
		return err
	}
	r.input.MoveTo(end)
	// A writer that has given up its dictionary hardly ever takes it up again.
	if !hasCodes(encoding) && r.fetches < 2 {
		r.dropDictionary()
	}
	r.page.left = entriesOf(header)
	r.page.values, err = r.newDecoder(encoding, values, r.page.left)
	return err
}

func (r *Reader) codecOf(header *meta.PageHeader) format.CompressionCodec {
	if isCompressed := header.V2.V.IsCompressed; isCompressed.Valid && !isCompressed.V {
		return format.Uncompressed
	}
	return r.chunk.Codec
}

// plainOf returns bytes that last as long as the page. isKept says that the stored ones do, and are not compressed.
func (r *Reader) plainOf(codec format.CompressionCodec, stored []byte, size int, isKept bool) ([]byte, error) {
	if isKept && len(stored) == size {
		return stored, nil
	}
	if err := r.page.share.grow(size); err != nil {
		return nil, err
	}
	plain, err := decompress(codec, stored, size)
	return r.page.keep(plain), err
}

func (r *Reader) levelWidths() (repetition, definition int) {
	return bits.Len(uint(len(r.vector.Column.Lists))), bits.Len8(r.vector.Column.Definition)
}

func (r *Reader) openV1(header *meta.PageHeader, stored []byte, isKept bool) (values []byte, err error) {
	values, err = r.plainOf(r.chunk.Codec, stored, int(header.PlainBytes), isKept)
	repetition, definition := r.levelWidths()
	if err == nil && repetition > 0 {
		r.page.repetitions, values, err = r.cutLevels(values, header.V1.V.Repetitions, repetition, entriesOf(header))
	}
	if err == nil && definition > 0 {
		r.page.definitions, values, err = r.cutLevels(values, header.V1.V.Definitions, definition, entriesOf(header))
	}
	return values, err
}

func (r *Reader) cutLevels(data []byte, encoding format.Encoding, width, count int) (_ runs, rest []byte, _ error) {
	size := (count*width + 7) / 8
	switch {
	case encoding == format.RLE:
		levels, rest, err := cutPrefixed(data)
		return newRuns(levels, width), rest, err
	case encoding != format.BitPacked:
		return runs{}, nil, fmt.Errorf("a page's levels have encoding %d (%s)", encoding, encoding)
	case size > len(data):
		return runs{}, nil, errRuns
	}
	// The oldest encoding has the highest bit of each level first, and the highest bit of each byte.
	packed := r.page.keep(pool.Get(size))
	clear(packed)
	for at := range count * width {
		from := at - at%width + width - 1 - at%width
		packed[at/8] |= data[from/8] >> (7 - from%8) & 1 << (at % 8)
	}
	return runs{width: width, left: count, packed: packed}, data[size:], nil
}

func (r *Reader) openV2(header *meta.PageHeader, stored []byte, isKept bool) (values []byte, err error) {
	second := header.V2.V
	size := int(second.RepetitionBytes + second.DefinitionBytes)
	levels := r.page.keep(pool.Get(size))
	copy(levels, stored)
	repetition, definition := r.levelWidths()
	r.page.repetitions = newRuns(levels[:second.RepetitionBytes], repetition)
	r.page.definitions = newRuns(levels[second.RepetitionBytes:], definition)
	return r.plainOf(r.codecOf(header), stored[size:], int(header.PlainBytes)-size, isKept)
}
