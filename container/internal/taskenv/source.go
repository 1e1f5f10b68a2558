package taskenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// CopyFiles gives the task its own copy of the job's files, so that it cannot change another container's.
func (t *Task) CopyFiles(ctx context.Context, store *storage.Store, warn func(string)) error {
	if err := localize.MakeOwnCopies(ctx, store, t.Manifest.FilesFor(t.ID.Type), t.WorkDir, warn); err != nil {
		return err
	}
	if err := copySource(jobmanifest.SourceName, t.WorkDir, warn); err != nil {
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
		present, statErr := os.Lstat(target)
		switch {
		case statErr == nil && (!present.IsDir() || !entry.IsDir()):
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
