package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

const gzipMagic = "\x1f\x8b"

func gzipMembers(input stream) nextPart {
	var member gzip.Reader
	return func() (io.Reader, error) {
		if input.atEnd() || !input.mayStartWith(gzipMagic) {
			return nil, input.endAfterZeros() // tapes and tar pad a file with them
		}
		err := member.Reset(input.Reader)
		member.Multistream(false)
		return &member, err
	}
}

func zlibMembers(input stream) nextPart {
	var member io.Reader
	return func() (_ io.Reader, err error) {
		head, _ := input.Peek(2)
		switch {
		case len(head) == 0:
			err = io.EOF
		case !agreesWithZlib(head):
			err = errTrailingBytes
		case member == nil:
			member, err = zlib.NewReader(input.Reader)
		default:
			err = member.(zlib.Resetter).Reset(input.Reader, nil)
		}
		return member, err
	}
}

// agreesWithZlib accepts no header that asks for a dictionary, as the text "80" does.
func agreesWithZlib(head []byte) bool {
	const deflateMethod, needsDictionary = 8, 0x20
	return head[0]&0x8f == deflateMethod &&
		(len(head) == 1 || head[1]&needsDictionary == 0 && binary.BigEndian.Uint16(head)%31 == 0)
}

// usualZlibHeaders are those that writers give and that next to no text has. That leaves out "x^".
var usualZlibHeaders = []string{"\x78\x01", "\x78\x9c", "\x78\xda"}

// isZlib decides about a sample whose header agrees. Two bytes prove little, so it is inflated.
func isZlib(sample []byte, named bool) bool {
	if !isText(sample) {
		return true
	}
	trial, err := zlib.NewReader(bytes.NewReader(sample))
	if err == nil {
		_, err = io.Copy(io.Discard, trial)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return named || slices.Contains(usualZlibHeaders, string(sample[:min(2, len(sample))]))
	}
	return err == nil
}
