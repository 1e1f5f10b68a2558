package storage

import (
	"context"
	"io"
	"sync"
)

// maxSkipBytes is how much is quicker to read past than to open a remote file again.
const maxSkipBytes = 1 << 20

// A SequentialReaderAt reads a [File] at any offset. It suits a caller that mostly reads from front to back, such as a
// zip reader, since it keeps one stream open and opens another only to go back or far ahead. Concurrent calls take
// turns.
type SequentialReaderAt struct {
	// Progress, if it is set, is told of all the bytes that are fetched, including those that are skipped.
	Progress func(bytes int)

	open func(offset int64) (io.ReadCloser, error)

	mu     sync.Mutex
	stream io.ReadCloser // nil until the first read
	offset int64         // of the stream's next byte
}

// SequentialReaderAt returns a reader that opens the file at its first read. The caller closes it.
func (f *File) SequentialReaderAt(ctx context.Context) *SequentialReaderAt {
	return &SequentialReaderAt{open: func(offset int64) (io.ReadCloser, error) {
		return f.OpenAt(ctx, offset, maxSkipBytes)
	}}
}

// ReadAt implements [io.ReaderAt].
func (r *SequentialReaderAt) ReadAt(into []byte, offset int64) (filled int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.seek(offset); err != nil {
		return 0, err
	}
	// io.ReadFull would report the file's end with the same error as a broken connection.
	for filled < len(into) && err == nil {
		var n int
		n, err = r.stream.Read(into[filled:])
		filled += n
		r.advance(n)
	}
	return filled, err
}

func (r *SequentialReaderAt) seek(offset int64) error {
	if gap := offset - r.offset; r.stream != nil && 0 <= gap && gap <= maxSkipBytes {
		skipped, err := io.CopyN(io.Discard, r.stream, gap)
		r.advance(int(skipped))
		return err
	}
	_ = r.closeStream() // it was only read
	stream, err := r.open(offset)
	if err != nil {
		return err
	}
	r.stream, r.offset = stream, offset
	return nil
}

func (r *SequentialReaderAt) advance(bytes int) {
	r.offset += int64(bytes)
	if r.Progress != nil {
		r.Progress(bytes)
	}
}

// Close closes the open stream, if there is one.
func (r *SequentialReaderAt) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closeStream()
}

func (r *SequentialReaderAt) closeStream() error {
	stream := r.stream
	if stream == nil {
		return nil
	}
	r.stream = nil
	return stream.Close()
}
