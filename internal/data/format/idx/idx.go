// Package idx reads and writes the format of MNIST's files.
//
//	uint16  0
//	uint8   type of the elements
//	uint8   number of dimensions
//	uint32  size of each dimension
//	        the elements, with the last dimension changing fastest
//
// Numbers are big-endian. The first dimension counts the items, such as images or labels. Start at [Reader].
package idx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
)

// A Type is the type of a file's elements. The numbers are wire format.
type Type byte

// The types.
const (
	Uint8   Type = 0x08
	Int8    Type = 0x09
	Int16   Type = 0x0b
	Int32   Type = 0x0c
	Float32 Type = 0x0d
	Float64 Type = 0x0e
)

var types = map[Type]struct {
	size  int
	dtype batch.DType
}{
	Uint8: {1, batch.Uint8}, Int8: {1, batch.Int32}, Int16: {2, batch.Int32}, Int32: {4, batch.Int32},
	Float32: {4, batch.Float32}, Float64: {8, batch.Float64},
}

const (
	// MagicBytes is how much Starts needs.
	MagicBytes = 4
	maxRank    = 7
	// maxItemBytes bounds the memory that a header can ask for.
	maxItemBytes = 16 << 20
)

// Starts says whether head could be the start of an IDX file.
func Starts(head []byte) bool {
	return len(head) >= MagicBytes && head[0] == 0 && head[1] == 0 && types[Type(head[2])].size > 0 && head[3] >= 1 &&
		head[3] <= maxRank
}

// A Header describes a file.
type Header struct {
	Type  Type
	Items int
	// Shape is that of one item.
	Shape []int
}

// ReadHeader leaves file at its first item.
func ReadHeader(file io.Reader) (header Header, _ error) {
	head := make([]byte, MagicBytes+4*maxRank)
	err := fill(file, head[:MagicBytes])
	if err == nil && !Starts(head) {
		return header, fmt.Errorf("it starts with % x, which is not the magic number of an IDX file", head[:MagicBytes])
	}
	head = head[:MagicBytes+4*int(head[3]&maxRank)]
	if err == nil {
		err = fill(file, head[MagicBytes:])
	}
	if errors.Is(err, errCutShort) {
		return header, fmt.Errorf("%w within its header; %s", err, fetchAgain)
	} else if err != nil {
		return header, err
	}
	header.Type, header.Items = Type(head[2]), int(binary.BigEndian.Uint32(head[MagicBytes:]))
	bytes := float64(types[header.Type].size)
	for sizes := head[MagicBytes+4:]; len(sizes) > 0; sizes = sizes[4:] {
		size := int(binary.BigEndian.Uint32(sizes))
		header.Shape = append(header.Shape, size)
		bytes *= float64(size)
	}
	if bytes == 0 || bytes > maxItemBytes {
		return header, fmt.Errorf("its header gives each item the shape %v, which is empty or above %d MiB; "+
			"the file is damaged",
			header.Shape, maxItemBytes>>20)
	}
	return header, nil
}

// Append appends the header as a file starts with it. Its sizes fit 32 bits.
func (h Header) Append(file []byte) []byte {
	file = append(file, 0, 0, byte(h.Type), byte(1+len(h.Shape)))
	for _, size := range append([]int{h.Items}, h.Shape...) {
		file = binary.BigEndian.AppendUint32(file, uint32(size))
	}
	return file
}

// Feature returns a feature that holds one item without loss.
func (h Header) Feature(name string) batch.Feature {
	return batch.Feature{Name: name, DType: types[h.Type].dtype, Shape: h.Shape}
}

// ItemBytes is the size of one item in the file.
func (h Header) ItemBytes() int {
	feature := h.Feature("")
	return feature.Width() * types[h.Type].size
}

// Store puts items at the start of a column of the header's Feature.
func (h Header) Store(column *batch.Column, items []byte) {
	if h.Type == Uint8 {
		copy(column.Data, items)
		return
	}
	size := types[h.Type].size
	for index := range len(items) / size {
		switch element := items[index*size:]; h.Type {
		case Int8:
			column.SetInt(index, int64(int8(element[0])))
		case Int16:
			column.SetInt(index, int64(int16(binary.BigEndian.Uint16(element))))
		case Int32:
			column.SetInt(index, int64(int32(binary.BigEndian.Uint32(element))))
		case Float32:
			column.SetFloat(index, float64(math.Float32frombits(binary.BigEndian.Uint32(element))))
		default:
			column.SetFloat(index, math.Float64frombits(binary.BigEndian.Uint64(element)))
		}
	}
}

// A Reader reads a file's items, and makes sure that there are as many as its header says.
type Reader struct {
	Header
	file io.Reader
	read int
}

// NewReader reads the header.
func NewReader(file io.Reader) (*Reader, error) {
	header, err := ReadHeader(file)
	return &Reader{Header: header, file: file}, err
}

// Next returns up to limit items in a new slice, or none at the end. It returns the last items only once it has seen
// the file end after them, by when a compressed file's checksum has been checked.
func (r *Reader) Next(limit int) ([]byte, error) {
	count, size := min(limit, r.Items-r.read), r.ItemBytes()
	items := make([]byte, count*size)
	if filled, err := codec.Fill(r.file, items); filled < len(items) {
		err = cutShort(err)
		if errors.Is(err, errCutShort) {
			err = fmt.Errorf("%w after %d of the %d items that its header promises; %s",
				err, r.read+filled/size, r.Items, fetchAgain)
		}
		return nil, err
	} else if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		return nil, err
	}
	r.read += count
	if r.read < r.Items {
		return items, nil
	}
	if extra, err := codec.Fill(r.file, make([]byte, 1)); extra > 0 {
		return nil, fmt.Errorf("it goes on after the %d items that its header promises; %s", r.Items, fetchAgain)
	} else if err != io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		return nil, err
	}
	return items, nil
}

const fetchAgain = "fetch or copy it again"

var errCutShort = errors.New("it is cut short")

func fill(file io.Reader, buffer []byte) error {
	if filled, err := codec.Fill(file, buffer); filled < len(buffer) {
		return cutShort(err)
	}
	return nil
}

func cutShort(err error) error {
	corrupt, isCorrupt := errors.AsType[codec.CorruptError](err)
	if err == io.EOF || isCorrupt && corrupt.Truncated() { //nolint:errorlint // a wrapped EOF is a fault
		return errCutShort
	}
	return err
}
