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
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/job/archive"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// lookupTimeout bounds Describe's questions to storage.
const lookupTimeout = 15 * time.Second

// A Plan is the files of a job, found and vetted but not yet staged.
type Plan struct {
	// Warnings are for the user to see.
	Warnings []string

	store    *storage.Store
	manifest *Manifest
	items    []*item

	replacements []replacement

	root, jobs, histories string
	// cache is in root, unless a local job's root is on another machine. Then it is userCache.
	cache string
	// userCache is on this machine, and empty for a user without a home.
	userCache string
}

// Inspect finds and vets a job's files, and refuses with a jobspec.UsageError what cannot work. It
// writes nothing. Home is the submitter's, where the staging folder is by default. Progress gets a
// bar while a large file is read, if it is a terminal.
func Inspect(
	ctx context.Context, store *storage.Store, manifest *Manifest, home string, progress io.Writer,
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

func newPlan(store *storage.Store, manifest *Manifest, home string) *Plan {
	p := &Plan{store: store, manifest: manifest, root: rootFolder(manifest.Spec, manifest.Base, home)}
	p.jobs, p.histories = Folders(manifest.Spec, manifest.Base, home)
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
			File:   File{Name: BundleName, Archive: true, Cached: true, Master: true},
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

func (p *Plan) gather(ctx context.Context) error {
	spec := p.manifest.Spec
	if err := p.addVenv(ctx); err != nil {
		return fmt.Errorf("%s: %w", venvFlag, err)
	}
	if err := p.addSource(ctx); err != nil {
		return fmt.Errorf("%s: %w", sourceFlag, err)
	}
	// Those for every type come first, so that a type's own files win.
	byType := func(a, b jobspec.FileList) int { return strings.Compare(a.Type, b.Type) }
	for _, list := range slices.SortedStableFunc(slices.Values(spec.Files), byType) {
		if list.Type != "" && spec.Type(list.Type).Instances == 0 {
			continue
		}
		for _, text := range list.Items {
			text = strings.TrimSpace(text)
			if text != "" {
				if err := p.addResource(ctx, list, text); err != nil {
					return fmt.Errorf("%s: %w", list.Origin, err)
				}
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
	return p.add(venvFlag, File{Name: jobspec.VenvDir, Archive: true, Cached: true}, info, !storage.IsLocal(info.Path))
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
			if err := p.add(sourceFlag, File{Name: venvZip}, zipped, false); err != nil {
				return err
			}
			venv = zipped.Path
		}
	}
	return p.add(sourceFlag, File{Name: SourceName, Archive: true}, info, !storage.IsLocal(info.Path),
		storage.Join(venv))
}

// add leaves a file that is to be fetched where it is, if nodes can fetch it.
func (p *Plan) add(origin string, file File, info storage.Info, fetched bool, except ...string) error {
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
	return p.admit(&item{File: file, origin: origin, source: from, inPlace: fetched && p.nodesCanFetch(info.Path)})
}

// place decides from where nodes fetch each item. Those in the job's folder must wait for its id.
func (p *Plan) place(ctx context.Context, progress io.Writer) error {
	if p.cache == "" {
		return errors.New("a local job needs a folder on this machine for its files; set HOME or XDG_CACHE_HOME")
	}
	for _, each := range p.items {
		if each.Archive || each.Cached && !each.inPlace {
			if err := p.survey(ctx, each, progress); err != nil {
				return fmt.Errorf("%s: %s: %w", each.origin, each.source.Path, err)
			}
		}
		if each.Name == SourceName && p.manifest.Spec.Venv == "" && each.Listing.Entries[venvZip].Kind == archive.File {
			p.warnf("%s in %s stays packed, where TonY would unzip it; give it as %s",
				venvZip, each.source.Path, venvFlag)
		}
		// YARN tells an archive's format by its name.
		if each.Archive && (each.needsRepacking() || archive.FormatOfName(each.source.Path) != each.Format) {
			each.inPlace = false
		}
		if each.inPlace {
			each.Path, each.Size, each.ModTime, each.Cached = each.source.Path, each.source.Size, each.source.ModTime,
				true
		} else if each.Cached {
			each.placeInCache(p.cache, p.manifest.Local)
		}
	}
	return nil
}

// Describe has a line for each file: its name in the container, its source and size, and what
// staging it would take.
func (p *Plan) Describe() []string {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	lines := make([]string, len(p.items))
	for index, each := range p.items {
		name := "./" + each.Name
		if each.Name == SourceName {
			name = "."
		}
		if each.Archive {
			name += "/"
		}
		if each.Type != "" {
			name += " (" + each.Type + " only)"
		}
		lines[index] = fmt.Sprintf("%s from %s, %s, %s",
			name, each.source.Path, humanize.Bytes(uint64(each.source.Size)), p.describeState(ctx, each))
	}
	return lines
}

func (p *Plan) describeState(ctx context.Context, each *item) string {
	switch {
	case each.inPlace:
		return "fetched from there"
	case !each.Cached:
		return "sent with each job"
	}
	switch _, err := p.store.Stat(ctx, each.Path); {
	case err == nil:
		return "already cached in " + storage.Join(p.cache, each.key())
	case errors.Is(err, os.ErrNotExist):
		return "not cached yet"
	default:
		return "perhaps cached (" + err.Error() + ")"
	}
}
