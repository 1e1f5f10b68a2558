package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// CheckFolders fails if Stage would refuse a folder because another user could control it. It changes nothing.
func (p *Plan) CheckFolders(ctx context.Context) error {
	for _, folder := range []string{p.jobs, p.histories, p.cache} {
		err := p.store.CheckOwners(ctx, folder)
		if err != nil && !p.isOpenHome(err) && !p.isOwnAndOpen(p.cache, err) { // Stage protects those two
			return explainFolder(err)
		}
	}
	return nil
}

// makeFolders creates the job's folders and the cache. It refuses folders that another user owns or could replace: a
// job's id can be foreseen, so that user could read the job's key, or have the job run other code.
func (p *Plan) makeFolders(ctx context.Context, progress io.Writer) error {
	err := p.secureFolders(ctx)
	if p.isOpenHome(err) {
		home := p.manifest.Base
		err = p.store.MakeSticky(ctx, home)
		if err == nil {
			// A broken terminal is no reason to fail.
			_, _ = fmt.Fprintf(progress, "treadle: others can write to %s, so it now has the sticky bit, "+
				"which keeps them from replacing your files\n", home)
			err = p.secureFolders(ctx)
		}
	}
	return explainFolder(err)
}

func (p *Plan) secureFolders(ctx context.Context) error {
	var group errgroup.Group
	for _, folder := range []string{p.cache, p.manifest.Folder, p.manifest.History} {
		group.Go(func() error { return p.store.SecureFolder(ctx, folder) })
	}
	return group.Wait()
}

// isOpenHome says that err is about the user's home on HDFS, which others can write to. EMR makes homes like that.
func (p *Plan) isOpenHome(err error) bool {
	return strings.HasPrefix(p.store.Target(p.manifest.Base), "hdfs://") && !p.manifest.Local &&
		p.isOwnAndOpen(p.manifest.Base, err)
}

// isOwnAndOpen says that err is about folder, which is the user's own but which others can write to.
func (p *Plan) isOwnAndOpen(folder string, err error) bool {
	exposed, isExposed := errors.AsType[*storage.ExposedError](err)
	target := p.store.Target(folder)
	return isExposed && exposed.IsOwn && storage.Resolve(target, exposed.Path) == target
}

func explainFolder(err error) error {
	const advice = "set treadle.staging.dir and treadle.history.dir to folders that you can write, " +
		"and that are not another user's"
	if _, hasFix := errors.AsType[*storage.ExposedError](err); hasFix {
		return jobspec.Usagef("%w, or %s", err, advice)
	}
	if _, refused := errors.AsType[*fs.PathError](err); refused {
		return jobspec.Usagef("%w; %s", err, advice)
	}
	return err
}

// checkEntry refuses a cached entry that another user may have left while others could write to the cache.
func (p *Plan) checkEntry(ctx context.Context, each *item) error {
	err := p.store.CheckOwners(ctx, each.Path)
	if exposed, isExposed := errors.AsType[*storage.ExposedError](err); isExposed {
		entry := storage.Join(p.cache, path.Base(path.Dir(each.Path)))
		return jobspec.Usagef("cannot use the cached copy of %s: %s; remove %s, and the next job will cache it again",
			each.origin, exposed.Cause, entry)
	}
	return err
}
