package codec

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// A source is a file whose first bytes can be looked at before they are read. It remembers the error with which the
// file ended, since decoders do not all pass that on.
type source struct {
	file   io.Reader
	peeked []byte
	err    error
	// tail has the last bytes that were read.
	tail [bzip2TailBytes]byte
}

// peek returns the first size bytes, or all that there are. Memory grows only as they arrive.
func (s *source) peek(size int) []byte {
	for len(s.peeked) < size && s.err == nil {
		have := len(s.peeked)
		step := min(size-have, max(have, sampleBytes))
		s.peeked = slices.Grow(s.peeked, step)
		var n int
		n, s.err = Fill(s.file, s.peeked[have:have+step])
		s.peeked = s.peeked[:have+n]
	}
	return s.peeked[:min(size, len(s.peeked))]
}

func (s *source) Read(buffer []byte) (n int, err error) {
	if len(s.peeked) > 0 {
		n = copy(buffer, s.peeked)
		s.peeked = s.peeked[n:]
		if len(s.peeked) == 0 {
			s.peeked = nil
		}
	}
	for n == 0 && len(buffer) > 0 && s.err == nil {
		n, s.err = s.file.Read(buffer)
	}
	if n == 0 {
		return 0, s.err
	}
	kept := copy(s.tail[:], s.tail[min(n, len(s.tail)):])
	copy(s.tail[kept:], buffer[max(0, n-len(s.tail)):n])
	return n, nil
}

func (s *source) failure() error {
	if s.err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
		return nil
	}
	return s.err
}

// A stream is the compressed bytes. Its methods take any error for the end of the file, and [decompressor.classify]
// later reports the file's own error instead.
type stream struct {
	*bufio.Reader
	source *source
}

func (s stream) atEnd() bool {
	_, err := s.Peek(1)
	return err != nil
}

// peekFull returns the next size bytes without consuming them.
func (s stream) peekFull(size int) ([]byte, error) {
	next, err := s.Peek(size)
	if err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return next, nil
}

// readFull returns the next size bytes, at most readAheadBytes. They are valid until the next read.
func (s stream) readFull(size int) ([]byte, error) {
	next, err := s.peekFull(size)
	if err == nil {
		err = s.skip(size)
	}
	return next, err
}

func (s stream) skip(size int) error {
	if _, err := s.Discard(size); err != nil {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// mayStartWith says whether the stream is equal to magic as far as both go.
func (s stream) mayStartWith(magic string) bool {
	next, _ := s.Peek(len(magic))
	return matchesPrefix(next, magic)
}

// endAfterZeros returns io.EOF if nothing but zeros is left.
func (s stream) endAfterZeros() error {
	for {
		next, err := s.Peek(readAheadBytes)
		if len(bytes.TrimLeft(next, "\x00")) > 0 {
			return errTrailingBytes
		} else if errors.Join(err, s.skip(len(next))) != nil {
			return io.EOF
		}
	}
}

// matchesPrefix says whether head is equal to magic as far as both go.
func matchesPrefix(head []byte, magic string) bool {
	common := min(len(head), len(magic))
	return string(head[:common]) == magic[:common]
}

// resized returns a buffer of the given size, whose content is undefined.
func resized(buffer []byte, size int) []byte {
	if cap(buffer) < size {
		return make([]byte, size)
	}
	return buffer[:size]
}
