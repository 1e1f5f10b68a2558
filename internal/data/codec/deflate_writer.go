package codec

import (
	"bytes"
	"encoding/binary"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
)

const (
	deflatePieceBytes = 1 << 20
	maxDeflaters      = 16
	lastDeflateBlock  = "\x01\x00\x00\xff\xff"
)

// A deflateWriter compresses pieces side by side. Each is flushed to a whole byte, so together they
// are one stream, which readers that stop after a first member read too.
type deflateWriter struct {
	file    io.Writer
	sum     hash.Hash32
	size    uint32
	header  string
	trailer func(sum, size uint32) []byte

	filling *deflatePiece
	running []*deflatePiece
	err     error
}

type deflatePiece struct {
	plain      []byte
	compressed bytes.Buffer
	deflater   *flate.Writer
	done       sync.WaitGroup
}

var deflatePieces = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return &deflatePiece{plain: make([]byte, 0, deflatePieceBytes), deflater: deflater}
}}

func newGzipWriter(file io.Writer) io.WriteCloser {
	return &deflateWriter{file: file, sum: crc32.NewIEEE(), header: "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff",
		trailer: func(sum, size uint32) []byte {
			return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, sum), size)
		}}
}

func newZlibWriter(file io.Writer) io.WriteCloser {
	return &deflateWriter{file: file, sum: adler32.New(), header: "\x78\x9c", trailer: func(sum, _ uint32) []byte {
		return binary.BigEndian.AppendUint32(nil, sum)
	}}
}

func (w *deflateWriter) Write(plain []byte) (written int, _ error) {
	w.sum.Write(plain)
	w.size += uint32(len(plain))
	for written < len(plain) && w.err == nil {
		if w.filling == nil {
			w.filling = deflatePieces.Get().(*deflatePiece)
		}
		taken := min(len(plain)-written, deflatePieceBytes-len(w.filling.plain))
		w.filling.plain, written = append(w.filling.plain, plain[written:written+taken]...), written+taken
		if len(w.filling.plain) == deflatePieceBytes {
			w.start()
			w.drain(min(runtime.GOMAXPROCS(0), maxDeflaters))
		}
	}
	return written, w.err
}

func (w *deflateWriter) start() {
	piece := w.filling
	w.filling, w.running = nil, append(w.running, piece)
	piece.done.Go(func() {
		piece.deflater.Reset(&piece.compressed)
		_, _ = piece.deflater.Write(piece.plain) // a buffer never fails
		_ = piece.deflater.Flush()
	})
}

// drain writes the oldest pieces until only so many are left.
func (w *deflateWriter) drain(left int) {
	for ; len(w.running) > left; w.running = w.running[1:] {
		piece := w.running[0]
		piece.done.Wait()
		w.emit(piece.compressed.Bytes())
		piece.plain = piece.plain[:0]
		piece.compressed.Reset()
		deflatePieces.Put(piece)
	}
}

func (w *deflateWriter) emit(data []byte) {
	if w.header != "" {
		_, w.err = io.WriteString(w.file, w.header)
		w.header = ""
	}
	if w.err == nil {
		_, w.err = w.file.Write(data)
	}
}

func (w *deflateWriter) Close() error {
	if w.filling != nil {
		w.start()
	}
	w.drain(0)
	w.emit(append([]byte(lastDeflateBlock), w.trailer(w.sum.Sum32(), w.size)...))
	return w.err
}
