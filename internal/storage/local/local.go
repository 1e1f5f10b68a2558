package local

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

type localDisk struct{}

func (localDisk) stat(_ context.Context, name string) (fs.FileInfo, error) { return os.Stat(name) }

func (localDisk) readDir(_ context.Context, name string, visit func(fs.FileInfo) error) error {
	folder, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close() //nolint:errcheck // it was only read
	for {
		entries, err := folder.ReadDir(pageSize)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			info, err := os.Stat(filepath.Join(name, entry.Name()))
			if err != nil {
				// A broken link stays in the list, so that reading it fails and says why.
				info, err = entry.Info()
			}
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return err
			}
			if err := visit(info); err != nil {
				return err
			}
		}
	}
}

func (d localDisk) open(ctx context.Context, name string, offset, _ int64, pin Pin) (section, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer, and nothing could cancel that.
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return section{}, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = ErrIsFolder
	case offset > 0:
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		_ = file.Close() // nothing was read
		return section{}, err
	}
	if info.Mode().IsRegular() {
		version := Version{info.Size(), info.ModTime().UnixNano(), d.fingerprint(filepath.Dir(name), info)}
		return section{ReadCloser: steadyFile{file, info, pin.StatusTime != 0}, version: version}, nil
	}
	stop := context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) }) // what has no deadlines never waits
	return section{ReadCloser: &stream{file: file, stop: stop, awaitsWriter: info.Mode()&fs.ModeNamedPipe != 0}}, nil
}

// A stream is a pipe or a device.
type stream struct {
	file         *os.File
	stop         func() bool
	awaitsWriter bool
}

func (s *stream) Read(buffer []byte) (int, error) {
	if s.awaitsWriter {
		if err := s.awaitWriter(); err != nil {
			return 0, err
		}
		s.awaitsWriter = false
	}
	return s.file.Read(buffer)
}

// awaitWriter polls, since reading a FIFO that no writer has opened yet would find its end.
func (s *stream) awaitWriter() error {
	raw, err := s.file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready != 0
			}
		}
	})
}

func (s *stream) Close() error {
	s.stop()
	return s.file.Close()
}

func (localDisk) create(_ context.Context, name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (localDisk) mkdirAll(_ context.Context, name string, mode fs.FileMode) error {
	return os.MkdirAll(name, mode)
}

func (localDisk) chmod(_ context.Context, name string, mode fs.FileMode) error {
	return os.Chmod(name, mode)
}

func (localDisk) renameNew(_ context.Context, from, to string) error {
	if os.Link(from, to) == nil {
		return os.Remove(from)
	}
	// The name is taken, or the file system has no hard links. Looking first is then all that can be done.
	if _, err := os.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fs.ErrExist)
	}
	return os.Rename(from, to)
}

func (localDisk) rename(_ context.Context, from, to string) error { return os.Rename(from, to) }
func (localDisk) remove(_ context.Context, name string) error     { return os.Remove(name) }
func (localDisk) removeAll(_ context.Context, name string) error  { return os.RemoveAll(name) }
func (localDisk) isTransient(error) bool                          { return false }
func (localDisk) close() error                                    { return nil }
