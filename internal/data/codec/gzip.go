package codec

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A gzip member (RFC 1952) starts with ten bytes, of which the third is the method and the fourth
// has flags for the fields that follow. It ends with the CRC-32 and the size of its plain bytes.
const (
	gzipMagic      = "\x1f\x8b"
	gzipStartBytes = 10
	deflateMethod  = 8

	gzipHasChecksum = 0x02
	gzipHasExtra    = 0x04
	gzipHasName     = 0x08
	gzipHasComment  = 0x10
	gzipReserved    = 0xe0

	// maxGzipTextBytes limits a name or comment, so that one that has lost its final zero is reported as damage, and
	// not as a file that is cut short.
	maxGzipTextBytes = 512
)

var errGzipHeader = errors.New("a gzip header is invalid")

func gzipMembers(input stream) nextPart {
	member := &deflateMember{input: input, checksum: crc32.NewIEEE(), appendTrailer: appendGzipTrailer}
	return func() (io.Reader, error) {
		if input.atEnd() || !input.mayStartWith(gzipMagic) {
			return nil, input.endAfterZeros() // tapes and tar pad a file with zeros
		} else if err := skipGzipHeader(input); err != nil {
			return nil, err
		}
		member.start()
		return member, nil
	}
}

func appendGzipTrailer(buffer []byte, checksum, size uint32) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(buffer, checksum), size)
}

// skipGzipHeader peeks at the header one field after another, and then skips it. The longest fits in readAheadBytes.
func skipGzipHeader(input stream) error {
	header, err := input.peekFull(gzipStartBytes)
	if err != nil {
		return err
	}
	method, flags := header[2], header[3]
	if method != deflateMethod || flags&gzipReserved != 0 {
		return errGzipHeader
	}
	for _, field := range gzipFields {
		if flags&field.flag != 0 {
			header, err = field.extend(input, len(header))
			if err != nil {
				return err
			}
		}
	}
	return input.skip(len(header))
}

// gzipFields are the optional fields, in the file's order. Given where its field starts, each extend returns the header
// up to that field's end.
var gzipFields = []struct {
	flag   byte
	extend func(input stream, start int) ([]byte, error)
}{
	{gzipHasExtra, peekGzipExtra},
	{gzipHasName, peekGzipText},
	{gzipHasComment, peekGzipText},
	{gzipHasChecksum, peekGzipChecksum},
}

func peekGzipExtra(input stream, start int) ([]byte, error) {
	header, err := input.peekFull(start + 2)
	if err != nil {
		return nil, err
	}
	return input.peekFull(len(header) + int(binary.LittleEndian.Uint16(header[start:])))
}

func peekGzipText(input stream, start int) ([]byte, error) {
	for at := start; at < start+maxGzipTextBytes; at++ {
		if header, err := input.peekFull(at + 1); err != nil || header[at] == 0 {
			return header, err
		}
	}
	return nil, errGzipHeader
}

func peekGzipChecksum(input stream, start int) ([]byte, error) {
	header, err := input.peekFull(start + 2)
	if err == nil && binary.LittleEndian.Uint16(header[start:]) != uint16(crc32.ChecksumIEEE(header[:start])) {
		return nil, errGzipHeader
	}
	return header, err
}
