package taskenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/client/staging"
)

// takeFiles leaves the task no link to what other containers get too.
func (r *runner) takeFiles(ctx context.Context, warn func(string)) error {
	if err := r.manifest.Unshare(ctx, r.store, r.Task.Type, r.workDir, warn); err != nil {
		return err
	}
	if err := copySource(staging.SourceName, r.workDir, warn); err != nil {
		return fmt.Errorf("cannot copy src_dir: %w", err)
	}
	return nil
}

// copySource puts src_dir's files, writable, at the top of the working directory.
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
			err = os.MkdirAll(target, 0o755)
			if err == nil {
				err = copySource(source, target, warn)
			}
		case entry.Type() == fs.ModeSymlink:
			var destination string
			destination, err = os.Readlink(source)
			if err == nil {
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
