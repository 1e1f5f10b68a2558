package cache

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A Policy says which bytes a view adds to the cache. It reads from the cache under any.
type Policy int

const (
	// AddNothing suits what is read once.
	AddNothing Policy = iota
	// AddIfFaster adds files in buckets, until the disk turns out to be slower than they are.
	AddIfFaster
	// AddAll adds all remote files.
	AddAll
)

// Adds says whether the policy adds a file, or the files of a folder.
func (p Policy) Adds(path string) bool {
	return !storage.IsLocal(path) && (p == AddAll || p == AddIfFaster && !storage.IsOnHadoop(path))
}

// Sources counts the bytes that have been read of remote files, by where they came from.
type Sources struct{ Cache, SameNode, Elsewhere atomic.Int64 }

// A View is one iteration's way to its files. It counts where their bytes come from, with or without a cache. It is
// safe for concurrent use. A nil view reads straight from storage.
type View struct {
	sources Sources
	policy  Policy
	// cache and dataset are nil in a view that only counts.
	cache    *Cache
	dataset  *dataset
	versions *versions

	mu       sync.Mutex
	siblings [maxSiblings]*sibling
	// searched is when siblings were last looked for.
	searched time.Time
	// leasedEpoch is that of the latest lease, and readEpoch that of the latest rows. Both are -1 at first.
	leasedEpoch, readEpoch int
}

// View returns a view of the dataset with this name, which must be closed. The cache may be nil.
func (c *Cache) View(store *storage.Store, name string, policy Policy) *View {
	v := &View{policy: policy, leasedEpoch: -1, readEpoch: -1}
	if c != nil {
		v.dataset = c.openDataset(name)
	}
	if v.dataset != nil {
		v.cache, v.versions = c, newVersions(c, store)
		c.writer.flush()
		v.findSiblings()
	}
	return v
}

// Sources are the view's counts so far.
func (v *View) Sources() *Sources { return &v.sources }

// BeginLease says that the next reads are for another lease, and so which checks of versions have to be made again.
func (v *View) BeginLease(epoch int) {
	if v == nil || v.cache == nil {
		return
	}
	v.mu.Lock()
	isNewEpoch := v.leasedEpoch >= 0 && epoch > v.leasedEpoch
	v.leasedEpoch = max(v.leasedEpoch, epoch)
	v.mu.Unlock()
	if isNewEpoch {
		v.EndEpoch()
	}
	v.versions.beginLease()
	v.findSiblings()
}

// NoteRows says that rows of an epoch have been read. Leases are taken early, so the checks that were made since the
// epoch's first lease may have been for the last rows of the epoch before.
func (v *View) NoteRows(epoch int) {
	if v == nil || v.cache == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.readEpoch >= 0 && epoch > v.readEpoch {
		v.versions.forget()
	}
	v.readEpoch = max(v.readEpoch, epoch)
}

// EndEpoch says that an epoch has been read to its end. BeginLease tells that of all but the last.
func (v *View) EndEpoch() {
	if v == nil || v.cache == nil {
		return
	}
	v.cache.writer.flush()
	if v.policy == AddAll && v.cache.isAtSize() {
		v.cache.warnOfSize()
	}
	v.cache.endEpoch(v.dataset)
	v.versions.forget()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.searched = time.Time{}
	for slot, each := range v.siblings {
		if each != nil && each.hasHungUp() { // it may only have been slow, or a task that has started again
			v.siblings[slot] = nil
		}
	}
}

// findSiblings links the view to those that have started since it last looked.
func (v *View) findSiblings() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.searched) < searchInterval {
		return
	}
	v.searched = time.Now()
	for slot := range v.siblings {
		if own := v.cache.server; own != nil && slot != own.slot && v.siblings[slot] == nil {
			v.siblings[slot] = v.cache.dial(slot)
		}
	}
}

func (v *View) linkedSiblings() [maxSiblings]*sibling {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.siblings
}

// Close comes after the view's last read.
func (v *View) Close() {
	if v.cache == nil {
		return
	}
	for _, each := range v.linkedSiblings() {
		if each != nil {
			each.close()
		}
	}
	v.versions.forget()
	v.cache.closeDataset(v.dataset)
}

// Adds says whether what is read of a file is added to the cache, as long as that has room.
func (v *View) Adds(path string) bool {
	return v != nil && v.cache != nil && v.policy.Adds(path) && (v.policy == AddAll || !v.cache.isDiskSlow.Load())
}

// OpenAt is [storage.File.OpenAt], through the cache.
func (v *View) OpenAt(ctx context.Context, file *storage.File, offset, expected int64) (io.ReadCloser, error) {
	if v == nil || storage.IsLocal(file.Name()) {
		return file.OpenAt(ctx, offset, expected)
	}
	s := v.newStream(ctx, file)
	s.offset, s.usesCache = offset, s.usesCache && 0 <= offset && offset < s.size() && expected >= 0
	if err := s.open(expected); err != nil {
		return nil, err
	}
	return s, nil
}

func (v *View) newStream(ctx context.Context, file *storage.File) *stream {
	s := &stream{ctx: ctx, view: v, file: file}
	// Without an id, another content could pass for the same version.
	if pin := file.Pin(); v != nil && v.cache != nil && pin.ID != 0 && !storage.IsLocal(file.Name()) {
		s.usesCache, s.digest, s.adds = true, v.cache.digestOf(file.Name(), pin.Version), v.Adds(file.Name())
	}
	return s
}
