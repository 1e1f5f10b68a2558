// Package tfrecord reads and writes TensorFlow's TFRecord files, and the tf.train.Examples that they
// mostly hold. It needs neither TensorFlow nor cgo.
//
// A [Reader] and a [Writer] stream the payloads of records. An [Example] is the usual payload. For a
// file that TensorFlow calls GZIP or ZLIB, put compress/gzip or compress/zlib in between.
//
// # Format
//
// A file is a sequence of records, with nothing between them:
//
//	uint64  length of the payload
//	uint32  checksum of the length
//	bytes   payload
//	uint32  checksum of the payload
//
// Numbers are little-endian, and a checksum is a masked CRC-32C. There is no marker to resume at,
// and a payload may itself hold records, so a file can only be read from its start.
//
// # Files in memory
//
// [Append], [RecordSize] and [Payload] work on slices. RecordSize finds where records end without
// touching their payloads. Payload does the costly check, and can run on another goroutine.
package tfrecord

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"

	"github.com/treadle-ml/treadle/tfrecord/internal/crc32c"
)

// HeaderSize is the number of bytes that precede a payload.
const HeaderSize = 12

const checksumSize = 4

// The ways in which a record can be damaged.
var (
	ErrTruncated = errors.New("the record is cut short")
	ErrLength    = errors.New("the record's length is damaged")
	ErrPayload   = errors.New("the record's checksum does not match its content")
)

func checksum(data []byte) uint32 {
	const mask = 0xa282ead8
	return bits.RotateLeft32(crc32c.Sum(data), -15) + mask
}

// Append adds a record that holds payload to file.
func Append(file, payload []byte) []byte {
	file = append(appendHeader(file, len(payload)), payload...)
	return binary.LittleEndian.AppendUint32(file, checksum(payload))
}

func appendHeader(file []byte, length int) []byte {
	file = binary.LittleEndian.AppendUint64(file, uint64(length))
	return binary.LittleEndian.AppendUint32(file, checksum(file[len(file)-8:]))
}

// RecordSize checks the header at the start of data and returns the size of the whole record,
// which may be more than len(data).
func RecordSize(data []byte) (int, error) {
	if len(data) < HeaderSize {
		return 0, ErrTruncated
	}
	length := binary.LittleEndian.Uint64(data)
	if checksum(data[:8]) != binary.LittleEndian.Uint32(data[8:]) || length > math.MaxInt-HeaderSize-checksumSize {
		return 0, ErrLength
	}
	return HeaderSize + int(length) + checksumSize, nil
}

// Payload checks and returns the payload of one record, cut to its [RecordSize]. It does not copy.
func Payload(record []byte) ([]byte, error) {
	end := len(record) - checksumSize
	if end < HeaderSize || binary.LittleEndian.Uint64(record) > uint64(end-HeaderSize) {
		return nil, ErrTruncated
	}
	if checksum(record[HeaderSize:end]) != binary.LittleEndian.Uint32(record[end:]) {
		return nil, ErrPayload
	}
	return record[HeaderSize:end], nil
}
