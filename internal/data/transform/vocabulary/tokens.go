package vocabulary

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxTokens     = 1 << 28
	maxTokenBytes = 1 << 20
	// maxBytes counts the tokens, and four bytes more for each.
	maxBytes = 1<<32 - 1
)

var errLongToken = fmt.Errorf("a token has more than %d bytes", maxTokenBytes)

// Tokens yields a vocabulary's tokens in order, each valid until the next. An integer is 8 bytes, little-endian.
type Tokens iter.Seq2[[]byte, error]

// Packed reads tokens that each follow their length, which has 32 bits and is little-endian.
func Packed(from io.Reader) Tokens {
	return func(yield func([]byte, error) bool) {
		buffered, length := bufio.NewReaderSize(from, 64<<10), make([]byte, 4)
		var token []byte
		for {
			_, err := io.ReadFull(buffered, length)
			size := int(binary.LittleEndian.Uint32(length))
			switch {
			case errors.Is(err, io.EOF):
				return
			case err == nil && size > maxTokenBytes:
				err = errLongToken
			case err == nil:
				token = slices.Grow(token[:0], size)[:size]
				_, err = io.ReadFull(buffered, token)
			}
			if !yield(token, err) || err != nil {
				return
			}
		}
	}
}

// Lines reads a text file with a token on each line. Empty lines at its end are no tokens.
func Lines(file io.Reader, hasIntegers bool) Tokens {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(make([]byte, 64<<10), maxTokenBytes+len("\r\n"))
		given, integer := 0, make([]byte, 8)
		give := func(line []byte) bool {
			given++
			token, err := tokenOf(line, hasIntegers, integer)
			if err != nil {
				err = fmt.Errorf("line %d: %w", given, err)
			}
			return yield(token, err) && err == nil
		}
		for number := 1; lines.Scan(); number++ {
			for len(lines.Bytes()) > 0 && given < number-1 {
				if !give(nil) {
					return
				}
			}
			if len(lines.Bytes()) > 0 && !give(lines.Bytes()) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(nil, errLongToken)
		} else if err != nil {
			yield(nil, err)
		}
	}
}

func tokenOf(line []byte, isInteger bool, integer []byte) ([]byte, error) {
	switch {
	case bytes.IndexByte(line, '\r') >= 0:
		return nil, errors.New("it holds a carriage return; end the lines with LF or CRLF, or give a list")
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return nil, fmt.Errorf("%s is not UTF-8 text; save the file as UTF-8, or give a list", Quote(line))
	case !isInteger:
		return line, nil
	}
	value, err := strconv.ParseInt(string(bytes.TrimSpace(line)), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%s is not an int64, and the feature has integers", Quote(line))
	}
	return binary.LittleEndian.AppendUint64(integer[:0], uint64(value)), nil
}

// Quote spells a string for a message, and shortens a long one.
func Quote(text []byte) string {
	const most = 60
	if len(text) > most {
		return strconv.Quote(string(text[:most])) + "…"
	}
	return strconv.Quote(string(text))
}

// withoutSpecials leaves out the tokens that Keras's get_vocabulary() puts first, if they are all there.
func (r *Request) withoutSpecials(tokens Tokens) Tokens {
	unknown, masks := []byte("[UNK]"), 0
	if r.HasIntegers {
		unknown = bytes.Repeat([]byte{0xff}, 8)
	}
	if r.Mask != nil {
		masks = 1
	}
	special := func(place int) []byte {
		if place < masks {
			return *r.Mask
		}
		return unknown
	}
	return func(yield func([]byte, error) bool) {
		// held counts the first tokens, for as long as they may be the special ones.
		held, isPast := 0, masks+r.OOV == 0
		release := func() bool {
			for place := range held {
				if !yield(special(place), nil) {
					return false
				}
			}
			isPast = true
			return true
		}
		for token, err := range tokens {
			if !isPast && err == nil && bytes.Equal(token, special(held)) {
				held++
				isPast = held == masks+r.OOV
			} else if !isPast && !release() || !yield(token, err) {
				return
			}
		}
		if !isPast {
			release()
		}
	}
}
