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

// CheckFolders refuses the folders that Stage would refuse for their owners, and changes nothing.
func (p *Plan) CheckFolders(ctx context.Context) error {
	for _, folder := range []string{p.jobs, p.histories, p.cache} {
		err := p.store.CheckOwners(ctx, folder)
		if err != nil && !p.isOpenHome(err) && !p.isOwnAndOpen(p.cache, err) { // Stage protects those two
			return explainFolder(err)
		}
	}
	return nil
}

// makeFolders refuses folders that another user owns or could replace. A job's id can be foreseen, and
// that user could otherwise read its key, or have it run other code.
func (p *Plan) makeFolders(ctx context.Context, progress io.Writer) error {
	err := p.claimFolders(ctx)
	if p.isOpenHome(err) {
		home := p.manifest.Base
		err = p.store.MakeSticky(ctx, home)
		if err == nil {
			// A broken terminal is no reason to fail.
			_, _ = fmt.Fprintf(progress,
				"treadle: others can write to %s, so it now has the sticky bit, which keeps them from replacing your files\n", home)
			err = p.claimFolders(ctx)
		}
	}
	return explainFolder(err)
}

func (p *Plan) claimFolders(ctx context.Context) error {
	var group errgroup.Group
	for _, folder := range []string{p.cache, p.manifest.Folder, p.manifest.History} {
		group.Go(func() error { return p.store.ClaimFolder(ctx, folder) })
	}
	return group.Wait()
}

// isOpenHome says that the fault is a home on HDFS which others can write to, as EMR makes them.
func (p *Plan) isOpenHome(err error) bool {
	return strings.HasPrefix(p.store.Target(p.manifest.Base), "hdfs://") && !p.manifest.Local &&
		p.isOwnAndOpen(p.manifest.Base, err)
}

func (p *Plan) isOwnAndOpen(folder string, err error) bool {
	exposed, isExposed := errors.AsType[*storage.ExposedError](err)
	target := p.store.Target(folder)
	return isExposed && exposed.IsOwn && storage.Resolve(target, exposed.Path) == target
}

func explainFolder(err error) error {
	const advice = "set treadle.staging.dir and treadle.history.dir to folders that you can write, and that are not another user's"
	if _, hasFix := errors.AsType[*storage.ExposedError](err); hasFix {
		return jobspec.Usagef("%w, or %s", err, advice)
	}
	if _, refused := errors.AsType[*fs.PathError](err); refused {
		return jobspec.Usagef("%w; %s", err, advice)
	}
	return err
}

// checkEntry refuses a cached entry that another user may have left while the cache was open.
func (p *Plan) checkEntry(ctx context.Context, each *item) error {
	err := p.store.CheckOwners(ctx, each.Path)
	if exposed, isExposed := errors.AsType[*storage.ExposedError](err); isExposed {
		entry := storage.Join(p.cache, path.Base(path.Dir(each.Path)))
		return jobspec.Usagef("cannot use the cached copy of %s: %s; remove %s, and the next job will cache it again",
			each.origin, exposed.Cause, entry)
	}
	return err
}
