// Package example finds the records of a TFRecord file and decodes the tf.train.Example in each into a batch.
//
// Start at [Framer], and then [NewDecoder]. A record is decoded in two steps. The first finds the value of each wanted
// key (decode.go, wire.go). The second reads each value's list (list.go), and stores it in the feature's shape
// (shape.go, values.go). An [Inference] finds the features if the user has given none.
package example

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// maxRecordBytes limits one record.
const maxRecordBytes = 1 << 30

// checksumSize follows each payload.
const checksumSize = 4

// Framer cuts one file into records. Their payloads are checked when they are decoded.
type Framer struct{ offset int64 }

// NewFramerAt returns a framer for the records from an offset on.
func NewFramerAt(offset int64) *Framer { return &Framer{offset} }

// Position is the byte offset of the next record, after decompression.
func (f *Framer) Position() int64 { return f.offset }

// Frame appends the complete records in data to spans, and returns how many bytes they take.
// The next call starts with the rest. Final says that the file ends with data.
func (f *Framer) Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error) {
	for consumed < len(data) {
		size, err := tfrecord.RecordSize(data[consumed:])
		if size > maxRecordBytes {
			return spans, consumed, fmt.Errorf("the record has %d bytes; the limit is %d", size, maxRecordBytes)
		}
		if size > len(data)-consumed {
			err = tfrecord.ErrTruncated
		}
		if err != nil {
			if errors.Is(err, tfrecord.ErrTruncated) && !final {
				break
			}
			return spans, consumed, err
		}
		spans = append(spans, batch.Span{Start: uint32(consumed), End: uint32(consumed + size), Position: f.offset})
		consumed += size
		f.offset += int64(size)
	}
	return spans, consumed, nil
}

// Skip passes over the record at which Frame has stopped, if it can be proved where that ends:
// at the end of a file that is cut short, or at the checksum of its payload.
func (f *Framer) Skip(rest []byte, final bool) (size, records int) {
	if claimed, err := tfrecord.RecordSize(rest); errors.Is(err, tfrecord.ErrTruncated) ||
		err == nil && claimed <= maxRecordBytes {
		size = len(rest)
	} else {
		size = findEnd(rest, final)
	}
	f.offset += int64(size)
	return size, min(size, 1)
}

// findEnd gives the size of a record whose header is damaged, or 0. The checksum keeps it from
// stopping at a record inside the payload.
func findEnd(record []byte, final bool) int {
	const mask = 0xa282ead8
	table := crc32.MakeTable(crc32.Castagnoli)
	sum, summed := uint32(0), tfrecord.HeaderSize
	for end := tfrecord.HeaderSize + checksumSize; end <= len(record); end++ {
		if !startsRecord(record[end:]) && (!final || end < len(record)) {
			continue
		}
		sum = crc32.Update(sum, table, record[summed:end-checksumSize])
		summed = end - checksumSize
		if bits.RotateLeft32(sum, -15)+mask == binary.LittleEndian.Uint32(record[summed:]) {
			return end
		}
	}
	return 0
}

func startsRecord(data []byte) bool {
	if len(data) < tfrecord.HeaderSize || binary.LittleEndian.Uint64(data) > maxRecordBytes {
		return false
	}
	_, err := tfrecord.RecordSize(data)
	return err == nil
}
