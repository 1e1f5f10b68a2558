package report

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A File has a name that may have folders in it, with slashes.
type File struct {
	Name    string
	Content []byte
}

// A Folder is the files of one report.
type Folder struct {
	Name  string
	Files []File
}

// NewFolder names a folder as the RAPIDS tools do: the prefix, the time in UTC, and eight random hex digits.
func NewFolder(prefix string, now time.Time, files []File) Folder {
	var salt [4]byte
	_, _ = rand.Read(salt[:]) // it never fails
	return Folder{fmt.Sprintf("%s_%s_%x", prefix, now.UTC().Format("20060102150405"), salt), files}
}

// Write makes the folder in parent, an absolute path on any file system, and returns its path.
func (f Folder) Write(ctx context.Context, store *storage.Store, parent string) (string, error) {
	folder, made := storage.Join(parent, f.Name), map[string]bool{}
	for _, file := range f.Files {
		if !fs.ValidPath(file.Name) {
			return "", fmt.Errorf("%q is not a name within the report's folder", file.Name)
		}
		if within := path.Join(f.Name, path.Dir(file.Name)); !made[within] {
			if err := store.MakeFolder(ctx, storage.Join(parent, within)); err != nil {
				return "", err
			}
			made[within] = true
		}
		if err := store.WriteFile(ctx, storage.Join(folder, file.Name), file.Content); err != nil {
			return "", err
		}
	}
	return folder, nil
}
