// Package inflate decodes DEFLATE (RFC 1951) straight into its caller's buffer. Start at [Reader.Read].
//
// Two decoders share the work. A bulk loop takes literals and matches for as long as both buffers have a margin left,
// so it need not check for their ends. It stops before anything else, and leaves that symbol to decodeSymbol, which
// alone ends blocks, waits for input and reports errors.
//
// It exists for its speed alone. BenchmarkGzipToBatches, in package codec, sets it beside klauspost/compress.
package inflate

import (
	"bufio"
	"errors"
	"io"
)

var (
	errSymbol   = errors.New("a code stands for nothing")
	errDistance = errors.New("a match starts before the data")
)

// A Reader decodes one stream after another, each of which starts with [Reader.Reset].
type Reader struct {
	input bitReader
	bulk  bulkLoop
	err   error

	// A block is open while it has codes, or stored bytes left.
	codes       *codes
	storedLeft  int
	isLastBlock bool
	// pending is the part of a match that has yet to be written.
	pending struct{ length, distance int }

	// These come last, so that the garbage collector need not scan them.
	dynamic codes
	history history
}

// Reset starts on the stream at source's position. Once Read has returned io.EOF, source stands at
// the first byte after the stream.
func (r *Reader) Reset(source *bufio.Reader) {
	r.input, r.bulk, r.err = bitReader{source: source}, fastestBulkLoop, nil
	r.codes, r.storedLeft, r.isLastBlock = nil, 0, false
	r.history.size, r.pending.length = 0, 0
}

// Read may use all of out as scratch space. It delivers every symbol whose bits are all there
// before it reports an error. If the source ends too soon, for whatever reason, that error is
// io.ErrUnexpectedEOF.
func (r *Reader) Read(out []byte) (n int, _ error) {
	for n < len(out) && r.err == nil {
		switch {
		case r.pending.length > 0:
			n = r.copyMatch(out, n)
		case r.codes != nil:
			r.input.position, n = r.bulk(r.codes, &r.history, r.input.window, r.input.position, out, n)
			n, r.err = r.decodeSymbol(out, n)
		case r.storedLeft > 0:
			n, r.err = r.copyStored(out, n)
		case r.isLastBlock:
			r.input.skipToByte()
			r.input.release()
			r.err = io.EOF
		default:
			r.err = r.openBlock()
		}
	}
	if r.err == nil {
		r.history.add(out[:n])
	}
	return n, r.err
}

// decodeSymbol decodes any one symbol, with every check. It needs room for one byte.
func (r *Reader) decodeSymbol(out []byte, n int) (int, error) {
	symbol, value, err := r.input.decode(&r.codes.literals, literalRootBits)
	switch {
	case err != nil:
		return n, err
	case symbol&isLiteral != 0:
		out[n] = byte(value)
		return n + 1, nil
	case symbol&isSpecial != 0:
		r.codes = nil
		return n, nil
	}
	_, distance, err := r.input.decode(&r.codes.distances, distanceRootBits)
	if err != nil {
		return n, err
	} else if distance > r.history.size+n {
		return n, errDistance
	}
	r.pending.length, r.pending.distance = value, distance
	return n, nil
}

// copyMatch writes some of the pending match: never so much that it overlaps its source.
func (r *Reader) copyMatch(out []byte, n int) int {
	var source []byte
	if start := n - r.pending.distance; start >= 0 {
		source = out[start:n]
	} else {
		source = r.history.bytes[r.history.size+start : r.history.size]
	}
	copied := copy(out[n:], source[:min(len(source), r.pending.length)])
	r.pending.length -= copied
	return n + copied
}

func (r *Reader) copyStored(out []byte, n int) (int, error) {
	copied, err := r.input.copyBytes(out[n:min(len(out), n+r.storedLeft)])
	r.storedLeft -= copied
	return n + copied, err
}
