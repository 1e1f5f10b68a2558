package kernel

import "unsafe"

// A Field is the same bytes of each record, on their way to consecutive rows of a column.
type Field struct {
	Offset, Size int
	// IsWidened says that its int32s become int64s.
	IsWidened bool
	// Out has room for all rows, and a Padding that may be overwritten.
	Out []byte
}

// RowBytes is the size of a row in Out.
func (f *Field) RowBytes() int {
	if f.IsWidened {
		return 2 * f.Size
	}
	return f.Size
}

// GatherFields copies fields, in the order of their offsets, out of padded records that lie all over memory. Each
// record is prefetched while an earlier one is copied, so that the CPU never waits for one alone.
func GatherFields(records []unsafe.Pointer, fields []Field) {
	for i := range fields {
		RequirePadding(fields[i].Out[:len(records)*fields[i].RowBytes()])
	}
	if len(records) > 0 && len(fields) > 0 {
		best.gatherFields(records, fields)
	}
}

func gatherFieldsPortable(records []unsafe.Pointer, fields []Field) {
	for row, record := range records {
		for i := range fields {
			field := &fields[i]
			from, to := unsafe.Add(record, field.Offset), field.Out[row*field.RowBytes():]
			if field.IsWidened {
				count := field.Size / 4
				Widen(unsafe.Slice((*int64)(unsafe.Pointer(&to[0])), count), unsafe.Slice((*int32)(from), count))
			} else {
				copy(to, unsafe.Slice((*byte)(from), field.Size))
			}
		}
	}
}
