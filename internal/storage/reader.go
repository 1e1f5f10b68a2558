package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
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
	return s.File(name, pin).OpenAt(ctx, offset, expected)
}

// A resumingReader reads a file as a series of sections. It opens the next after a fault, or at the end of a
// range, and checks that all are of one version.
type resumingReader struct {
	ctx     context.Context
	file    *File
	system  Backend
	inner   string
	pin     Pin
	version Version
	fileEnd int64 // the greatest FileEnd of any section so far

	offset   int64
	rangeEnd int64     // 0 if the whole file is wanted
	extra    int64     // the length of the next range
	source   Section   // has no reader between ranges and after a fault
	reopen   *Reopener // what holds the locations that source reads from, if anything does
	ended    error     // what every further read returns

	// ahead is set if the file is read in parts. It then chooses the ranges, and rangeEnd stays where the first ends.
	ahead *readAhead
}

// open opens the first section. If it fails, the reader is closed.
func (r *resumingReader) open() error {
	err := r.file.store.Do(r.ctx, "read", r.file.name, func(system Backend, inner string) error {
		r.system, r.inner = system, inner
		if err := Retry(r.ctx, system.IsTransient, r.openSource); err != nil {
			return withoutEOF(err)
		}
		r.version, r.fileEnd = r.source.Version, r.source.FileEnd
		return r.acceptSource()
	})
	if err != nil {
		_ = r.Close() // nothing was read
	} else if r.ahead != nil && r.source.Partial && !r.pin.IsSet() {
		r.ahead.learnSize()
	}
	return err
}

// openSource opens the next section, by name only if the file knows no quicker way.
func (r *resumingReader) openSource() (err error) {
	var length int64
	if r.ahead == nil {
		length = r.nextLength()
	} else {
		r.source, length = r.ahead.next()
	}
	if r.source.ReadCloser != nil {
		return nil
	}
	r.reopen = r.file.reopen.Load()
	if r.reopen != nil {
		r.source, err = (*r.reopen)(r.ctx, r.offset, length, r.pin)
		if err == nil || r.ctx.Err() != nil {
			return err
		}
		r.forgetLocations()
	}
	r.source, err = r.system.Open(r.ctx, r.inner, r.offset, length, r.pin)
	return err
}

func (r *resumingReader) nextLength() int64 {
	if r.rangeEnd == 0 {
		return 0
	}
	if r.offset >= r.rangeEnd {
		r.rangeEnd = r.offset + r.extra
		r.extra = min(4*r.extra, lastExtraRange)
	}
	return r.rangeEnd - r.offset
}

// acceptSource checks a new section's version, and only then lets the file's other readers use its locations.
func (r *resumingReader) acceptSource() error {
	if err := r.file.check(r.source, r.offset); err != nil {
		return err
	}
	if r.source.Reopen != nil {
		r.reopen = new(r.source.Reopen)
		r.file.reopen.Store(r.reopen)
	}
	return nil
}

// forgetLocations leaves in place any newer ones that another reader has found.
func (r *resumingReader) forgetLocations() {
	r.file.reopen.CompareAndSwap(r.reopen, nil)
	r.reopen = nil
}

func (r *resumingReader) Read(buffer []byte) (n int, _ error) {
	for n == 0 && len(buffer) > 0 && r.ended == nil {
		err := Retry(r.ctx, r.isTransient, func() (err error) {
			n, err = r.readOnce(buffer)
			if err != nil {
				_ = r.closeSource() // the first error is the one to report
			}
			if err != nil && r.ctx.Err() == nil {
				r.forgetLocations()
			}
			return err
		})
		if err != nil {
			r.ended = r.file.store.explain("read", r.file.name, withoutEOF(err))
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.ended
}

// MoveTo goes to another offset, if that is cheaper than opening the file there. It says whether it has.
func (r *resumingReader) MoveTo(offset int64) (hasMoved bool) {
	if r.ended != nil || r.source.MoveTo == nil || r.source.MoveTo(offset) != nil {
		return false
	}
	r.offset = offset
	return true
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
		if err := r.openSource(); err != nil {
			return 0, err
		}
		if !r.resumesVersion() {
			return 0, ErrChanged
		}
		if err := r.acceptSource(); err != nil {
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
	if r.ahead != nil {
		defer r.ahead.close()
	}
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
