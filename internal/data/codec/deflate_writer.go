package codec

import (
	"bytes"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/flate"
)

const (
	deflateChunkBytes = 1 << 20
	maxDeflaters      = 16
	lastDeflateBlock  = "\x01\x00\x00\xff\xff"
)

// A deflateWriter compresses chunks side by side. Each is flushed to a whole byte, so together they are one stream,
// which can be read even by readers that stop after the first member.
type deflateWriter struct {
	file          io.Writer
	sum           hash.Hash32
	size          uint32
	header        string
	appendTrailer func(buffer []byte, checksum, size uint32) []byte

	filling *deflateChunk
	running []*deflateChunk
	err     error
}

type deflateChunk struct {
	plain      []byte
	compressed bytes.Buffer
	deflater   *flate.Writer
	done       sync.WaitGroup
}

var deflateChunks = sync.Pool{New: func() any {
	deflater, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return &deflateChunk{plain: make([]byte, 0, deflateChunkBytes), deflater: deflater}
}}

func newGzipWriter(file io.Writer) io.WriteCloser {
	const header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	return &deflateWriter{file: file, sum: crc32.NewIEEE(), header: header, appendTrailer: appendGzipTrailer}
}

func newZlibWriter(file io.Writer) io.WriteCloser {
	return &deflateWriter{file: file, sum: adler32.New(), header: "\x78\x9c", appendTrailer: appendZlibTrailer}
}

func (w *deflateWriter) Write(plain []byte) (written int, _ error) {
	w.sum.Write(plain)
	w.size += uint32(len(plain))
	for written < len(plain) && w.err == nil {
		if w.filling == nil {
			w.filling = deflateChunks.Get().(*deflateChunk)
		}
		taken := min(len(plain)-written, deflateChunkBytes-len(w.filling.plain))
		w.filling.plain = append(w.filling.plain, plain[written:written+taken]...)
		written += taken
		if len(w.filling.plain) == deflateChunkBytes {
			w.start()
			w.drain(min(runtime.GOMAXPROCS(0), maxDeflaters))
		}
	}
	return written, w.err
}

func (w *deflateWriter) start() {
	piece := w.filling
	w.filling = nil
	w.running = append(w.running, piece)
	piece.done.Go(func() {
		piece.deflater.Reset(&piece.compressed)
		_, _ = piece.deflater.Write(piece.plain) // a buffer never fails
		_ = piece.deflater.Flush()
	})
}

// drain writes the oldest chunks until only so many are left.
func (w *deflateWriter) drain(left int) {
	for ; len(w.running) > left; w.running = w.running[1:] {
		piece := w.running[0]
		piece.done.Wait()
		w.emit(piece.compressed.Bytes())
		piece.plain = piece.plain[:0]
		piece.compressed.Reset()
		deflateChunks.Put(piece)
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
	w.emit(w.appendTrailer([]byte(lastDeflateBlock), w.sum.Sum32(), w.size))
	return w.err
}
