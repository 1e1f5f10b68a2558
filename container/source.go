package container

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// copySource copies what YARN has localised, which is read-only and shared with other containers.
// It neither replaces nor writes through what is in the working directory already.
func copySource(from, to string, warn func(string)) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		present, absent := os.Lstat(target)
		switch {
		case absent == nil && (!present.IsDir() || !entry.IsDir()):
			warn(fmt.Sprintf("%s in src_dir is left out, because the container has its own", entry.Name()))
		case entry.IsDir():
			if err = os.MkdirAll(target, 0o755); err == nil {
				err = copySource(source, target, warn)
			}
		case entry.Type() == fs.ModeSymlink:
			var destination string
			if destination, err = os.Readlink(source); err == nil {
				err = os.Symlink(destination, target)
			}
		default:
			err = copyFile(source, target)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyFile makes every file executable, since localising has lost which ones were.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // it was only read
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
