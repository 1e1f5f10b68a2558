package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"

	"github.com/klauspost/compress/snappy"
)

// A snappy stream is a sequence of chunks: a byte for the kind, three for the size, and the body.
// Data starts with a masked CRC-32C of its plain bytes. The library's reader is not used, because
// it has one error for damage and for a stream that is cut short.
const (
	snappyIdentifier = "\xff\x06\x00\x00sNaPpY"

	snappyCompressed     = 0x00
	snappyStored         = 0x01
	snappyFirstSkippable = 0x80

	maxSnappyPlainBytes = 64 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChunkSize = errors.New("a chunk has an impossible size")
	errChecksum  = errors.New("a chunk's checksum does not match")
	errOverrun   = errors.New("a chunk holds more than it may")
)

func snappyChunks(input stream) nextPart {
	var part bytes.Reader
	var decoded []byte
	return func() (io.Reader, error) {
		kind, body, err := nextSnappyData(input)
		if err != nil {
			return nil, err
		}
		plain := body[checksumBytes:]
		if kind == snappyCompressed {
			decoded, err = decodeSnappy(decoded, plain, maxSnappyPlainBytes)
			if err != nil {
				return nil, err
			}
			plain = decoded
		}
		const mask = 0xa282ead8
		if bits.RotateLeft32(crc32.Checksum(plain, castagnoli), -15)+mask != binary.LittleEndian.Uint32(body) {
			return nil, errChecksum
		}
		part.Reset(plain)
		return &part, nil
	}
}

func nextSnappyData(input stream) (kind byte, body []byte, err error) {
	for !input.atEnd() {
		start, _ := input.Peek(1)
		kind = start[0]
		if kind > snappyStored && kind < snappyFirstSkippable ||
			kind == snappyIdentifier[0] && !input.mayStartWith(snappyIdentifier) {
			return 0, nil, errors.New("a chunk is of no known kind")
		}
		header, err := input.readFull(4)
		if err != nil {
			return 0, nil, err
		}
		size := uint24(header[1:])
		if kind >= snappyFirstSkippable {
			if err := input.skip(size); err != nil {
				return 0, nil, err
			}
			continue
		}
		if size < checksumBytes || size > checksumBytes+maxEncodedBytes(maxSnappyPlainBytes) {
			return 0, nil, errChunkSize
		}
		body, err = input.readFull(size)
		return kind, body, err
	}
	return 0, nil, io.EOF
}

func decodeSnappy(buffer, chunk []byte, limit int) ([]byte, error) {
	size, err := snappy.DecodedLen(chunk)
	if err != nil {
		return nil, err
	} else if size > limit {
		return nil, errOverrun
	}
	return snappy.Decode(resized(buffer, size), chunk)
}

// maxEncodedBytes is snappy's worst case, which is also above LZ4's.
func maxEncodedBytes(plain int) int { return 32 + plain + plain/6 }
