package bucket

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"syscall"
)

const (
	// pageSize is the most that S3 and GCS list, and S3 deletes, in one request.
	pageSize = 1000
	// partBytes is how much of an upload is sent, and after a fault sent again, at once.
	partBytes = 8 << 20
	// folderSuffix marks a folder for Hadoop's s3n and for EMR. Others use an object whose key ends in a slash.
	folderSuffix = "_$folder$"
)

// ErrNotFolder is for a file where a folder is needed.
var ErrNotFolder = errors.New("it is a file, not a folder")

var errWholeBucket = errors.New("that would empty the whole bucket; name a folder in it")

// A bucket is a flat set of objects. Each method but get retries after a passing fault.
type bucket interface {
	head(ctx context.Context, key string) (Info, error)
	listPage(ctx context.Context, query listQuery) (page, error)
	// get takes the value of a Range header.
	get(ctx context.Context, key, byteRange string) (download, error)
	// version is the object's ETag or generation.
	version(ctx context.Context, key string) (string, error)
	// put stores nothing if content fails, or if the condition does not hold.
	put(ctx context.Context, key string, content io.Reader, only condition) error
	// copy has the server copy an object of that size.
	copy(ctx context.Context, from, to string, size int64) error
	// delete takes at most a page of keys, which may be missing.
	delete(ctx context.Context, keys []string) error
	close() error
}

// A condition is what a put must find under its key. The zero one takes anything.
type condition struct {
	absent  bool
	version string
}

type listQuery struct {
	prefix string
	// delimiter is "/" to list one level, and "" to list all.
	delimiter string
	limit     int
	token     string
	// after, if it is set, is a key below which nothing is wanted.
	after string
}

// A page has keys as paths. A folder's ends in the delimiter.
type page struct {
	entries []Info
	next    string // "" on the last page
}

// A bucketBackend gives a bucket folders. One exists if it has a marker, or if any key is below it.
// An object of the same name hides it from stat, unless that is empty and so just another marker.
type bucketBackend struct{ bucket }

func keyOf(name string) string { return strings.TrimPrefix(name, "/") }

func keysBelow(folder string) string { return keyOf(strings.TrimSuffix(folder, "/") + "/") }

func (bucketBackend) isTransient(err error) bool { return isTransientHTTP(err) }

func (b bucketBackend) eachPage(ctx context.Context, query listQuery, visit func([]Info) (more bool, _ error)) error {
	for {
		listed, err := b.listPage(ctx, query)
		if err != nil {
			return err
		}
		if more, err := visit(listed.entries); err != nil || !more || listed.next == "" {
			return err
		}
		if listed.next == query.token {
			return errors.New("the server repeats a page of its listing")
		}
		query.token = listed.next
	}
}

func (b bucketBackend) listAll(ctx context.Context, prefix, delimiter string) (entries []Info, _ error) {
	err := b.eachPage(ctx, listQuery{prefix: prefix, delimiter: delimiter, limit: pageSize},
		func(listed []Info) (bool, error) {
			entries = append(entries, listed...)
			return true, nil
		})
	return entries, err
}

func (b bucketBackend) hasKeysBelow(ctx context.Context, folder string) (found bool, _ error) {
	// A page can be empty and still not be the last.
	err := b.eachPage(ctx, listQuery{prefix: keysBelow(folder), limit: 1}, func(listed []Info) (bool, error) {
		found = len(listed) > 0
		return !found, nil
	})
	return found, err
}

func (b bucketBackend) stat(ctx context.Context, name string) (Info, error) {
	folder := Info{IsDir: true}
	if name == "/" {
		_, err := b.hasKeysBelow(ctx, name)
		return folder, err
	}
	object, headErr := b.head(ctx, keyOf(name))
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
		return Info{}, err
	case missing:
		if _, err := b.head(ctx, keyOf(name)+folderSuffix); !errors.Is(err, fs.ErrPermission) {
			return folder, err
		}
	}
	return object, headErr
}

// eachObject visits what has a prefix, a page at a time.
func (b bucketBackend) eachObject(ctx context.Context, prefix, delimiter string, visit func(Info) error) error {
	return b.eachPage(ctx, listQuery{prefix: prefix, delimiter: delimiter, limit: pageSize},
		func(listed []Info) (bool, error) {
			for _, object := range listed {
				if err := visit(object); err != nil {
					return false, err
				}
			}
			return true, nil
		})
}

func visitAll(entries map[string]Info, visit func(Info) error) error {
	for _, entry := range entries {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func (b bucketBackend) scan(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	// Folders have several markers, and an empty file may turn out to be one.
	below, heldBack, isEmpty := keysBelow(folder), map[string]Info{}, true
	err := b.eachObject(ctx, below+prefix, "/", func(entry Info) error {
		entry.Path, isEmpty = strings.TrimPrefix(entry.Path, below), false
		switch name, isMarker := strings.CutSuffix(entry.Path, folderSuffix); {
		case entry.IsDir || isMarker && name != "":
			name = strings.TrimSuffix(name, "/")
			heldBack[name] = Info{Path: name, IsDir: true}
		case name == "":
		case entry.Size > 0:
			return visit(entry)
		case !heldBack[name].IsDir:
			heldBack[name] = entry
		}
		return nil
	})
	if err == nil && isEmpty && prefix == "" {
		var info Info
		info, err = b.stat(ctx, folder)
		if err == nil && !info.IsDir {
			err = ErrNotFolder
		}
	}
	if err != nil {
		return err
	}
	return visitAll(heldBack, visit)
}

// walk visits the files at any depth below a folder, by their paths within it, which start with prefix.
func (b bucketBackend) walk(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	// An empty object is a marker if a later key is below it.
	below, heldBack := keysBelow(folder), map[string]Info{}
	err := b.eachObject(ctx, below+prefix, "", func(object Info) error {
		object.Path = strings.TrimPrefix(object.Path, below)
		for end, character := range object.Path {
			if character == '/' {
				delete(heldBack, object.Path[:end])
			}
		}
		switch {
		case object.Path == "" || strings.HasSuffix(object.Path, "/") || strings.HasSuffix(object.Path, folderSuffix):
		case object.Size > 0:
			return visit(object)
		default:
			heldBack[object.Path] = object
		}
		return nil
	})
	if err != nil {
		return err
	}
	return visitAll(heldBack, visit)
}

func (b bucketBackend) open(ctx context.Context, name string, offset, length int64, _ Pin) (section, error) {
	if name == "/" {
		return section{}, ErrIsFolder
	}
	opened, err := openRange(ctx, b.bucket, keyOf(name), offset, length)
	if errors.Is(err, fs.ErrNotExist) {
		// Only a listing tells a missing object from a missing bucket everywhere.
		if isFolder, listErr := b.hasKeysBelow(ctx, name); isFolder {
			err = ErrIsFolder
		} else if refused, ok := errors.AsType[*refusal](listErr); ok && refused.status == http.StatusNotFound {
			err = listErr
		}
	}
	return opened, err
}

func (b bucketBackend) write(ctx context.Context, name string, content func(io.Writer) error) error {
	return b.upload(ctx, name, content, condition{})
}

func (b bucketBackend) writeNew(ctx context.Context, name string, content func(io.Writer) error) error {
	return b.upload(ctx, name, content, condition{absent: true})
}

// upload streams content into an object, which appears only once it is complete.
func (b bucketBackend) upload(ctx context.Context, name string, content func(io.Writer) error, only condition) error {
	if name == "/" {
		return ErrIsFolder
	}
	reader, writer := io.Pipe()
	stored := make(chan error, 1)
	go func() {
		err := b.put(ctx, keyOf(name), reader, only)
		reader.CloseWithError(err)
		stored <- err
	}()
	buffered := bufio.NewWriterSize(cancellableWriter{ctx, writer}, 64<<10)
	err := content(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err != nil {
		// Not err itself, which might be io.EOF and so pass for the end.
		writer.CloseWithError(errors.New("the upload was given up"))
		<-stored // the first error is the one to report
		return err
	}
	_ = writer.Close() // it cannot fail
	return <-stored
}

func (b bucketBackend) makeFolder(ctx context.Context, name string, _ bool) error {
	info, err := b.stat(ctx, name)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && name != "/":
		return b.put(ctx, keysBelow(name), strings.NewReader(""), condition{})
	case err == nil && !info.IsDir:
		return ErrNotFolder
	}
	return err
}

func (b bucketBackend) remove(ctx context.Context, name string, removed Info) error {
	if !removed.IsDir {
		return b.delete(ctx, []string{keyOf(name)})
	}
	err := b.eachPage(ctx, listQuery{prefix: keysBelow(name), limit: 2}, func(listed []Info) (bool, error) {
		if slices.ContainsFunc(listed, func(object Info) bool { return object.Path != keysBelow(name) }) {
			return false, syscall.ENOTEMPTY
		}
		return true, nil
	})
	if err != nil || name == "/" {
		return cmp.Or(err, errWholeBucket)
	}
	return b.deletePresent(ctx, keysBelow(name), keyOf(name), keyOf(name)+folderSuffix)
}

func (b bucketBackend) removeAll(ctx context.Context, name string) error {
	if name == "/" {
		return errWholeBucket
	}
	err := b.eachPage(ctx, listQuery{prefix: keysBelow(name), limit: pageSize}, func(listed []Info) (bool, error) {
		if len(listed) == 0 {
			return true, nil
		}
		keys := make([]string, len(listed))
		for i, object := range listed {
			keys[i] = object.Path
		}
		return true, b.delete(ctx, keys)
	})
	if err != nil {
		return err
	}
	return b.deletePresent(ctx, keyOf(name), keyOf(name)+folderSuffix)
}

// deletePresent looks first, since deleting blindly would leave a delete marker in a versioned bucket.
func (b bucketBackend) deletePresent(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		_, err := b.head(ctx, key)
		if err == nil {
			err = b.delete(ctx, []string{key})
		}
		if unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}
