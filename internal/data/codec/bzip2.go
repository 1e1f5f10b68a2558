package codec

import (
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"io"
)

const (
	// A stream starts with "BZh", a digit, and the magic number of a block or of its end.
	bzip2StartBytes = 10
	bzip2BlockMagic = "1AY&SY"
	bzip2EndMagic   = "\x17\x72\x45\x38\x50\x90"
	// bzip2TailBytes are enough for the end's magic number, a checksum, the bits that fill a byte, and a stray byte.
	bzip2TailBytes = 12
)

func matchesBzip2(head []byte) bool {
	if len(head) <= 3 {
		return matchesPrefix(head, "BZh")
	}
	return matchesPrefix(head, "BZh") && '1' <= head[3] && head[3] <= '9' &&
		(matchesPrefix(head[4:], bzip2BlockMagic) || matchesPrefix(head[4:], bzip2EndMagic))
}

// bzip2Members gives the whole stream as one part, since the library itself goes from one member to the next.
func bzip2Members(input stream) nextPart {
	opened := false
	return func() (io.Reader, error) {
		if opened {
			return nil, io.EOF
		}
		opened = true
		return bzip2Reader{bzip2.NewReader(input.Reader), input.source}, nil
	}
}

type bzip2Reader struct {
	decoder io.Reader
	input   *source
}

func (r bzip2Reader) Read(buffer []byte) (int, error) {
	n, err := r.decoder.Read(buffer)
	if err == nil {
		return n, nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) && endsWithStrayByte(r.input.tail) {
		err = errTrailingBytes
	}
	// Bytes that come with an error are not the file's: the library fills a cut block up with zero bits.
	return 0, err
}

// endsWithStrayByte says whether one byte follows a whole member. The library takes that for a member that is cut
// short.
func endsWithStrayByte(tail [bzip2TailBytes]byte) bool {
	endMagic := binary.BigEndian.Uint64([]byte("\x00\x00" + bzip2EndMagic))
	for padding := range 8 {
		if binary.BigEndian.Uint64(tail[:])>>(8+padding)&(1<<48-1) == endMagic {
			return tail[len(tail)-1] != 'B'
		}
	}
	return false
}
