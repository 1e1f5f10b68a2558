package localize

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/job/nodecache"
	"github.com/treadle-ml/treadle/internal/storage"
)

// copiesFolder is hidden, so that a task's glob patterns find each file only once.
const copiesFolder = ".__treadle_copies__"

// MakeOwnCopies points the links in a task's working directory at copies that are the task's own. The copies hold
// what was staged, whatever earlier tasks on the node have done. They last as long as this process.
func MakeOwnCopies(
	ctx context.Context, store *storage.Store, files []jobmanifest.File, workDir string, warn func(string),
) error {
	copier := nodecache.NewCopier(filepath.Join(workDir, copiesFolder))
	for _, file := range files {
		link := filepath.Join(workDir, file.Name)
		fetchAgain := func(target string) error {
			if err := checkFetchable(ctx, store, file); err != nil {
				return fmt.Errorf("a task has changed the node's copy in place, and %w", err)
			}
			warn(fmt.Sprintf("fetching ./%s again, because a task has changed the node's copy in place", file.Name))
			return fetch(ctx, store, file, target)
		}
		var err error
		switch {
		case file.IsManifestOrKey(): // no later job uses them
		case file.Name == jobmanifest.BundleName:
			// A mirror will not do: if a task wrote to the binary, no later runner could start to repair it.
			err = copier.Copy(ctx, link, fetchAgain)
		default:
			err = copier.CopyOrMirror(ctx, link, fetchAgain)
		}
		if err != nil {
			return fmt.Errorf("cannot give the task its own ./%s: %w", file.Name, err)
		}
	}
	return nil
}

// checkFetchable fails if a file's Path no longer holds what the job was submitted with.
func checkFetchable(ctx context.Context, store *storage.Store, file jobmanifest.File) error {
	if file.Ready {
		return errors.New("only a new submission can restore that; " +
			"have tasks replace such a file, as `sed -i` does, and submit again")
	}
	info, err := store.Stat(ctx, file.Path)
	if err != nil {
		return fmt.Errorf("it cannot be fetched again: %w", err)
	}
	if !file.ModTime.IsZero() && (info.Size != file.Size || !info.ModTime.Equal(file.ModTime)) {
		return fmt.Errorf("%s has changed since the job was submitted; submit again", file.Path)
	}
	return nil
}
