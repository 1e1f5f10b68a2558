package convert

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	successName = "_SUCCESS"
	// draftPrefix is Hadoop's name for unfinished work, which readers leave out.
	draftPrefix = "_temporary"
	// cleanUpTime is how long after an interruption the draft may still be published or removed.
	cleanUpTime      = 30 * time.Second
	parallelRequests = 8
)

var errIncomplete = errors.New("is incomplete, and has no " + successName + "; run the command again with --overwrite")

// A destination collects files in a hidden draft, which takes the place of the old output once it is whole.
type destination struct {
	*conversion
	sources []storage.Info
	draft   string
	// isNew says that there was no folder before.
	isNew bool
	// folders are those within the draft, by their relative paths.
	folders map[string]bool
	files   int
	bytes   int64
}

// openDestination checks that the destination may be written. It changes nothing yet.
func (c *conversion) openDestination(ctx context.Context, sources []storage.Info) (*destination, error) {
	d := &destination{conversion: c, sources: sources, folders: map[string]bool{}}
	d.draft = storage.Join(c.Destination, draftPrefix+"-"+rand.Text()[:10])
	if err := c.refuseOverlap(sources); err != nil {
		return nil, err
	}
	found, err := c.store.Stat(ctx, c.Destination)
	d.isNew = errors.Is(err, fs.ErrNotExist)
	switch {
	case d.isNew:
		return d, nil
	case err != nil:
		return nil, err
	case !found.IsDir:
		return nil, fmt.Errorf("%s exists and is a file, which not even --overwrite replaces; "+
			"the last argument is a folder for the output", c.Destination)
	}
	_, _, err = d.findOld(ctx)
	return d, err
}

// write writes one file of the draft. Its name is relative to the destination.
func (d *destination) write(ctx context.Context, name string, content func(io.Writer) error) error {
	if folder := path.Dir(name); !d.folders[folder] {
		if err := d.store.MakeFolder(ctx, storage.Join(d.draft, folder)); err != nil {
			return err
		}
		for ; !d.folders[folder]; folder = path.Dir(folder) {
			d.folders[folder] = true
		}
	}
	d.files++
	return d.store.Write(ctx, storage.Join(d.draft, name), func(file io.Writer) error {
		return content(countingWriter{file, &d.bytes})
	})
}

type countingWriter struct {
	file  io.Writer
	bytes *int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	written, err := w.file.Write(data)
	*w.bytes += int64(written)
	return written, err
}

// finish publishes the draft or, after a failure, removes it. An interruption does not stop it at once.
func (d *destination) finish(interruptible context.Context, failure error) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(interruptible))
	defer cancel()
	defer context.AfterFunc(interruptible, func() { time.AfterFunc(cleanUpTime, cancel) })()

	if cause, isSource := errors.AsType[sourceError](failure); isSource {
		failure = cause.error
	}
	var entries, markers []storage.Info
	if failure == nil {
		entries, markers, failure = d.findOld(interruptible) // an output may have appeared meanwhile
	}
	if failure != nil {
		if err := d.discard(ctx); err != nil {
			d.warn(fmt.Sprintf("%v; the next run needs --overwrite, which removes it", err))
		}
		return fmt.Errorf("%w; nothing in %s was changed", failure, d.Destination)
	}
	if err := d.publish(ctx, entries, markers); err != nil {
		return fmt.Errorf("%w; %s %w", err, d.Destination, errIncomplete)
	}
	return nil
}

func (d *destination) discard(ctx context.Context) error {
	if len(d.folders) == 0 {
		return nil
	}
	if err := d.store.RemoveAll(ctx, d.draft); err != nil || !d.isNew {
		return err
	}
	if left, err := d.store.List(ctx, d.Destination); err != nil || len(left) > 0 {
		return nil // somebody else has begun to use the folder
	}
	return d.store.RemoveAll(ctx, d.Destination)
}

// publish moves the draft into place. It removes the old _SUCCESS markers first and writes the new ones last, so
// that no marker ever stands beside a mixture of old and new files.
func (d *destination) publish(ctx context.Context, old, oldMarkers []storage.Info) error {
	written, err := d.store.List(ctx, d.draft)
	if err != nil {
		return err
	}
	remove := func(entry storage.Info) error { return d.store.RemoveAll(ctx, entry.Path) }
	if err := forEach(oldMarkers, remove); err != nil {
		return err
	}
	if err := forEach(old, remove); err != nil {
		return err
	}
	err = forEach(written, func(entry storage.Info) error {
		return d.store.Rename(ctx, entry.Path, storage.Join(d.Destination, entry.Name()))
	})
	if err == nil {
		err = d.store.RemoveAll(ctx, d.draft)
	}
	innermostFirst := func(a, b string) int { return len(path.Join("/", b)) - len(path.Join("/", a)) }
	for _, folder := range slices.SortedFunc(maps.Keys(d.folders), innermostFirst) {
		if err == nil {
			err = d.store.WriteFile(ctx, storage.Join(d.Destination, folder, successName), nil)
		}
	}
	return err
}

func forEach(entries []storage.Info, do func(storage.Info) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for _, entry := range entries {
		group.Go(func() error { return do(entry) })
	}
	return group.Wait()
}
