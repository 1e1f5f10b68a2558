// Package local is the storage back end for this machine's file system. Start reading at [Backend].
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

	"github.com/treadle-ml/treadle/internal/storage"
)

// Backend returns the back end for paths without a scheme, and for file:// URLs.
func Backend() storage.Backend { return storage.Tree{FileSystem: disk{}} }

// NewStore returns a store that reaches only local files, and so links no cloud SDK.
func NewStore() *storage.Store { return storage.New(Backend(), nil, nil) }

// disk implements [storage.FileSystem].
type disk struct{}

var _ storage.NameLister = disk{}

func (disk) Stat(_ context.Context, name string) (fs.FileInfo, error) { return os.Stat(name) }

func (disk) ReadDir(_ context.Context, name string, visit func(fs.FileInfo) error) error {
	folder, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close() //nolint:errcheck // it was only read
	for {
		entries, err := folder.ReadDir(storage.PageSize)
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

func (disk) ListNames(_ context.Context, folder string) ([]string, error) {
	opened, err := os.Open(folder)
	if err != nil {
		return nil, err
	}
	defer opened.Close() //nolint:errcheck // it was only read
	return opened.Readdirnames(0)
}

func (d disk) Open(ctx context.Context, name string, offset, _ int64, pin storage.Pin) (storage.Section, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for a writer, and nothing could cancel that.
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return storage.Section{}, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = storage.ErrIsFolder
	case offset > 0:
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		_ = file.Close() // nothing was read
		return storage.Section{}, err
	}
	if info.Mode().IsRegular() {
		version := storage.Version{
			Size: info.Size(), Time: info.ModTime().UnixNano(), Fingerprint: d.Fingerprint(filepath.Dir(name), info),
		}
		checked := checkedFile{file, info, pin.StatusTime != 0}
		return storage.Section{ReadCloser: checked, Version: version, MoveTo: checked.moveTo}, nil
	}
	// A device that does not support deadlines never makes a read wait.
	stop := context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })
	return storage.Section{
		ReadCloser: &stream{file: file, stop: stop, awaitsWriter: info.Mode()&fs.ModeNamedPipe != 0},
	}, nil
}

func (disk) Create(_ context.Context, name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

func (disk) MkdirAll(_ context.Context, name string, mode fs.FileMode) error {
	return os.MkdirAll(name, mode)
}

func (disk) Chmod(_ context.Context, name string, mode fs.FileMode) error {
	return os.Chmod(name, mode)
}

func (disk) RenameNew(_ context.Context, from, to string) error {
	if os.Link(from, to) == nil {
		return os.Remove(from)
	}
	// The name is taken, or the file system has no hard links. Looking first is then all that can be done.
	if _, err := os.Lstat(to); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, fs.ErrExist)
	}
	return os.Rename(from, to)
}

func (disk) Rename(_ context.Context, from, to string) error { return os.Rename(from, to) }
func (disk) Remove(_ context.Context, name string) error     { return os.Remove(name) }
func (disk) RemoveAll(_ context.Context, name string) error  { return os.RemoveAll(name) }
func (disk) IsUnreachable(error) bool                        { return false }
func (disk) IsTransient(error) bool                          { return false }
func (disk) Close() error                                    { return nil }

func (disk) OpenAppend(_ context.Context, name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
}
