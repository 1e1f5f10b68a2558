// Package example finds the records of a TFRecord file and decodes the tf.train.Example in each
// into a batch.
package example

import (
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// MaxRecordBytes limits one record.
const MaxRecordBytes = 1 << 30

// Framer cuts one file into records. Their payloads are checked when they are decoded.
type Framer struct{ offset int64 }

// Position is the byte offset of the next record, after decompression.
func (f *Framer) Position() int64 { return f.offset }

// Frame appends the complete records in data to spans, and returns how many bytes they take.
// The next call starts with the rest. Final says that the file ends with data.
func (f *Framer) Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error) {
	for consumed < len(data) {
		size, err := tfrecord.RecordSize(data[consumed:])
		if size > MaxRecordBytes {
			return spans, consumed, fmt.Errorf("the record has %d bytes; the limit is %d", size, MaxRecordBytes)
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
