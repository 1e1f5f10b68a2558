package kernel

import "unsafe"

func (v variant) gatherFields(records []unsafe.Pointer, fields []Field) {
	if v == portable {
		gatherFieldsPortable(records, fields)
		return
	}
	// The start of a long record is prefetched, and the CPU prefetches the rest by itself.
	const mostPrefetched = 2048
	first, last := &fields[0], &fields[len(fields)-1]
	size := last.Offset + last.Size - first.Offset
	gatherFieldsAVX2(records, fields, piecesAhead(size), first.Offset, min(size, mostPrefetched))
}

// gatherFieldsAVX2 prefetches some bytes of the record that is so many ahead.
//
//go:noescape
func gatherFieldsAVX2(records []unsafe.Pointer, fields []Field, ahead, offset, size int)
