package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	readRetries     = 6
	firstRetryDelay = 100 * time.Millisecond
)

// Open reads a file from its start. After a passing fault it carries on where it was.
func (s *Store) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.OpenAt(ctx, name, 0, 0)
}

// OpenAt reads a file from offset to its end, which is nothing if offset is at or past the end.
// Expected is how many bytes the caller will probably take, or 0 for all; it may read on past them.
func (s *Store) OpenAt(ctx context.Context, name string, offset, expected int64) (io.ReadCloser, error) {
	file := &resumingReader{ctx: ctx, store: s, name: name, offset: offset}
	err := s.do(ctx, "read", name, func(system backend, inner string) error {
		if offset < 0 || expected < 0 {
			return fmt.Errorf("the offset %d or the length %d is negative", offset, expected)
		}
		file.system, file.inner = system, inner
		return file.open()
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

type resumingReader struct {
	ctx         context.Context
	store       *Store
	system      backend
	name, inner string
	offset      int64
	source      io.ReadCloser // nil after a fault
}

func (r *resumingReader) open() error {
	source, err := r.system.open(r.inner, r.offset)
	if err == nil {
		r.source = source
	}
	return err
}

func (r *resumingReader) Read(buffer []byte) (int, error) {
	for attempt := 0; ; attempt++ {
		n, err := r.readOnce(buffer)
		if err == nil || err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			r.offset += int64(n)
			return n, err
		}
		// Bytes that come with a fault are dropped: the HDFS client has not checked them.
		_ = r.Close()
		if attempt == readRetries || r.ctx.Err() != nil || !r.system.isTransient(err) {
			return 0, r.store.explain("read", r.name, faultError{err})
		}
		select {
		case <-time.After(firstRetryDelay << attempt):
		case <-r.ctx.Done():
		}
	}
}

func (r *resumingReader) readOnce(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if r.source == nil {
		if err := r.open(); err != nil {
			return 0, faultError{err}
		}
	}
	return r.source.Read(buffer)
}

func (r *resumingReader) Close() error {
	if r.source == nil {
		return nil
	}
	source := r.source
	r.source = nil
	return source.Close()
}

// A faultError matches whatever its cause does but io.EOF, which callers take for the file's end.
type faultError struct{ cause error }

func (e faultError) Error() string        { return e.cause.Error() }
func (e faultError) Is(target error) bool { return target != io.EOF && errors.Is(e.cause, target) }
