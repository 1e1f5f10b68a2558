package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/job/nodecache"
)

// parallelCalls is how many small files are handled at once. Each takes several round trips.
const parallelCalls = 8

// Stage uploads the files, and completes the manifest with them, its folders and a new key. The manifest must have
// its ID by now. Slow uploads are reported to progress.
func (p *Plan) Stage(ctx context.Context, progress io.Writer) error {
	m := p.manifest
	m.Initialize(p.jobs, p.histories)
	for index, each := range p.items {
		if !each.Cached {
			each.placeInJob(m.Folder, index)
		}
	}
	if err := p.makeFolders(ctx, progress); err != nil {
		return err
	}
	if err := p.writeSmallFiles(ctx); err != nil {
		return err
	}
	// The cache must be listed after the manifest and the markers are written: see package filecache.
	cache, err := filecache.List(ctx, p.store, p.cache, p.items[0].Marker)
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { p.maintainCaches(ctx, cache) })
	for index, each := range p.items {
		if each.Marker == "" {
			continue
		}
		if !cache.IsContested(each.key()) {
			// A folder that keeps changing, as one with a live log does, cannot be cached. It is sent with the job.
			err := p.cacheOnce(ctx, each, progress)
			if err == nil {
				continue
			}
			if !each.source.IsDir || !errors.Is(each.source.checkUnchanged(ctx), errChanged) {
				return err
			}
		}
		each.placeInJob(m.Folder, index)
		if err := p.upload(ctx, each, progress); err != nil {
			return err
		}
		if err := p.writeManifest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Places lists the folders that Stage writes to, and the files that nodes fetch from elsewhere.
func (p *Plan) Places() []string {
	places := []string{p.root, p.histories}
	for _, each := range p.items {
		if each.inPlace {
			places = append(places, each.source.Path)
		}
	}
	return places
}

func (p *Plan) writeSmallFiles(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	group.Go(func() error { return p.writeManifest(ctx) })
	group.Go(func() error { return p.manifest.SaveKey(ctx, p.store) })
	marked := map[string]bool{}
	for _, each := range p.items {
		if each.Marker != "" && !marked[each.Marker] {
			marked[each.Marker] = true
			group.Go(func() error { return p.store.WriteFile(ctx, each.Marker, nil) })
		} else if !each.Cached {
			group.Go(func() error { return p.upload(ctx, each, io.Discard) })
		}
	}
	return group.Wait()
}

func (p *Plan) writeManifest(ctx context.Context) error {
	files := make([]jobmanifest.File, len(p.items))
	for index, each := range p.items {
		files[index] = each.File
	}
	return p.manifest.Save(ctx, p.store, files)
}

// upload writes an item into the job's folder.
func (p *Plan) upload(ctx context.Context, each *item, progress io.Writer) error {
	sent := *each
	if each.source.IsDir {
		// Files may have come and gone since Inspect. Packing validates them again.
		var err error
		sent.source, err = each.source.current(ctx)
		if err != nil {
			return err
		}
	}
	return p.store.Write(ctx, each.Path, sent.uploader(ctx, progress))
}

// cacheOnce stores an item in the cache, unless it is there already.
func (p *Plan) cacheOnce(ctx context.Context, each *item, progress io.Writer) error {
	if err := p.checkEntry(ctx, each); err != nil {
		return err
	}
	if each.Ready {
		return p.unpackOnce(ctx, each, progress)
	}
	return p.store.WriteOnce(ctx, each.Path, each.uploader(ctx, progress))
}

func (i *item) uploader(ctx context.Context, progress io.Writer) func(io.Writer) error {
	return func(to io.Writer) error {
		return i.transfer(ctx, progress, "uploading", func(meter *meter) error { return i.write(ctx, meter, to) })
	}
}

// transfer shows the progress of work that reads the item's source.
func (i *item) transfer(ctx context.Context, progress io.Writer, verb string, work func(*meter) error) error {
	title := verb + " " + i.title()
	meter := newMeter(progress, title, i.source.Size)
	defer meter.finish()
	if meter == nil && progress != nil && i.source.Size >= announcedBytes {
		size := humanize.Bytes(uint64(i.source.Size))
		_, _ = fmt.Fprintf(progress, "treadle: %s (%s)\n", title, size) // a broken terminal is no reason to fail
	}
	if err := work(meter); err != nil {
		return fmt.Errorf("%s: %w", i.origin, err)
	}
	if i.source.IsDir && !i.Cached {
		return nil
	}
	return i.source.checkUnchanged(ctx)
}

// unpackOnce caches an item of a local job unpacked, because its containers link straight to the entry. The job's
// runners cannot read the source, so an entry that an earlier task has changed is restored here.
func (p *Plan) unpackOnce(ctx context.Context, each *item, progress io.Writer) error {
	unpack := func(target string) error {
		return each.transfer(ctx, progress, "caching", func(meter *meter) error {
			if each.Archive {
				return each.content(ctx, meter).Unpack(target)
			}
			return localize.CreateReadOnly(target, func(to io.Writer) error {
				return each.source.copyTo(ctx, meter, to)
			})
		})
	}
	entry := filepath.Dir(each.Path)
	if exists(entry) {
		return nodecache.Restore(ctx, each.Path, unpack)
	}
	draft := filecache.NewDraft(p.cache, each.key())
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(draft) //nolint:errcheck // what is left expires
	if err := unpack(filepath.Join(draft, filepath.Base(each.Path))); err != nil {
		return err
	}
	// The rename fails if another submission has made the entry meanwhile, and that entry will do.
	if err := os.Rename(draft, entry); err != nil && !exists(each.Path) {
		return err
	}
	return nil
}
