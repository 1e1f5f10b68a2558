package codec

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"io"
	"slices"
)

const zlibHeaderBytes = 2

func zlibMembers(input stream) nextPart {
	member := &deflateMember{input: input, checksum: adler32.New(), appendTrailer: appendZlibTrailer}
	return func() (io.Reader, error) {
		if head, _ := input.Peek(zlibHeaderBytes); len(head) == 0 {
			return nil, io.EOF
		} else if !matchesZlib(head) {
			return nil, errTrailingBytes
		} else if err := input.skip(zlibHeaderBytes); err != nil {
			return nil, err
		}
		member.start()
		return member, nil
	}
}

func appendZlibTrailer(buffer []byte, checksum, _ uint32) []byte {
	return binary.BigEndian.AppendUint32(buffer, checksum)
}

// matchesZlib accepts no header that asks for a dictionary, since the text "80" would be one.
func matchesZlib(head []byte) bool {
	const needsDictionary = 0x20
	return head[0]&0x8f == deflateMethod &&
		(len(head) == 1 || head[1]&needsDictionary == 0 && binary.BigEndian.Uint16(head)%31 == 0)
}

// usualZlibHeaders are the headers that writers use and that hardly any text starts with. That leaves out "x^".
var usualZlibHeaders = []string{"\x78\x01", "\x78\x9c", "\x78\xda"}

// isZlib decides about a sample that starts like a zlib header. Two bytes prove little, so text is inflated as a test.
func isZlib(sample []byte, named bool) bool {
	if !isText(sample) {
		return true
	}
	trial, err := zlibMembers(stream{Reader: bufio.NewReader(bytes.NewReader(sample))})()
	if err == nil {
		_, err = io.Copy(io.Discard, trial)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return named || slices.Contains(usualZlibHeaders, string(sample[:min(2, len(sample))]))
	}
	return err == nil
}
