// Package localize puts a job's staged files into a container's working directory, which YARN calls localization.
//
// On a cluster the NodeManager does the work, from the descriptions that [ForYARN] makes. For a local job, [File] does
// it instead. Either way the container gets links into a cache that later jobs use too, so a runner calls
// [MakeOwnCopies] before it starts its task.
package localize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/archive"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// ForYARN describes files in the form in which a NodeManager takes them.
func ForYARN(ctx context.Context, store *storage.Store, files []jobmanifest.File) ([]yarn.LocalResource, error) {
	resources := make([]yarn.LocalResource, len(files))
	for i, file := range files {
		if file.ModTime.IsZero() {
			info, err := store.Stat(ctx, file.Path)
			if err != nil {
				return nil, err
			}
			file.Size, file.ModTime = info.Size, info.ModTime
		}
		resources[i] = yarn.LocalResource{
			Name: file.Name, URL: store.PortableURL(file.Path), Size: file.Size, ModTime: file.ModTime,
			Archive: file.Archive, Cached: file.Cached,
		}
	}
	return resources, nil
}

// File does a NodeManager's work for a local job: it puts a file into a working directory. It is quick, because the
// client has already unpacked the large files.
func File(ctx context.Context, store *storage.Store, file jobmanifest.File, workDir string) error {
	target := filepath.Join(workDir, file.Name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if file.Ready {
		return os.Symlink(file.Path, target)
	}
	return fetch(ctx, store, file, target)
}

func fetch(ctx context.Context, store *storage.Store, file jobmanifest.File, target string) error {
	staged, err := store.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer staged.Close() //nolint:errcheck // it was only read
	if !file.Archive {
		return CreateReadOnly(target, func(to io.Writer) error {
			_, err := io.Copy(to, staged)
			return err
		})
	}
	if err := archive.OfTar(staged, archive.FormatOfName(file.Path)).Unpack(target); err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

// CreateReadOnly creates a file with the mode that YARN gives to localized files, and calls content to fill it.
func CreateReadOnly(name string, content func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	return errors.Join(content(file), file.Close())
}
