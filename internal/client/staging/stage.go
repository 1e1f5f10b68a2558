package staging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/storage"
)

// parallelCalls is how many small files are handled at once. Each takes several round trips.
const parallelCalls = 8

// Stage uploads the files, and completes the manifest with them, its folders and a new key. The
// manifest must have its ID by now. Progress hears of slow uploads.
func (p *Plan) Stage(ctx context.Context, progress io.Writer) error {
	m := p.manifest
	m.Version, m.Key = manifestVersion, control.NewKey()
	m.Folder, m.History = storage.Join(p.jobs, m.ID), storage.Join(p.histories, m.ID)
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
	// The claims have been written before this look. See expiry.
	cache, err := listCache(ctx, p.store, p.cache, p.items[0].Marker)
	if err != nil {
		return err
	}
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { p.tidy(ctx, cache) })
	for index, each := range p.items {
		if each.Marker == "" {
			continue
		}
		if !cache.isContested(each.key()) {
			// A folder with a live log in it cannot be cached, but can still be sent.
			if err := p.cacheOnce(ctx, each, progress); err == nil {
				continue
			} else if !each.source.IsDir || !errors.Is(each.source.checkUnchanged(ctx), errChanged) {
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
	group.Go(func() error {
		return p.store.WriteFile(ctx, storage.Join(p.manifest.Folder, keyFile), p.manifest.Key[:])
	})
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
	m := p.manifest
	stored := storage.Join(m.Folder, manifestFile)
	m.Files = []File{
		{Name: manifestName, Path: stored, Master: true},
		{Name: keyName, Path: storage.Join(m.Folder, keyFile), Master: true},
	}
	for _, each := range p.items {
		m.Files = append(m.Files, each.File)
	}
	return p.store.Write(ctx, stored, func(to io.Writer) error { return json.NewEncoder(to).Encode(m) })
}

// upload writes an item into the job's folder.
func (p *Plan) upload(ctx context.Context, each *item, progress io.Writer) error {
	sent := *each
	if each.source.IsDir {
		// Files may have come and gone since Inspect. Packing vets what it packs.
		var err error
		sent.source, err = each.source.current(ctx)
		if err != nil {
			return err
		}
	}
	return p.store.Write(ctx, each.Path, sent.uploader(ctx, progress))
}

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
		_, _ = fmt.Fprintf(progress, "treadle: %s (%s)\n", title, humanize.Bytes(uint64(i.source.Size))) // a broken terminal is no reason to fail
	}
	if err := work(meter); err != nil {
		return fmt.Errorf("%s: %w", i.origin, err)
	}
	if i.source.IsDir && !i.Cached {
		return nil
	}
	return i.source.checkUnchanged(ctx)
}
