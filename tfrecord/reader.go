package tfrecord

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	defaultMaxPayload = 256 << 20
	bufferSize        = 64 << 10
)

// ErrTooLarge is a record that exceeds [Reader.MaxPayload].
var ErrTooLarge = errors.New("the record is larger than the reader's limit")

// A RecordError says where in a file a [Reader] has failed.
type RecordError struct {
	// Record is the number of records before this one.
	Record int64
	// Offset is where the record starts, in the bytes that the Reader was given.
	Offset int64
	// Err matches [ErrTruncated], [ErrLength], [ErrPayload] or [ErrTooLarge], or is the file's own error.
	Err error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("record %d at byte %d: %v", e.Record, e.Offset, e.Err)
}

// Unwrap returns Err.
func (e *RecordError) Unwrap() error { return e.Err }

// A Reader reads records one by one, and checks both checksums of each. It is not safe for concurrent use.
type Reader struct {
	// MaxPayload is the size in bytes above which a payload is refused. NewReader sets it to 256 MiB.
	// Whatever a record claims, memory is taken only as its bytes arrive.
	MaxPayload int

	file            *bufio.Reader
	record          []byte
	records, offset int64
	end             error
}

// NewReader returns a Reader of a file from its start. It reads ahead, so the file needs no buffer.
func NewReader(file io.Reader) *Reader {
	return &Reader{MaxPayload: defaultMaxPayload, file: bufio.NewReaderSize(file, bufferSize)}
}

// Next returns the next record's payload, which the next call overwrites. The error is io.EOF where the file ends
// between records, and otherwise a [*RecordError].
//
// After [ErrPayload], Next goes on with the following record. Any other error is final.
func (r *Reader) Next() ([]byte, error) {
	if r.end != nil {
		return nil, r.end
	}
	if err := r.readRecord(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault
		r.end = io.EOF
		return nil, r.end
	} else if err != nil {
		r.end = &RecordError{r.records, r.offset, err}
		return nil, r.end
	}
	payload, err := Payload(r.record)
	if err != nil {
		err = &RecordError{r.records, r.offset, err}
	}
	r.records++
	r.offset += int64(len(r.record))
	return slices.Clip(payload), err
}

func (r *Reader) readRecord() error {
	r.record = r.record[:0]
	if err := r.readUpTo(HeaderSize); err != nil {
		return err
	}
	size, err := RecordSize(r.record)
	switch payload := size - HeaderSize - checksumSize; {
	case err != nil && r.offset == 0 && isCompressed(r.record):
		return fmt.Errorf("%w; the file seems to be compressed, so read it through compress/gzip or compress/zlib", err)
	case err != nil:
		return err
	case payload > r.MaxPayload:
		return fmt.Errorf("%w: it has %d bytes, and MaxPayload is %d", ErrTooLarge, payload, r.MaxPayload)
	default:
		return r.readUpTo(size)
	}
}

func isCompressed(head []byte) bool {
	const gzipMagic, zlibMethod, zlibCheck = 0x1f8b, 0x78, 31
	start := int(head[0])<<8 | int(head[1])
	return start == gzipMagic || head[0] == zlibMethod && start%zlibCheck == 0
}

func (r *Reader) readUpTo(size int) error {
	for len(r.record) < size {
		filled := len(r.record)
		if filled == cap(r.record) {
			r.record = slices.Grow(r.record, min(size-filled, max(filled, bufferSize)))
		}
		more, err := io.ReadFull(r.file, r.record[filled:min(size, cap(r.record))])
		r.record = r.record[:filled+more]
		if err == io.ErrUnexpectedEOF || err == io.EOF && filled > 0 {
			return ErrTruncated
		} else if err != nil {
			return err
		}
	}
	return nil
}
