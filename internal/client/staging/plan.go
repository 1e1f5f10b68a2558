// Package staging finds a job's files, checks them, and uploads them to where the job's containers can fetch them.
//
// [Inspect] makes a [Plan] and writes nothing, so a dry run can stop there. [Plan.Stage] carries the plan out.
//
//	Inspect   gather          the bundle, --python_venv, --src_dir and resources become items (resource.go)
//	          place           each item is hashed and listed (metadata.go), and given one of three places:
//	                            in place    nodes fetch it from where its owner keeps it
//	                            the cache   the bundle, an environment or a large file; stored once for all jobs
//	                            the job's   anything else; sent with each job
//	          checkCommands   a script or an interpreter that is sure to be missing is refused (command.go)
//	Stage     makeFolders     they are private, and no other user can replace them (folders.go)
//	          upload          the manifest, the key, the markers and the small files; then what the cache lacks
//
// Package manifest describes the job's staging folder. Package filecache describes the cache, and how a submission
// and a sweep keep out of each other's way.
package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/archive"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A Plan holds the files of a job, which have been found and checked but not yet staged.
type Plan struct {
	// Warnings are for the user to see.
	Warnings []string

	store    *storage.Store
	manifest *jobmanifest.Manifest
	items    []*item

	replacements []replacement

	// root is treadle.staging.dir. jobs and histories are the parents of each job's two folders.
	root, jobs, histories string
	// cache is in root, unless a local job's root is on another machine. Then it is userCache.
	cache string
	// userCache is on this machine, and empty for a user without a home.
	userCache string
}

// Inspect finds and checks a job's files, and returns a jobspec.UsageError for what cannot work. It writes nothing.
// Home is the submitter's home folder, which holds the staging folder by default. If progress is a terminal, it shows
// a bar while a large file is read.
func Inspect(
	ctx context.Context, store *storage.Store, manifest *jobmanifest.Manifest, home string, progress io.Writer,
) (*Plan, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	bundle, err := findBundle(binary)
	if err != nil {
		return nil, err
	}
	return newPlan(store, manifest, home).inspect(ctx, bundle, progress)
}

func newPlan(store *storage.Store, manifest *jobmanifest.Manifest, home string) *Plan {
	p := &Plan{store: store, manifest: manifest, root: jobmanifest.StagingRoot(manifest.Spec, manifest.Base, home)}
	p.jobs, p.histories = jobmanifest.Folders(manifest.Spec, manifest.Base, home)
	if folder, err := os.UserCacheDir(); err == nil {
		p.userCache = filepath.Join(folder, "treadle", "staging")
	}
	p.cache = storage.Join(p.root, "cache")
	if manifest.Local && !storage.IsLocal(p.root) {
		p.cache = p.userCache
	}
	return p
}

func (p *Plan) inspect(ctx context.Context, bundle []archive.Tree, progress io.Writer) (*Plan, error) {
	own, err := newLocalSource(p.store, storage.Info{Path: bundle[0].Path, IsDir: true}, bundle...)
	if err != nil {
		return nil, err
	}
	p.items = []*item{
		{
			File:   jobmanifest.File{Name: jobmanifest.BundleName, Archive: true, Cached: true, Master: true},
			origin: "Treadle's own files",
			source: own,
		},
	}
	err = p.gather(ctx)
	if err == nil {
		err = p.place(ctx, progress)
	}
	if err == nil {
		err = p.checkCommands()
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, jobspec.UsageError{Cause: err}
	}
	return p, nil
}

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// gather makes an item of each file that the job's settings name.
func (p *Plan) gather(ctx context.Context) error {
	spec := p.manifest.Spec
	if err := p.addVenv(ctx); err != nil {
		return fmt.Errorf("%s: %w", venvFlag, err)
	}
	if err := p.addSource(ctx); err != nil {
		return fmt.Errorf("%s: %w", sourceFlag, err)
	}
	// The lists for every type come first, so that a type's own files win.
	byType := func(a, b jobspec.FileList) int { return strings.Compare(a.Type, b.Type) }
	for _, list := range slices.SortedStableFunc(slices.Values(spec.Files), byType) {
		if list.Type != "" && spec.Type(list.Type).Instances == 0 {
			continue
		}
		for _, text := range list.Items {
			text = strings.TrimSpace(text)
			if text == "" {
				continue
			}
			if err := p.addResource(ctx, list, text); err != nil {
				return fmt.Errorf("%s: %w", list.Origin, err)
			}
		}
	}
	p.warnOfReplacements()
	return nil
}

const (
	venvFlag   = "--python_venv"
	sourceFlag = "--src_dir"
	// venvZip is a file that TonY unzips as the environment, however it came to a container.
	venvZip = "venv.zip"
)

func (p *Plan) addVenv(ctx context.Context) error {
	if p.manifest.Spec.Venv == "" {
		return nil
	}
	info, err := p.find(ctx, p.manifest.Spec.Venv)
	if err != nil {
		return err
	}
	if info.IsDir {
		return fmt.Errorf("%s is a folder; pack it with `zip -ry`, venv-pack or conda-pack", info.Path)
	}
	file := jobmanifest.File{Name: jobspec.VenvDir, Archive: true, Cached: true}
	return p.add(venvFlag, file, info, !storage.IsLocal(info.Path))
}

func (p *Plan) addSource(ctx context.Context) error {
	if p.manifest.Spec.Source == "" {
		return nil
	}
	info, err := p.find(ctx, p.manifest.Spec.Source)
	if err != nil {
		return err
	}
	if info.IsDir && !storage.IsLocal(info.Path) {
		return fmt.Errorf("a folder must be on this machine, and %s is not; give a zip of it", info.Path)
	}
	// The environment often lies among the scripts, and need not travel twice.
	venv := p.manifest.Spec.Venv
	if venv == "" && info.IsDir {
		if zipped, err := p.store.Stat(ctx, storage.Join(info.Path, venvZip)); err == nil && !zipped.IsDir {
			if err := p.add(sourceFlag, jobmanifest.File{Name: venvZip}, zipped, false); err != nil {
				return err
			}
			venv = zipped.Path
		}
	}
	file := jobmanifest.File{Name: jobmanifest.SourceName, Archive: true}
	return p.add(sourceFlag, file, info, !storage.IsLocal(info.Path), storage.Join(venv))
}

// add makes an item of a file or a folder, without the paths in except. With preferInPlace the file is not uploaded
// if nodes can fetch it from where it is.
func (p *Plan) add(
	origin string, file jobmanifest.File, info storage.Info, preferInPlace bool, except ...string,
) error {
	if file.Name == venvZip && !file.Archive && p.manifest.Spec.Venv == "" {
		file.Name, file.Archive, file.Cached = jobspec.VenvDir, true, true
	}
	if origin != sourceFlag {
		if err := checkName(file.Name); err != nil {
			return err
		}
	}
	from, err := newSource(p.store, info, append(except, p.root, p.histories, p.userCache)...)
	if err != nil {
		return err
	}
	file.Cached = file.Cached || from.Size >= largeBytes
	inPlace := preferInPlace && p.nodesCanFetch(info.Path)
	return p.addItem(&item{File: file, origin: origin, source: from, inPlace: inPlace})
}

// place decides from where nodes fetch each item. An item that goes to the job's own folder gets its path later, in
// Stage, because the job has no id yet.
func (p *Plan) place(ctx context.Context, progress io.Writer) error {
	if p.cache == "" {
		return errors.New("a local job needs a folder on this machine for its files; set HOME or XDG_CACHE_HOME")
	}
	for _, each := range p.items {
		if each.Archive || each.Cached && !each.inPlace {
			if err := p.fillMetadata(ctx, each, progress); err != nil {
				return fmt.Errorf("%s: %s: %w", each.origin, each.source.Path, err)
			}
		}
		isSource := each.Name == jobmanifest.SourceName
		if isSource && p.manifest.Spec.Venv == "" && each.Listing.Entries[venvZip].Kind == archive.File {
			p.warnf("%s in %s stays packed, where TonY would unzip it; give it as %s",
				venvZip, each.source.Path, venvFlag)
		}
		// YARN tells an archive's format by its name.
		if each.Archive && (each.needsRepacking() || archive.FormatOfName(each.source.Path) != each.Format) {
			each.inPlace = false
		}
		if each.inPlace {
			each.Path, each.Size, each.ModTime = each.source.Path, each.source.Size, each.source.ModTime
			each.Cached = true
		} else if each.Cached {
			each.placeInCache(p.cache, p.manifest.Local)
		}
	}
	return nil
}
