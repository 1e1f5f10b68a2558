package inflate

import (
	"bufio"
	"encoding/binary"
	"io"
)

const wordBytes = 8

// A bitReader reads from within its source's buffer, and consumes only the bytes that it has passed.
type bitReader struct {
	source *bufio.Reader
	window []byte
	// position counts the window's bits that have been read.
	position int
	hasEnded bool
}

// release consumes the whole bytes that have been read.
func (b *bitReader) release() {
	passed, _ := b.source.Discard(b.position / 8) // they are in its buffer
	b.window, b.position = b.window[passed:], b.position%8
}

// unread returns the rest of the window, which is shorter than a word only at the source's end.
func (b *bitReader) unread() []byte {
	if len(b.window)-b.position/8 < wordBytes && !b.hasEnded {
		b.release()
		_, err := b.source.Peek(wordBytes)
		b.hasEnded = err != nil
		b.window, _ = b.source.Peek(b.source.Buffered())
	}
	return b.window[b.position/8:]
}

// peek returns at least 57 bits, with zeros for those past the source's end.
func (b *bitReader) peek() uint64 {
	next := b.unread()
	if len(next) < wordBytes {
		var padded [wordBytes]byte
		copy(padded[:], next)
		next = padded[:]
	}
	return binary.LittleEndian.Uint64(next) >> (b.position % 8)
}

// skip passes bits that have been peeked at, unless some of them were padding.
func (b *bitReader) skip(count int) error {
	if b.position+count > 8*len(b.window) {
		return io.ErrUnexpectedEOF
	}
	b.position += count
	return nil
}

func (b *bitReader) skipToByte() { b.position = (b.position + 7) &^ 7 }

func (b *bitReader) take(count int) (int, error) {
	field := b.peek() & (1<<count - 1)
	return int(field), b.skip(count)
}

// decode reads a code and its extra bits.
func (b *bitReader) decode(code *table, rootBits int) (symbol entry, value int, err error) {
	bits := b.peek()
	symbol = code.lookUp(bits, rootBits)
	err = b.skip(symbol.totalBits())
	if err == nil && symbol.isInvalid() {
		err = errSymbol
	}
	return symbol, symbol.value(bits), err
}

// copyBytes copies at least one byte. The position must be at the start of one.
func (b *bitReader) copyBytes(out []byte) (int, error) {
	n := copy(out, b.unread())
	if n == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	b.position += 8 * n
	return n, nil
}
