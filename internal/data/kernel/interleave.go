package kernel

import "unsafe"

// interleavedRows is few enough for their records to stay in the nearest cache from one column to the next.
const interleavedRows = 64

// Interleave writes columns side by side into records that lie stride bytes apart. The columns have equal lengths, and
// elements of 1, 4, 8 or 16 bytes.
func Interleave(records []byte, stride int, columns [][]byte, size int) {
	rows := len(columns[0]) / size
	if rows == 0 {
		return
	}
	_ = records[(rows-1)*stride+len(columns)*size-1]
	for _, column := range columns {
		_ = column[rows*size-1]
	}
	for first := best.interleaveMost(records, stride, columns, size); first < rows; first += interleavedRows {
		count := min(rows-first, interleavedRows)
		for i, column := range columns {
			to, from := unsafe.Pointer(&records[first*stride+i*size]), unsafe.Pointer(&column[first*size])
			switch size {
			case 1:
				storeStrided[[1]byte](to, stride, from, count)
			case 4:
				storeStrided[[4]byte](to, stride, from, count)
			case 8:
				storeStrided[[8]byte](to, stride, from, count)
			default:
				storeStrided[[16]byte](to, stride, from, count)
			}
		}
	}
}

func storeStrided[T any](to unsafe.Pointer, stride int, from unsafe.Pointer, count int) {
	for i, element := range unsafe.Slice((*T)(from), count) {
		*(*T)(unsafe.Add(to, i*stride)) = element
	}
}
