package column

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/alp"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

var errFewValues = errors.New("a page has fewer values than its header says")

// A decoder reads the values of one page, from data that is padded.
type decoder interface {
	// decode fills out, which is padded, with the next values. It puts long strings in the vector's texts.
	decode(out []byte, of *Vector, budget *Budget) error
}

// newDecoder returns the decoder of the current page, which has at most so many values.
func (r *Reader) newDecoder(encoding format.Encoding, data []byte, entries int) (decoder, error) {
	column := r.vector.Column
	isInteger := column.Physical == format.Int32 || column.Physical == format.Int64
	isArray := column.Physical == format.ByteArray || column.Physical == format.FixedLenByteArray
	switch {
	case len(data) == 0: // the page has only nulls
		return &plainNumbers{}, nil
	case encoding == format.Plain:
		return r.plainDecoder(data), nil
	case hasCodes(encoding):
		return r.newCodeDecoder(data)
	case encoding == format.RLE && column.Physical == format.Boolean:
		packed, _, err := cutPrefixed(data)
		return &bools{newRuns(packed, 1)}, err
	case encoding == format.DeltaBinaryPacked && isInteger:
		numbers, err := newDeltas(data)
		return deltaNumbers{numbers}, err
	case (encoding == format.DeltaLengthByteArray || encoding == format.DeltaByteArray) && isArray:
		return newDeltaStrings(data, encoding == format.DeltaByteArray)
	case encoding == format.ByteStreamSplit && column.Physical != format.ByteArray && column.Physical != format.Boolean:
		if err := r.page.share.grow(len(data)); err != nil {
			return nil, err
		}
		joined := pool.Get(len(data))
		_, err := new(bytestreamsplit.Encoding).DecodeFixedLenByteArray(joined, data, column.StoredWidth())
		return r.plainDecoder(r.page.keep(joined)), err
	case encoding == format.ALP && (column.Physical == format.Float || column.Physical == format.Double):
		floats, err := decodeALP(data, column.StoredWidth(), entries, &r.page.share)
		return r.plainDecoder(r.page.keep(floats)), err
	}
	return nil, fmt.Errorf("a page has encoding %d (%s), which is not one for %s", encoding, encoding, column.Type)
}

func hasCodes(encoding format.Encoding) bool {
	return encoding == format.RLEDictionary || encoding == plainDictionary
}

const plainDictionary = format.PlainDictionary //nolint:staticcheck // Spark and Hive still write it

func (r *Reader) plainDecoder(data []byte) decoder {
	switch column := r.vector.Column; {
	case column.Physical == format.Boolean:
		return &bools{packedBits(data)}
	case column.HasStrings():
		return &plainStrings{data}
	default:
		return &plainNumbers{data}
	}
}

// cutPrefixed takes the bytes that follow a 32-bit length.
func cutPrefixed(data []byte) (prefixed, rest []byte, _ error) {
	if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return nil, nil, errFewValues
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

func decodeALP(data []byte, width, entries int, held *share) (floats []byte, err error) {
	const countOffset = 3
	count := int(binary.LittleEndian.Uint32(data[:countOffset+4][countOffset:]))
	if len(data) < countOffset+4 || count > entries || count*width > MaxBytes {
		return nil, errors.New("a page has more values than its header says, or than the limit allows")
	}
	if err := held.grow(count * width); err != nil {
		return nil, err
	}
	floats = pool.Get(count * width)
	if width == 4 {
		_, err = new(alp.Encoding).DecodeFloat(pool.As[float32](floats), data)
	} else {
		_, err = new(alp.Encoding).DecodeDouble(pool.As[float64](floats), data)
	}
	return floats, err
}

type plainNumbers struct{ data []byte }

func (d *plainNumbers) decode(out []byte, _ *Vector, _ *Budget) error {
	if len(out) > len(d.data) {
		return errFewValues
	}
	d.data = d.data[copy(out, d.data):]
	return nil
}

type bools struct{ runs }

func (d *bools) decode(out []byte, _ *Vector, _ *Budget) error { return d.readBytes(out) }

type plainStrings struct{ data []byte }

func (d *plainStrings) decode(out []byte, of *Vector, budget *Budget) error {
	views, data, fixed, before := pool.As[View](out), d.data, of.Column.Length, len(of.Own)
	for i := 0; i < len(views); i++ {
		if fixed == 0 {
			var count int
			count, data = setShortOfOneSize(views[i:], data)
			if i += count; i == len(views) {
				break
			}
		}
		first, end := 0, fixed
		if fixed == 0 {
			first, end = 4, 4+int(binary.LittleEndian.Uint32(data[:4]))
		}
		if end > len(data) {
			return errFewValues
		}
		if value := data[first:end]; len(value) <= maxInline {
			views[i].setShort(value)
		} else {
			of.Set(&views[i], value)
		}
		data = data[end:]
	}
	d.data = data
	return budget.Spend(len(of.Own) - before)
}

// setShortOfOneSize takes the strings that are as long as the first, as ids and codes are. It need not wait for one's
// length to find the next.
func setShortOfOneSize(views []View, data []byte) (count int, rest []byte) {
	size := int(binary.LittleEndian.Uint32(data[:4]))
	if size > maxInline {
		return 0, data
	}
	at, masks := 0, inlineMasks[size]
	for ; count < len(views) && at+4+size <= len(data); count, at = count+1, at+4+size {
		if uint32(kernel.Word(data, at)) != uint32(size) {
			break
		}
		// The length's last byte is 0, and makes room for the view's first.
		view := &views[count]
		binary.LittleEndian.PutUint64(view[:], kernel.Word(data, at+3)&masks[0]|uint64(size)<<2)
		binary.LittleEndian.PutUint64(view[8:], kernel.Word(data, at+11)&masks[1])
	}
	return count, data[at:]
}

type deltaNumbers struct{ *deltas }

func (d deltaNumbers) decode(out []byte, of *Vector, _ *Budget) error {
	for len(out) > 0 {
		values, err := d.next(len(out) / of.Width)
		if err != nil {
			return err
		}
		if of.Width == 8 {
			copy(pool.As[int64](out), values)
		} else {
			narrow := pool.As[int32](out)
			for i, value := range values {
				narrow[i] = int32(value)
			}
		}
		out = out[len(values)*of.Width:]
	}
	return nil
}

// deltaStrings has the lengths of its strings before their bytes. If prefixes is set, each string also starts with so
// many bytes of the one before.
type deltaStrings struct {
	prefixes, lengths *deltas
	data, last        []byte
}

func newDeltaStrings(data []byte, hasPrefixes bool) (_ *deltaStrings, err error) {
	d := &deltaStrings{data: data, last: pool.Get(0)}
	lists := []**deltas{&d.prefixes, &d.lengths}
	if !hasPrefixes {
		lists = lists[1:]
	}
	for _, list := range lists {
		*list, err = newDeltas(d.data)
		if err == nil {
			d.data, err = (*list).following()
		}
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *deltaStrings) next() (value []byte, _ error) {
	length, err := d.lengths.nextLength(len(d.data))
	value, d.data = d.data[:length], d.data[length:]
	if err != nil || d.prefixes == nil {
		return value, err
	}
	shared, err := d.prefixes.nextLength(len(d.last))
	d.last = d.last[:shared]
	copy(pool.Extend(&d.last, length), value)
	return d.last, err
}

func (d *deltaStrings) decode(out []byte, of *Vector, budget *Budget) error {
	for ; len(out) > 0; out = out[of.Width:] {
		value, err := d.next()
		if err == nil {
			err = budget.Spend(len(value))
		}
		switch length := of.Column.Length; {
		case err != nil:
			return err
		case length > 0 && len(value) != length:
			return errDeltas
		case of.Column.HasStrings():
			of.Set((*View)(out), value)
		default:
			copy(out, value)
		}
	}
	return nil
}
