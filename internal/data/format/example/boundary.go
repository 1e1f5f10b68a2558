package example

import (
	"bytes"

	"github.com/treadle-ml/treadle/tfrecord"
)

// FindBoundary finds the first record that starts after the first byte of data. It may be inside another's payload.
func (layout) FindBoundary(data []byte) (at int, found bool) {
	// The upper half of any allowed length is zero, and searching for that is much faster than checking each header.
	const lowerHalf = 4
	for at = 1; at+lowerHalf < len(data); at++ {
		skipped := bytes.Index(data[at+lowerHalf:], []byte{0, 0, 0, 0})
		if skipped < 0 {
			break
		}
		at += skipped
		if startsRecord(data[at:]) {
			return at, true
		}
	}
	return 0, false
}

// StartOf returns start, since a record's span has all of it.
func (layout) StartOf(_ []byte, start int) int { return start }

// FindOtherBoundary finds nothing, since a payload can end anywhere.
func (layout) FindOtherBoundary([]byte) (at int, found bool) { return 0, false }

// SizeOf reads a record's header.
func (layout) SizeOf(head []byte) int {
	size, err := tfrecord.RecordSize(head)
	if err != nil || size > maxRecordBytes {
		return 0
	}
	return size
}
