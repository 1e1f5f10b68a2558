package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
)

const (
	// FirstExtraRange is how much is requested when a caller reads past what it expected. Such a caller mostly wants
	// the rest of one record. If it goes on, each range is longer than the last.
	FirstExtraRange = 256 << 10
	lastExtraRange  = 256 << 20
)

var errEndsEarly = errors.New("it now ends earlier than when it was opened; see hdfs fsck")

// Open reads a file from its start. After a transient fault it resumes where it was, and it fails rather than mix
// two versions of the file. Cancelling ctx ends a read that is waiting.
func (s *Store) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.OpenAt(ctx, name, 0, 0)
}

// OpenAt reads a file from offset to its end, which is nothing if offset is at or past the end.
// Expected is how many bytes the caller will probably take, or 0 for all; it may read on past them.
func (s *Store) OpenAt(ctx context.Context, name string, offset, expected int64) (io.ReadCloser, error) {
	return s.OpenPinned(ctx, name, Pin{}, offset, expected)
}

// OpenPinned is like OpenAt, for a file that has been listed. It fails with a [ChangeError] if the listed version
// is no longer there.
func (s *Store) OpenPinned(ctx context.Context, name string, pin Pin, offset, expected int64) (io.ReadCloser, error) {
	file := &resumingReader{ctx: ctx, store: s, name: name, pin: pin, offset: offset, extra: FirstExtraRange}
	if expected > 0 && expected <= math.MaxInt64-offset {
		file.rangeEnd = offset + expected
	}
	err := s.Do(ctx, "read", name, func(system Backend, inner string) error {
		if offset < 0 || expected < 0 {
			return fmt.Errorf("the offset %d or the length %d is negative", offset, expected)
		}
		file.system, file.inner = system, inner
		err := Retry(ctx, system.IsTransient, func() (err error) {
			file.source, err = file.open()
			return err
		})
		if err != nil {
			return withoutEOF(err)
		}
		file.version, file.fileEnd = file.source.Version, file.source.FileEnd
		return pin.check(file.source, offset)
	})
	if err != nil {
		_ = file.closeSource() // nothing was read
		return nil, err
	}
	return file, nil
}

// A resumingReader reads a file as a series of sections. It opens the next after a fault, or at the end of a
// range, and checks that all are of one version.
type resumingReader struct {
	ctx         context.Context
	store       *Store
	system      Backend
	name, inner string
	pin         Pin
	version     Version
	fileEnd     int64 // the greatest FileEnd of any section so far

	offset   int64
	rangeEnd int64   // 0 if the whole file is wanted
	extra    int64   // the length of the next range
	source   Section // has no reader between ranges and after a fault
	ended    error   // what every further read returns
}

func (r *resumingReader) open() (Section, error) {
	if r.rangeEnd == 0 {
		return r.system.Open(r.ctx, r.inner, r.offset, 0, r.pin)
	}
	if r.offset >= r.rangeEnd {
		r.rangeEnd = r.offset + r.extra
		r.extra = min(4*r.extra, lastExtraRange)
	}
	return r.system.Open(r.ctx, r.inner, r.offset, r.rangeEnd-r.offset, r.pin)
}

func (r *resumingReader) Read(buffer []byte) (n int, _ error) {
	for n == 0 && len(buffer) > 0 && r.ended == nil {
		err := Retry(r.ctx, r.isTransient, func() (err error) {
			n, err = r.readOnce(buffer)
			if err != nil {
				_ = r.closeSource() // the first error is the one to report
			}
			return err
		})
		if err != nil {
			r.ended = r.store.explain("read", r.name, withoutEOF(err))
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.ended
}

func (r *resumingReader) isTransient(err error) bool {
	return !errors.Is(err, ErrChanged) && r.system.IsTransient(err)
}

// readOnce drops any bytes that come with a fault.
func (r *resumingReader) readOnce(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	if r.source.ReadCloser == nil {
		var err error
		r.source, err = r.open()
		if err != nil {
			return 0, err
		}
		if !r.resumesVersion() {
			return 0, ErrChanged
		}
		if err := r.pin.check(r.source, r.offset); err != nil {
			return 0, err
		}
		r.fileEnd = max(r.fileEnd, r.source.FileEnd)
	}
	n, err := r.source.Read(buffer)
	switch {
	case err == nil:
	case err != io.EOF: //nolint:errorlint // a wrapped EOF is a broken connection
		return 0, err
	case r.source.Partial:
		_ = r.closeSource() // all of it has arrived
	case r.offset+int64(n) < r.fileEnd: // a restarted NameNode has yet to hear of an open file's last block
		return 0, errEndsEarly
	default:
		if r.source.Confirm != nil {
			if err := r.source.Confirm(); err != nil {
				return 0, err
			}
		}
		r.ended = io.EOF
	}
	r.offset += int64(n)
	return n, nil
}

// resumesVersion says that a new section has the version that the first had, or that the file is open and has only
// grown.
func (r *resumingReader) resumesVersion() bool {
	found := r.source.Version
	if r.source.IsBeingWritten {
		found.Size = min(found.Size, r.version.Size)
	}
	return found == r.version
}

func (r *resumingReader) closeSource() error {
	source := r.source.ReadCloser
	if source == nil {
		return nil
	}
	r.source = Section{}
	return source.Close()
}

func (r *resumingReader) Close() error {
	r.ended = fs.ErrClosed
	return r.closeSource()
}

// withoutEOF returns an error that matches whatever err does but io.EOF, which callers take for the file's end.
func withoutEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return notEOFError{err}
	}
	return err
}

type notEOFError struct{ cause error }

func (e notEOFError) Error() string        { return e.cause.Error() }
func (e notEOFError) Is(target error) bool { return target != io.EOF && errors.Is(e.cause, target) }
