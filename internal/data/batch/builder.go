package batch

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// Memory is where a batch is built. A consumer that hangs up may zero it at any time, so no size is read back from it.
type Memory interface {
	// Reserve returns at least size bytes, aligned to 64. The content survives a later call, but
	// the slice that an earlier call returned does not.
	Reserve(size int) ([]byte, error)
}

// Column holds one feature's elements, row after row.
type Column struct {
	*Feature
	// Data lies in the batch's memory. For a ragged feature it is a separate buffer, which Finish copies there,
	// unless [Builder.Expect] has found it a place. It is a separate buffer too if the feature is transformed.
	Data []byte
	// place is the offset of a ragged feature's Data in the batch, or 0. While it is not,
	// buffer keeps the separate one.
	place  int
	buffer []byte

	elementSize    int
	width          int
	rowSplits      []int64
	stepSplits     []int64
	hasLongStrings bool
	transformed
}

// Number is an element type that is not a string. Bool is stored as uint8.
type Number = kernel.Number

// Elements views a column's data as the type that its dtype names.
func Elements[T Number](column *Column) []T { return view[T](column.Data) }

// DefaultOf gives the default of a column that has one for all its elements.
func DefaultOf[T Number](column *Column) T { return view[T](column.Default[0])[0] }

func view[T Number](data []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(element)))
}

// SetInt stores a value that is within the dtype's Range.
func (c *Column) SetInt(index int, value int64) {
	switch c.DType {
	case Int64:
		Elements[int64](c)[index] = value
	case Int32:
		Elements[int32](c)[index] = int32(value)
	case Float32:
		Elements[float32](c)[index] = float32(value)
	case Float64:
		Elements[float64](c)[index] = float64(value)
	default:
		c.Data[index] = uint8(value)
	}
}

// SetFloat stores a value in a column of floats.
func (c *Column) SetFloat(index int, value float64) {
	if c.DType == Float32 {
		Elements[float32](c)[index] = float32(value)
	} else {
		Elements[float64](c)[index] = value
	}
}

// A column of uncachedBytes has left the cache before the script reads it. So it is written around the cache, which
// saves fetching the lines that it overwrites, if its rows or strings are long enough to repay that.
const uncachedBytes, uncachedRowBytes, uncachedStringBytes = 4 << 20, 2 << 10, 16 << 10

// SetSmall stores values from an index on, and says whether they all fit the dtype, which must be numeric.
func (c *Column) SetSmall(index int, values []uint16) (fit bool) {
	switch c.DType {
	case Int64:
		setSmall[int64](c, index, values)
	case Int32:
		setSmall[int32](c, index, values)
	case Float32:
		setSmall[float32](c, index, values)
	case Float64:
		setSmall[float64](c, index, values)
	default:
		_, greatest := c.DType.Range()
		return int64(setSmall[uint8](c, index, values)) <= greatest
	}
	return true
}

func setSmall[T Number](c *Column, index int, values []uint16) (bits uint16) {
	size := len(values) * c.elementSize
	if size >= uncachedRowBytes && len(c.Data) >= uncachedBytes {
		return kernel.ConvertUncached(Elements[T](c)[index:], values)
	}
	bits = kernel.Convert(Elements[T](c)[index:], values)
	// Wide rows are stored faster than memory can supply them, so the next row's place is prefetched.
	const fewest, most = 512, 8 << 10
	if rest := c.Data[index*c.elementSize+size:]; size >= fewest {
		kernel.Prefetch(rest[:min(size, most, len(rest))])
	}
	return bits
}

// Route points a kernel's route at one element of each row. It stays valid until the builder's next Start.
func (c *Column) Route(route *kernel.Route, element int) {
	route.Out = unsafe.Pointer(&c.Data[element*c.elementSize])
	route.Stride = int64(c.width * c.elementSize)
}

// A StringRun is one string for each of a run's rows, and 8 bytes that a kernel may overwrite.
type StringRun = [stringCellSize*RunRows + 8]byte

// RunOfStrings gives a run's cells in a column of single strings. The 8 bytes after them belong to a later row or to
// the cache line that follows each column.
func (c *Column) RunOfStrings(first int) *StringRun {
	cells := c.Data[first*stringCellSize : len(c.Data) : len(c.Data)+8]
	return (*StringRun)(cells[:stringCellSize*RunRows+8])
}

// SetRun stores one element of each of a run's rows, from an index on.
func (c *Column) SetRun(index int, cells *StringRun) {
	for row := range RunRows {
		to := (*[stringCellSize]byte)(c.Data[(index+row*c.width)*stringCellSize:])
		*to = [stringCellSize]byte(cells[row*stringCellSize:])
	}
}

// CopyToRun copies the string at an index to a row of a run.
func (c *Column) CopyToRun(cells *StringRun, row, index int) {
	copy(cells[row*stringCellSize:][:stringCellSize], c.Data[index*stringCellSize:])
}

// StartRow begins a row of a ragged column, with nothing in it. Rows are started in order, each at
// least once.
func (c *Column) StartRow(row int) {
	items := c.rowSplits[row]
	c.rowSplits[row+1] = items
	if c.Nested {
		c.stepSplits = c.stepSplits[:items+1]
		items = c.stepSplits[items]
	}
	c.Data = c.Data[:int(items)*c.width*c.elementSize]
}

// Extend adds items to the row that was started last, and returns the index of their first element.
// In a nested column they make one step.
func (c *Column) Extend(row, items int) (first int, err error) {
	size := len(c.Data) + items*c.width*c.elementSize
	if size+8*len(c.stepSplits) > MaxBytes {
		return 0, ErrTooLarge
	}
	before := c.rowSplits[row+1]
	if c.Nested {
		c.rowSplits[row+1]++
		before = c.stepSplits[before]
		c.stepSplits = append(c.stepSplits, before+int64(items))
	} else {
		c.rowSplits[row+1] += int64(items)
	}
	if size > cap(c.Data) {
		c.Data, c.place = slices.Grow(c.Data, size-len(c.Data)), 0
	}
	c.Data = c.Data[:size]
	return int(before) * c.width, nil
}

// Items gives the items of a row in a ragged column that is not nested.
func (c *Column) Items(row int) (first, count int) {
	return int(c.rowSplits[row]), int(c.rowSplits[row+1] - c.rowSplits[row])
}

// Builder builds one batch after another: Start, a Decode for each row in order, Finish.
type Builder struct {
	// Columns are in the order of the layout's features.
	Columns []Column
	// Scratch is for decoders to append to. What they put there lasts until the next Start.
	Scratch []byte

	// Batch is unique to each Start, so that a decoder can tell when its pointers have gone stale.
	Batch uint64

	layout *Layout
	memory Memory
	// longBytes counts the bytes of all long strings. They are copied to free while it has room. Later ones wait in
	// longStrings until Finish has grown the memory.
	longBytes   int
	free        []byte
	longStrings [][]byte
	copiedBytes int
}

var batches atomic.Uint64

// RequireRow panics unless the batch has room for a row, which the kernels take on trust.
func (b *Builder) RequireRow(row int) {
	if uint(row) >= uint(b.layout.rows) {
		panic("a row lies outside its batch")
	}
}

// NewBuilder returns a builder for batches of this layout.
func (l *Layout) NewBuilder() *Builder {
	builder := &Builder{layout: l, Columns: make([]Column, len(l.features))}
	for i := range l.features {
		builder.Columns[i] = Column{
			Feature: &l.features[i], elementSize: dtypes[l.features[i].DType].size, width: l.features[i].Width(),
		}
	}
	return builder
}

// Start begins a batch in memory.
func (b *Builder) Start(memory Memory) error {
	bytes, err := memory.Reserve(b.layout.fixedBytes)
	if err != nil {
		return err
	}
	b.memory = memory
	b.Batch = batches.Add(1)
	b.Scratch = b.Scratch[:0]
	b.longStrings = b.longStrings[:0]
	b.longBytes, b.copiedBytes = 0, 0
	b.free = bytes[b.layout.fixedBytes:]
	for i := range b.Columns {
		column := &b.Columns[i]
		column.hasLongStrings = false
		if column.Ragged {
			if column.place != 0 {
				column.Data, column.place = column.buffer, 0
			}
			column.Data = column.Data[:0]
			if column.rowSplits == nil {
				column.rowSplits = make([]int64, b.layout.rows+1)
			}
			if column.Nested {
				column.stepSplits = append(column.stepSplits[:0], 0)
			}
		} else if column.Transformer == nil {
			column.Data = bytes[b.layout.offsets[i]:][:b.layout.rows*column.width*column.elementSize]
		}
		if column.Transformer != nil {
			column.startTransformed(b.layout.rows, bytes[b.layout.offsets[i]:])
		}
	}
	return nil
}

// Expect says how many bytes of elements a ragged column will probably have, before its first row. If the memory has
// room, they are then written straight into it, among the long strings.
func (b *Builder) Expect(column *Column, size int) {
	start := align(b.layout.fixedBytes+b.longBytes) - b.layout.fixedBytes
	if column.place != 0 || column.Transformer != nil || size == 0 || start+size > len(b.free) {
		return
	}
	column.place, column.buffer, column.Data = b.layout.fixedBytes+start, column.Data, b.free[start:start:start+size]
	b.longBytes, b.copiedBytes = start+size, start+size
}

// SetString stores a string. A long one may be read again by Finish, and must not change before then.
func (b *Builder) SetString(column *Column, index int, value []byte) {
	cell := (*[stringCellSize]byte)(column.Data[index*stringCellSize:])
	if len(value) > kernel.MaxShortString && column.Transformer != nil {
		column.held.add(cell, value)
		return
	} else if len(value) > kernel.MaxShortString {
		binary.LittleEndian.PutUint64(cell[:], uint64(len(value))<<2|1)
		binary.LittleEndian.PutUint64(cell[8:], uint64(b.layout.fixedBytes+b.longBytes))
		b.longBytes += len(value)
		switch {
		case b.longBytes > len(b.free):
			b.longStrings = append(b.longStrings, value)
		case len(value) >= uncachedStringBytes && len(b.free) >= uncachedBytes:
			kernel.CopyUncached(b.free[b.copiedBytes:], value)
			b.copiedBytes += len(value)
		default:
			b.copiedBytes += copy(b.free[b.copiedBytes:], value) // while it is still in the cache
		}
		column.hasLongStrings = true
		return
	}
	cell[0] = byte(len(value) << 2)
	copy(cell[1:], value)
	cell[1+len(value)] = 0
}

// CopyString is like SetString, for a value that may change as soon as it returns.
func (b *Builder) CopyString(column *Column, index int, value []byte) {
	if column.Transformer != nil || b.longBytes+len(value) > len(b.free) {
		start := len(b.Scratch)
		b.Scratch = append(b.Scratch, value...)
		value = b.Scratch[start:]
	}
	b.SetString(column, index, value)
}

// SetDefault stores the feature's default for the element at index. It must have one.
func (b *Builder) SetDefault(column *Column, index int) {
	value := column.Default[0]
	if len(column.Default) > 1 {
		value = column.Default[index%len(column.Default)]
	}
	b.SetElement(column, index, value)
}

// SetElement stores a value that is packed like a default.
func (b *Builder) SetElement(column *Column, index int, value []byte) {
	if column.DType == String {
		b.SetString(column, index, value)
	} else {
		copy(column.Data[index*column.elementSize:], value)
	}
}

// HasElement says whether an element that has been stored is this value, which is packed like a default.
func (b *Builder) HasElement(column *Column, index int, value []byte) bool {
	stored := column.Data[index*column.elementSize:][:column.elementSize]
	if column.DType == String {
		stored = b.stringIn(column, stored)
	}
	return string(stored) == string(value)
}

func (b *Builder) stringIn(column *Column, cell []byte) []byte {
	if cell[0]&1 == 0 {
		return cell[1:][:cell[0]>>2]
	} else if column.Transformer != nil {
		return column.held.LongString(cell)
	}
	offset := intAt(cell, 8) - b.layout.fixedBytes
	if offset < 0 { // the memory has just been zeroed
		return nil
	}
	if offset < b.copiedBytes {
		return b.free[offset:][:intAt(cell, 0)>>2]
	}
	at, start := len(b.longStrings), b.longBytes
	for start > offset {
		at--
		start -= len(b.longStrings[at])
	}
	return b.longStrings[at]
}

// Finish completes a batch of rows rows, of which the last fillerRows are filler.
func (b *Builder) Finish(rows, fillerRows int) error {
	kernel.Fence()
	if err := b.transformColumns(rows, false); err != nil {
		return err
	}
	raggedOffset := align(b.layout.fixedBytes + b.longBytes)
	size := raggedOffset
	for i := range b.Columns {
		if column := &b.Columns[i]; column.Ragged && column.place == 0 {
			size += align(len(column.delivered()))
		}
		size += align(8 * len(b.Columns[i].stepSplits))
	}
	if size > MaxBytes {
		return ErrTooLarge
	}
	bytes, err := b.memory.Reserve(size)
	if err != nil {
		return err
	}
	at := b.layout.fixedBytes + b.copiedBytes
	for _, value := range b.longStrings {
		at += copy(bytes[at:], value)
	}
	clear(b.longStrings)

	tensors := descriptors(bytes[:headerSize])
	for i := range b.Columns {
		column, offset := &b.Columns[i], b.layout.offsets[i]
		if !column.Ragged {
			tensors.add(column.deliveredDType(), column.hasLongStrings, offset, rows, column.Shape)
			continue
		}
		items := len(column.Data) / column.elementSize / column.width
		start := cmp.Or(column.place, raggedOffset)
		tensors.add(column.deliveredDType(), column.hasLongStrings, start, items, column.Shape)
		tensors.add(Int64, false, offset, copy(view[int64](bytes[offset:]), column.rowSplits[:rows+1]), nil)
		if column.place == 0 {
			raggedOffset += align(copy(bytes[raggedOffset:], column.delivered()))
		}
		if column.Nested {
			tensors.add(Int64, false, raggedOffset, len(column.stepSplits), nil)
			raggedOffset += align(8 * copy(view[int64](bytes[raggedOffset:]), column.stepSplits))
		}
	}
	if offset := b.layout.weightOffset; offset != 0 {
		weights := view[float32](bytes[offset:])[:rows]
		for row := range rows - fillerRows {
			weights[row] = 1
		}
		clear(weights[rows-fillerRows:])
		tensors.add(Float32, false, offset, rows, nil)
	}
	binary.LittleEndian.PutUint64(bytes, uint64(size))
	binary.LittleEndian.PutUint32(bytes[8:], uint32(rows))
	binary.LittleEndian.PutUint32(bytes[12:], uint32(fillerRows))
	binary.LittleEndian.PutUint64(bytes[16:], uint64((len(tensors)-headerSize)/descriptorSize))
	return nil
}

// descriptors is the start of a batch, which add extends in place.
type descriptors []byte

func (d *descriptors) add(dtype DType, hasLongStrings bool, offset, rows int, shape []int) {
	descriptor := (*d)[len(*d) : len(*d)+descriptorSize]
	*d = (*d)[:len(*d)+descriptorSize]
	clear(descriptor)
	bytes := rows * dtypes[dtype].size
	binary.LittleEndian.PutUint64(descriptor[24:], uint64(rows))
	for i, size := range shape {
		binary.LittleEndian.PutUint64(descriptor[32+8*i:], uint64(size))
		bytes *= size
	}
	binary.LittleEndian.PutUint32(descriptor, uint32(dtype))
	binary.LittleEndian.PutUint16(descriptor[4:], uint16(1+len(shape)))
	if hasLongStrings {
		descriptor[6] = 1
	}
	binary.LittleEndian.PutUint64(descriptor[8:], uint64(offset))
	binary.LittleEndian.PutUint64(descriptor[16:], uint64(bytes))
}

// Heap is Memory that only this process sees.
type Heap struct{ bytes []byte }

// Reserve implements Memory.
func (h *Heap) Reserve(size int) ([]byte, error) {
	if size > len(h.bytes) {
		grown := make([]byte, size+alignment)
		skip := int(-uintptr(unsafe.Pointer(&grown[0])) % alignment)
		copy(grown[skip:], h.bytes)
		h.bytes = grown[skip:]
	}
	return h.bytes, nil
}
