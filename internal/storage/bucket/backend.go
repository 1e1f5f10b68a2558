package bucket

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// PartBytes is how much of an upload is sent, and after a fault sent again, at once.
	PartBytes = 8 << 20
	// folderSuffix marks a folder for Hadoop's s3n and for EMR. Others use an object whose key ends in a slash.
	folderSuffix = "_$folder$"
)

var errWholeBucket = errors.New("that would empty the whole bucket; name a folder in it")

// A Backend is the [storage.Backend] of a Bucket, to which it adds folders. A folder exists if it has a marker, or
// if any key is below it. An object of the same name hides the folder from Stat, unless the object is empty and so
// just another marker.
type Backend struct{ Bucket }

var _ storage.FlatBackend = Backend{}

func keyOf(name string) string { return strings.TrimPrefix(name, "/") }

func keysBelow(folder string) string { return keyOf(strings.TrimSuffix(folder, "/") + "/") }

// IsTransient implements [storage.Backend].
func (Backend) IsTransient(err error) bool { return IsTransient(err) }

func (b Backend) eachPage(ctx context.Context, query ListQuery, visit func([]storage.Info) (more bool, _ error)) error {
	for {
		listed, err := b.ListPage(ctx, query)
		if err != nil {
			return err
		}
		if more, err := visit(listed.Entries); err != nil || !more || listed.Next == "" {
			return err
		}
		if listed.Next == query.Token {
			return errors.New("the server repeats a page of its listing")
		}
		query.Token = listed.Next
	}
}

func (b Backend) listAll(ctx context.Context, prefix, delimiter string) (entries []storage.Info, _ error) {
	err := b.eachPage(ctx, ListQuery{Prefix: prefix, Delimiter: delimiter, Limit: storage.PageSize},
		func(listed []storage.Info) (bool, error) {
			entries = append(entries, listed...)
			return true, nil
		})
	return entries, err
}

func (b Backend) hasKeysBelow(ctx context.Context, folder string) (found bool, _ error) {
	// A page can be empty and still not be the last.
	err := b.eachPage(ctx, ListQuery{Prefix: keysBelow(folder), Limit: 1}, func(listed []storage.Info) (bool, error) {
		found = len(listed) > 0
		return !found, nil
	})
	return found, err
}

// Stat implements [storage.Backend].
func (b Backend) Stat(ctx context.Context, name string) (storage.Info, error) {
	folder := storage.Info{IsDir: true}
	if name == "/" {
		_, err := b.hasKeysBelow(ctx, name)
		return folder, err
	}
	object, headErr := b.Head(ctx, keyOf(name))
	missing := errors.Is(headErr, fs.ErrNotExist)
	// A policy that covers "folder/*" denies the key "folder".
	if headErr == nil && object.Size > 0 || headErr != nil && !missing && !errors.Is(headErr, fs.ErrPermission) {
		return object, headErr
	}
	isFolder, err := b.hasKeysBelow(ctx, name)
	switch {
	case isFolder:
		return folder, nil
	case headErr == nil && errors.Is(err, fs.ErrPermission):
		return object, nil
	case err != nil:
		return storage.Info{}, err
	case missing:
		if _, err := b.Head(ctx, keyOf(name)+folderSuffix); !errors.Is(err, fs.ErrPermission) {
			return folder, err
		}
	}
	return object, headErr
}

// eachObject visits all that a query matches, a page at a time.
func (b Backend) eachObject(ctx context.Context, query ListQuery, visit func(storage.Info) error) error {
	return b.eachPage(ctx, query, func(listed []storage.Info) (bool, error) {
		for _, object := range listed {
			if err := visit(object); err != nil {
				return false, err
			}
		}
		return true, nil
	})
}

func visitAll(entries map[string]storage.Info, visit func(storage.Info) error) error {
	for _, entry := range entries {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

// Scan implements [storage.Backend].
func (b Backend) Scan(ctx context.Context, folder, prefix string, visit func(storage.Info) error) error {
	// A folder may have several markers, and an empty file may turn out to be one. So those are visited last.
	below := keysBelow(folder)
	deferred := map[string]storage.Info{}
	isEmpty := true
	query := ListQuery{Prefix: below + prefix, Delimiter: "/", Limit: storage.PageSize}
	err := b.eachObject(ctx, query, func(entry storage.Info) error {
		entry.Path = strings.TrimPrefix(entry.Path, below)
		isEmpty = false
		switch name, isMarker := strings.CutSuffix(entry.Path, folderSuffix); {
		case entry.IsDir || isMarker && name != "":
			name = strings.TrimSuffix(name, "/")
			deferred[name] = storage.Info{Path: name, IsDir: true}
		case name == "":
		case entry.Size > 0:
			return visit(entry)
		case !deferred[name].IsDir:
			deferred[name] = entry
		}
		return nil
	})
	if err == nil && isEmpty && prefix == "" {
		var info storage.Info
		info, err = b.Stat(ctx, folder)
		if err == nil && !info.IsDir {
			err = storage.ErrNotFolder
		}
	}
	if err != nil {
		return err
	}
	return visitAll(deferred, visit)
}

// Walk visits the files at any depth below a folder, by their paths within it, which start with prefix.
func (b Backend) Walk(ctx context.Context, folder, prefix string, visit func(storage.Info) error) error {
	// An empty object is a folder's marker if a later key is below it, so empty objects are visited last.
	below, deferred := keysBelow(folder), map[string]storage.Info{}
	query := ListQuery{Prefix: below + prefix, Limit: storage.PageSize}
	err := b.eachObject(ctx, query, func(object storage.Info) error {
		object.Path = strings.TrimPrefix(object.Path, below)
		for end, character := range object.Path {
			if character == '/' {
				delete(deferred, object.Path[:end])
			}
		}
		switch {
		case object.Path == "" || isFolderMarker(object.Path):
		case object.Size > 0:
			return visit(object)
		default:
			deferred[object.Path] = object
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visitAll(deferred, visit)
}

// WalkAfter implements [storage.FlatBackend].
func (b Backend) WalkAfter(ctx context.Context, folder, prefix, after string, visit func(storage.Info) error) error {
	below := keysBelow(folder)
	query := ListQuery{Prefix: below + prefix, Limit: storage.PageSize}
	if after != "" {
		query.After = below + after
	}
	return b.eachObject(ctx, query, func(object storage.Info) error {
		object.Path = strings.TrimPrefix(object.Path, below)
		if object.Path <= after || isFolderMarker(object.Path) {
			return nil
		}
		return visit(object)
	})
}

func isFolderMarker(key string) bool {
	return strings.HasSuffix(key, "/") || strings.HasSuffix(key, folderSuffix)
}

// Open implements [storage.Backend].
func (b Backend) Open(ctx context.Context, name string, offset, length int64, _ storage.Pin) (storage.Section, error) {
	if name == "/" {
		return storage.Section{}, storage.ErrIsFolder
	}
	opened, err := openRange(ctx, b.Bucket, keyOf(name), offset, length)
	if errors.Is(err, fs.ErrNotExist) {
		// Only a listing tells a missing object from a missing bucket everywhere.
		if isFolder, listErr := b.hasKeysBelow(ctx, name); isFolder {
			err = storage.ErrIsFolder
		} else if HasStatus(listErr, http.StatusNotFound) {
			err = listErr
		}
	}
	return opened, err
}

// MakeFolder implements [storage.Backend].
func (b Backend) MakeFolder(ctx context.Context, name string, _ bool) error {
	info, err := b.Stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && name != "/":
		return b.Put(ctx, keysBelow(name), strings.NewReader(""), Condition{})
	case err == nil && !info.IsDir:
		return storage.ErrNotFolder
	}
	return err
}

// Remove implements [storage.Backend].
func (b Backend) Remove(ctx context.Context, name string, removed storage.Info) error {
	if !removed.IsDir {
		return b.Delete(ctx, []string{keyOf(name)})
	}
	err := b.eachPage(ctx, ListQuery{Prefix: keysBelow(name), Limit: 2}, func(listed []storage.Info) (bool, error) {
		if slices.ContainsFunc(listed, func(object storage.Info) bool { return object.Path != keysBelow(name) }) {
			return false, syscall.ENOTEMPTY
		}
		return true, nil
	})
	if err != nil || name == "/" {
		return cmp.Or(err, errWholeBucket)
	}
	return b.deletePresent(ctx, keysBelow(name), keyOf(name), keyOf(name)+folderSuffix)
}

// RemoveAll implements [storage.Backend].
func (b Backend) RemoveAll(ctx context.Context, name string) error {
	if name == "/" {
		return errWholeBucket
	}
	err := b.eachPage(ctx, ListQuery{Prefix: keysBelow(name), Limit: storage.PageSize},
		func(listed []storage.Info) (bool, error) {
			if len(listed) == 0 {
				return true, nil
			}
			keys := make([]string, len(listed))
			for i, object := range listed {
				keys[i] = object.Path
			}
			return true, b.Delete(ctx, keys)
		})
	if err != nil {
		return err
	}
	return b.deletePresent(ctx, keyOf(name), keyOf(name)+folderSuffix)
}

// deletePresent deletes those of the keys that exist. Deleting a missing key would leave a delete marker in a
// versioned bucket.
func (b Backend) deletePresent(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		_, err := b.Head(ctx, key)
		if err == nil {
			err = b.Delete(ctx, []string{key})
		}
		if storage.IgnoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// Move copies each object on the server, and deletes the old ones once all are copied.
func (b Backend) Move(ctx context.Context, from, to string, moved storage.Info) error {
	if !moved.IsDir {
		if err := b.Copy(ctx, keyOf(from), keyOf(to), moved.Size); err != nil {
			return err
		}
		return b.Delete(ctx, []string{keyOf(from)})
	}
	objects, err := b.listAll(ctx, keysBelow(from), "")
	if err != nil {
		return err
	}
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(storage.ParallelRequests)
	for _, object := range objects {
		group.Go(func() error {
			key := keysBelow(to) + strings.TrimPrefix(object.Path, keysBelow(from))
			if object.Size == 0 { // not every server copies a folder's marker
				return b.Put(copying, key, strings.NewReader(""), Condition{})
			}
			return b.Copy(copying, object.Path, key, object.Size)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := b.MakeFolder(ctx, to, false); err != nil {
		return err
	}
	return b.RemoveAll(ctx, from)
}
