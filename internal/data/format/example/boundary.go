package example

import (
	"bytes"
	"errors"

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

// MayPassOver returns false, since ConfirmBoundary never moves on from the start of its data.
func (layout) MayPassOver([]byte) bool { return false }

// ConfirmBoundary follows the records from the start of data, until one starts after probe bytes or the file ends.
//
// It can be wrong only inside a payload that holds records, or their headers, itself.
func (layout) ConfirmBoundary(data []byte, final bool, probe int) (at int, isSure, needsMore bool) {
	for next := 0; ; {
		if next == len(data) && final {
			return 0, true, false
		}
		size, err := tfrecord.RecordSize(data[min(next, len(data)):])
		switch {
		case errors.Is(err, tfrecord.ErrTruncated):
			return 0, false, !final
		case err != nil || size > maxRecordBytes:
			return 0, false, false
		case next >= probe:
			return 0, true, false
		}
		next += size
	}
}
