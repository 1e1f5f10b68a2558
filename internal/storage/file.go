package storage

import (
	"context"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
)

// A File is one version of a file, which can be read at any offset. It holds no descriptor or connection between
// reads, so it needs no Close. It is safe for concurrent use.
//
// Once the file has been replaced, a read either fails or, on HDFS, goes on in the old version for as long as DataNodes
// have its blocks. Files share nothing, so a new one sees the replacement at once.
type File struct {
	store *Store
	name  string
	pin   Pin

	// reopen is from the latest section that was opened by name. It is nil if that had none, or has led to a fault.
	reopen atomic.Pointer[Reopener]

	mu sync.Mutex
	// first is the version that was first read. A pin alone may accept several, as one from another node does.
	first  Version
	traits fileTraits
}

// File returns the pinned version of a file, and does no I/O. With the zero Pin, that is the version that it first
// reads.
func (s *Store) File(name string, pin Pin) *File { return &File{store: s, name: name, pin: pin} }

// OpenAt reads the file from offset to its end, which is nothing if offset is at or past the end. Expected is how many
// bytes the caller will probably take, or 0 for all; it may read on past them, at the cost of another request.
//
// It fails with a [ChangeError] if it finds another version. After a transient fault the reader resumes where it was,
// and fails with [ErrChanged] rather than mix two versions. Cancelling ctx ends a read that is waiting.
func (f *File) OpenAt(ctx context.Context, offset, expected int64) (io.ReadCloser, error) {
	stream := f.newReader(ctx, offset, expected)
	if offset < 0 || expected < 0 {
		return nil, f.store.explain("read", f.name,
			fmt.Errorf("the offset %d or the length %d is negative", offset, expected))
	}
	if f.store.ReadsInParts(f.name) {
		stream.ahead = newReadAhead(stream)
	}
	if err := stream.open(); err != nil {
		return nil, err
	}
	return stream, nil
}

func (f *File) newReader(ctx context.Context, offset, expected int64) *resumingReader {
	stream := &resumingReader{ctx: ctx, file: f, pin: f.currentPin(), offset: offset, extra: FirstExtraRange}
	if expected > 0 && expected <= math.MaxInt64-offset {
		stream.rangeEnd = offset + expected
	}
	return stream
}

// Version is the pinned version, or else the one that was first read. It is zero before that.
func (f *File) Version() Version { return f.currentPin().Version }

// currentPin is what a back end is told to expect.
func (f *File) currentPin() Pin {
	if f.pin.IsSet() {
		return f.pin
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return Pin{Version: f.first}
}

// check fails unless a section that starts at offset is of the file's version.
func (f *File) check(opened Section, offset int64) error {
	if err := f.pin.check(opened, offset); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.traits.note(opened)
	if f.first == (Version{}) {
		f.first = opened.Version
	}
	if opened.IsBeingWritten { // two concurrent reads may be checked in either order
		opened.Version.Size = f.first.Size
	}
	first := Pin{Version: f.first, MayGrow: true}
	if first.check(opened, offset) != nil {
		return &ChangeError{cause: "it has changed since it was first read"}
	}
	return nil
}

// ReaderAt returns a reader whose calls run side by side, and each fetch only their own bytes. Each is a request of its
// own, so many small reads that follow each other are better served by [File.SequentialReaderAt].
func (f *File) ReaderAt(ctx context.Context) io.ReaderAt { return rangeReader{ctx, f} }

type rangeReader struct {
	ctx  context.Context
	file *File
}

func (r rangeReader) ReadAt(into []byte, offset int64) (filled int, _ error) {
	if len(into) == 0 { // a length of 0 would ask for the whole file
		return 0, nil
	}
	stream, err := r.file.OpenAt(r.ctx, offset, int64(len(into)))
	if err != nil {
		return 0, err
	}
	defer stream.Close() //nolint:errcheck // it was only read
	// io.ReadFull would report the file's end with the same error as a broken connection.
	for filled < len(into) && err == nil {
		var n int
		n, err = stream.Read(into[filled:])
		filled += n
	}
	return filled, err
}
