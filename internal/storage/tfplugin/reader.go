package tfplugin

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"sync"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	chunkBytes = 256 << 10
	// maxSkipBytes can be read and dropped in about the time that opening a file again takes.
	maxSkipBytes = 1 << 20
	sampleBytes  = 256
)

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// A reader keeps one stream open for as long as reads follow each other, so that the storage's
// server sends ahead. It follows a file that grows, as TensorBoard needs, but not one that is replaced.
type reader struct {
	ctx   context.Context
	store *storage.Store
	name  string

	stream  io.ReadCloser // nil after the end, or a fault
	offset  int64
	atEnd   bool
	version storage.Version
	// sample is the last bytes that were read, which end at sampleEnd. A file that has only grown still has them.
	sample    []byte
	sampleEnd int64
}

func (s *Server) serveReader(ctx context.Context, conn io.ReadWriter, name string) {
	file := &reader{ctx: ctx, store: s.store, name: name}
	defer file.closeStream()
	err := s.handle(ctx, kindOpenToRead, name, func() error { return file.open(0, chunkBytes) })
	reply(conn, nil, err)
	if err != nil {
		return
	}
	for {
		var byteRange [2]int64
		request, err := readHeader(conn)
		if err != nil || request.kind != kindRead || binary.Read(conn, binary.LittleEndian, &byteRange) != nil {
			return
		}
		reply(conn, nil, s.handle(ctx, kindRead, name, func() error {
			return file.read(byteRange[0], byteRange[1], func(data []byte) error {
				return send(conn, kindData, codeOK, data)
			})
		}))
	}
}

// read delivers length bytes, or as many as there are.
func (r *reader) read(offset, length int64, deliver func([]byte) error) error {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for length > 0 {
		if r.stream == nil || offset < r.offset || offset-r.offset > maxSkipBytes {
			pastEnd := r.atEnd && offset >= r.offset
			err := r.open(offset, length)
			if pastEnd && (errors.Is(err, storage.ErrChanged) || errors.Is(err, fs.ErrNotExist)) {
				return nil // the file that was opened has been read to its end
			} else if err != nil {
				return err
			}
		}
		wanted, skipping := length, offset > r.offset
		if skipping {
			wanted = offset - r.offset
		}
		data, err := r.next(chunk[:min(wanted, chunkBytes)])
		if !skipping && len(data) > 0 {
			if err := deliver(data); err != nil {
				return err
			}
			offset, length = offset+int64(len(data)), length-int64(len(data))
		}
		// Opening a file that has changed finds out whether it has only grown.
		if r.atEnd || err != nil && !errors.Is(err, storage.ErrChanged) {
			return err
		}
	}
	return nil
}

// next fills a buffer from the stream, unless that ends or fails.
func (r *reader) next(buffer []byte) (_ []byte, err error) {
	filled := 0
	for filled < len(buffer) && err == nil {
		var n int
		n, err = r.stream.Read(buffer[filled:])
		filled += n
	}
	r.offset += int64(filled)
	if filled > 0 {
		r.sample = append(r.sample[:0], buffer[max(filled-sampleBytes, 0):filled]...)
		r.sampleEnd = r.offset
	}
	if err != nil {
		r.closeStream()
	}
	r.atEnd = errors.Is(err, io.EOF)
	if r.atEnd {
		err = nil
	}
	return buffer[:filled], err
}

func (r *reader) open(offset, expected int64) error {
	r.closeStream()
	stream, err := r.store.OpenAt(r.ctx, r.name, offset, expected)
	if err != nil {
		return err
	}
	if version := storage.VersionOf(stream); version != r.version {
		if err := r.switchVersion(version, offset); err != nil {
			_ = stream.Close() // nothing was read
			return err
		}
	}
	r.stream, r.offset = stream, offset
	r.atEnd = false
	return nil
}

// switchVersion goes on with another version of the file, if that version may be the earlier one with more at its
// end.
func (r *reader) switchVersion(version storage.Version, offset int64) error {
	if version == (storage.Version{}) && offset >= r.version.Size {
		return nil // past its end, a bucket does not describe an object
	}
	if len(r.sample) > 0 {
		changed := pathError("read", r.name, storage.ErrChanged)
		if version.Size <= r.version.Size {
			return changed
		}
		size := int64(len(r.sample))
		stream, err := r.store.OpenAt(r.ctx, r.name, r.sampleEnd-size, size)
		if err != nil {
			return err
		}
		defer stream.Close() //nolint:errcheck // it was only read
		if now, err := io.ReadAll(io.LimitReader(stream, size)); err != nil {
			return err
		} else if !bytes.Equal(now, r.sample) {
			return changed
		}
	}
	r.version = version
	return nil
}

func (r *reader) closeStream() {
	if r.stream != nil {
		_ = r.stream.Close() // it was only read
		r.stream = nil
	}
}
