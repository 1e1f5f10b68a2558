package storagetest

import (
	"context"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

// A Recorder is a store that notes what it is asked. Its files can be listed, and not read.
type Recorder struct {
	*storage.Store
	// Root is the folder that has the files.
	Root string
	// Add makes more files below Root.
	Add func(names ...string)

	mu       sync.Mutex
	requests int
	seen     []string
}

// WithRecorders runs a test on the disk, and again on a bucket in memory.
func WithRecorders(t *testing.T, disk storage.Backend, test func(*testing.T, *Recorder)) {
	t.Run("tree", func(t *testing.T) {
		r := &Recorder{Root: t.TempDir()}
		r.Store = storage.New(storage.Tree{FileSystem: recordedDisk{disk.(storage.Tree).FileSystem, r}}, nil, nil)
		r.Add = func(names ...string) { Populate(t, storage.New(disk, nil, nil), r.Root, names...) }
		test(t, r)
	})
	t.Run("bucket", func(t *testing.T) {
		r := &Recorder{Root: "/root"}
		objects := &recordedBucket{recorder: r}
		r.Store = storage.New(bucket.Backend{Bucket: objects}, nil, nil)
		r.Add = func(names ...string) {
			for _, name := range names {
				objects.keys = append(objects.keys, "root/"+name)
			}
			slices.Sort(objects.keys)
		}
		test(t, r)
	})
}

// Take returns how many requests there have been since its last call, and the paths that their listings have given.
func (r *Recorder) Take() (requests int, seen []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, seen = r.requests, r.seen
	r.requests, r.seen = 0, nil
	return requests, seen
}

func (r *Recorder) note(requests int, seen ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests += requests
	r.seen = append(r.seen, seen...)
}

type recordedDisk struct {
	storage.FileSystem
	recorder *Recorder
}

func (d recordedDisk) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	d.recorder.note(1)
	return d.FileSystem.Stat(ctx, name)
}

func (d recordedDisk) ReadDir(ctx context.Context, name string, visit func(fs.FileInfo) error) error {
	d.recorder.note(1)
	return d.FileSystem.ReadDir(ctx, name, func(entry fs.FileInfo) error {
		d.recorder.note(0, storage.Child(name, entry.Name()))
		return visit(entry)
	})
}

type recordedBucket struct {
	bucket.Bucket
	recorder *Recorder
	keys     []string
}

func (b *recordedBucket) Head(_ context.Context, key string) (storage.Info, error) {
	b.recorder.note(1)
	if !slices.Contains(b.keys, key) {
		return storage.Info{}, bucket.NewStatusError("memory", http.StatusNotFound, "").AsMissing()
	}
	return storage.Info{Size: 1}, nil
}

func (b *recordedBucket) ListPage(_ context.Context, query bucket.ListQuery) (page bucket.Page, _ error) {
	b.recorder.note(1)
	for _, key := range b.keys {
		rest, matches := strings.CutPrefix(key, query.Prefix)
		entry := storage.Info{Path: key, Size: 1}
		if name, _, isBelow := strings.Cut(rest, "/"); isBelow && query.Delimiter != "" {
			entry = storage.Info{Path: query.Prefix + name + "/", IsDir: true}
		}
		if matches && key > query.After && !slices.Contains(page.Entries, entry) {
			page.Entries = append(page.Entries, entry)
			if query.Limit > 1 { // and so is more than a look at whether a folder exists
				b.recorder.note(0, "/"+strings.TrimSuffix(entry.Path, "/"))
			}
		}
	}
	return page, nil
}
