package staging

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/archive"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/yarn"
)

// LocalResources describes files as a NodeManager wants them.
func LocalResources(ctx context.Context, store *storage.Store, files []File) ([]yarn.LocalResource, error) {
	resources := make([]yarn.LocalResource, len(files))
	for i, file := range files {
		info, err := store.Stat(ctx, file.Path)
		if err != nil {
			return nil, err
		}
		resources[i] = yarn.LocalResource{
			Name: file.Name, URL: storage.URL(file.Path), Size: info.Size, ModTime: info.ModTime, Archive: file.Archive, Cached: file.Cached,
		}
	}
	return resources, nil
}

// Localize does a NodeManager's work for a local job: it puts a file into a working directory.
func Localize(ctx context.Context, store *storage.Store, file File, workDir string) error {
	target := filepath.Join(workDir, file.Name)
	if !file.Archive {
		content, err := store.ReadFile(ctx, file.Path)
		if err != nil {
			return err
		}
		return os.WriteFile(target, content, 0o400)
	}
	packed, err := store.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer packed.Close() //nolint:errcheck // it was only read
	if err := archive.Unpack(packed, target); err != nil {
		return fmt.Errorf("cannot unpack %s: %w", file.Name, err)
	}
	return nil
}
