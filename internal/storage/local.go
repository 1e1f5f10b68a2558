package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

type localBackend struct{}

func (localBackend) stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (localBackend) readDir(name string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	infos := make([]fs.FileInfo, 0, len(entries))
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(name, entry.Name()))
		if err != nil {
			// A broken link stays in the list, so that reading it fails and says why.
			info, err = entry.Info()
		}
		if err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, nil
}

func (localBackend) open(name string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return seekTo(file, offset)
}

func seekTo(file io.ReadSeekCloser, offset int64) (io.ReadCloser, error) {
	if offset > 0 {
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

func (localBackend) create(name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
}

func (localBackend) mkdirAll(name string, mode fs.FileMode) error { return os.MkdirAll(name, mode) }
func (localBackend) rename(from, to string) error                 { return os.Rename(from, to) }
func (localBackend) removeAll(name string) error                  { return os.RemoveAll(name) }
func (localBackend) isTransient(error) bool                       { return false }
func (localBackend) close() error                                 { return nil }
