package cache

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A remote is a bucket or a cluster in memory, which counts what it is asked.
type remote struct {
	storage.Backend
	sent, opens, stats atomic.Int64
	// scanned gets a value whenever a folder has been listed.
	scanned chan struct{}

	mu    sync.Mutex
	files map[string]remoteFile
	ids   uint64
}

type remoteFile struct {
	content        []byte
	id             uint64
	isBeingWritten bool
}

func (f remoteFile) info(name string) storage.Info {
	return storage.Info{Path: name, Size: int64(len(f.content)), Fingerprint: storage.Fingerprint{ID: f.id}}
}

func (r *remote) find(name string) (remoteFile, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, exists := r.files[name]
	if !exists {
		return file, fs.ErrNotExist
	}
	return file, nil
}

func (r *remote) Stat(_ context.Context, name string) (storage.Info, error) {
	r.stats.Add(1)
	file, err := r.find(name)
	return file.info(""), err
}

func (r *remote) Scan(_ context.Context, folder, _ string, visit func(storage.Info) error) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, file := range r.files {
		if path.Dir(name) == folder && err == nil {
			err = visit(file.info(path.Base(name)))
		}
	}
	r.scanned <- struct{}{}
	return err
}

func (r *remote) Open(_ context.Context, name string, offset, length int64, _ storage.Pin) (storage.Section, error) {
	r.opens.Add(1)
	file, err := r.find(name)
	rest := file.content[min(offset, int64(len(file.content))):]
	isPartial := 0 < length && length < int64(len(rest))
	if isPartial {
		rest = rest[:length]
	}
	return storage.Section{
		ReadCloser: io.NopCloser(io.TeeReader(iotest.HalfReader(bytes.NewReader(rest)), counter{&r.sent})),
		Version:    file.info("").Version(), Partial: isPartial, IsBeingWritten: file.isBeingWritten,
		LocalBytes: func(from, to int64) int64 { return max(min(to, 100)-from, 0) },
	}, err
}

// A counter adds up the bytes that are written to it.
type counter struct{ *atomic.Int64 }

func (c counter) Write(data []byte) (int, error) {
	c.Add(int64(len(data)))
	return len(data), nil
}

func (*remote) IsTransient(error) bool { return false }

// A fixture is a remote, and the warnings of the caches that read it.
type fixture struct {
	*testing.T
	*remote
	store    *storage.Store
	folder   string
	warnings chan string
	// used is the part of the disk that is in use, in percent.
	used atomic.Int64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		T: t, remote: &remote{files: map[string]remoteFile{}, scanned: make(chan struct{}, 8)},
		folder: t.TempDir(), warnings: make(chan string, 8),
	}
	f.store = storage.New(nil, []storage.Driver{{
		Schemes: []string{"s3", "hdfs"}, IgnoresHadoop: true,
		Connect: func(context.Context, storage.Endpoint) (storage.Backend, error) { return f.remote, nil },
	}}, nil)
	return f
}

func (f *fixture) newCache(size int64, secret []byte) *Cache {
	config := Config{
		Folder: f.folder, Bytes: size, Secret: secret, DiskLimit: 0.9, SizeSetting: "the setting",
		Warn: func(message string) { f.warnings <- message },
	}
	on := newDisk(config)
	on.dropsPages = true
	on.usage = func() (int64, int64, error) { return f.used.Load() << 30, 100 << 30, nil }
	made := newOn(on, config)
	f.Cleanup(func() {
		if !isClosed(made) {
			made.Close()
		}
	})
	return made
}

func isClosed(c *Cache) bool {
	select {
	case <-c.writer.stopped:
		return true
	default:
		return false
	}
}

// A listed is a version of a file, as a listing has found it.
type listed struct {
	path    string
	pin     storage.Pin
	content []byte
}

// put makes or replaces a file of random bytes.
func (f *fixture) put(name string, size int) listed {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ids++
	file := remoteFile{content: make([]byte, size), id: f.ids}
	_, _ = rand.Read(file.content)
	f.files[storage.Parse(name).Path] = file
	return listed{name, storage.Pin{Version: file.info("").Version()}, file.content}
}

func (f *fixture) open(through *View, file listed, offset, expected int) (io.ReadCloser, error) {
	return through.OpenAt(f.Context(), f.store.File(file.path, file.pin), int64(offset), int64(expected))
}

// read checks a range, which it takes in steps.
func (f *fixture) read(through *View, file listed, offset, length, expected, step int) {
	f.Helper()
	stream, err := f.open(through, file, offset, expected)
	if err != nil {
		f.Error(err)
		return
	}
	defer stream.Close() //nolint:errcheck // it was only read
	var got bytes.Buffer
	_, err = io.CopyBuffer(struct{ io.Writer }{&got}, io.LimitReader(stream, int64(length)), make([]byte, step))
	if want := file.content[offset:min(offset+length, len(file.content))]; err != nil || !bytes.Equal(got.Bytes(), want) {
		f.Errorf("got %d bytes from %d that are not the file's %d: %v", got.Len(), offset, len(want), err)
	}
}

// epoch reads all of some files through a new view, and returns how many bytes storage has sent.
func (f *fixture) epoch(from *Cache, dataset string, files ...listed) int {
	f.Helper()
	before, view := f.sent.Load(), from.View(f.store, dataset, AddAll)
	defer view.Close()
	for _, each := range files {
		f.read(view, each, 0, len(each.content)+1, 0, 100_000)
	}
	view.EndEpoch()
	return int(f.sent.Load() - before)
}

func (f *fixture) expect(what string, got, want int) {
	f.Helper()
	if got != want {
		f.Errorf("%s: got %d, want %d", what, got, want)
	}
}

// expectWarning checks that there has been exactly one.
func (f *fixture) expectWarning(want string) {
	f.Helper()
	if len(f.warnings) != 1 {
		f.Fatalf("got %d warnings, want one with %q", len(f.warnings), want)
	}
	if got := <-f.warnings; !strings.Contains(got, want) {
		f.Errorf("got the warning %q, want %q", got, want)
	}
}

func logNamed(c *Cache, name string) *log {
	in, _ := c.find(digest(c.derive("dataset", name)), digest{}, 0, 0)
	return in
}
