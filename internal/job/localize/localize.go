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
	"github.com/treadle-ml/treadle/internal/job/nodecache"
	"github.com/treadle-ml/treadle/internal/storage"
)

// LocalResources describes files as a NodeManager wants them.
func LocalResources(ctx context.Context, store *storage.Store, files []File) ([]yarn.LocalResource, error) {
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

// Localize does a NodeManager's work for a local job: it puts a file into a working directory. It is
// quick, since Stage has unpacked what is large.
func Localize(ctx context.Context, store *storage.Store, file File, workDir string) error {
	target := filepath.Join(workDir, file.Name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if file.Ready {
		return os.Symlink(file.Path, target)
	}
	return fetch(ctx, store, file, target)
}

func fetch(ctx context.Context, store *storage.Store, file File, target string) error {
	staged, err := store.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer staged.Close() //nolint:errcheck // it was only read
	if !file.Archive {
		return createReadOnly(target, func(to io.Writer) error {
			_, err := io.Copy(to, staged)
			return err
		})
	}
	if err := archive.OfTar(staged, archive.FormatOfName(file.Path)).Unpack(target); err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

// unpackOnce is for a local job, whose containers link to the entry. Its runners lack the source, so
// an entry that a task has changed is restored here.
func (p *Plan) unpackOnce(ctx context.Context, each *item, progress io.Writer) error {
	unpack := func(target string) error {
		return each.transfer(ctx, progress, "caching", func(meter *meter) error {
			if each.Archive {
				return each.content(ctx, meter).Unpack(target)
			}
			return createReadOnly(target, func(to io.Writer) error { return each.source.copyTo(ctx, meter, to) })
		})
	}
	entry := filepath.Dir(each.Path)
	if exists(entry) {
		return nodecache.Restore(ctx, each.Path, unpack)
	}
	draft := newDraft(p.cache, each.key())
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(draft) //nolint:errcheck // what is left expires
	if err := unpack(filepath.Join(draft, filepath.Base(each.Path))); err != nil {
		return err
	}
	// This fails rather than replace a rival's entry.
	if err := os.Rename(draft, entry); err != nil && !exists(each.Path) {
		return err
	}
	return nil
}

// createReadOnly gives a file the mode that YARN would.
func createReadOnly(name string, content func(io.Writer) error) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	return errors.Join(content(file), file.Close())
}
