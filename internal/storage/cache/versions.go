package cache

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// maxChecks bounds the memory of a view's checks. A file whose check is forgotten is checked again.
	maxChecks = 1 << 16
	// Asking about a small file takes as long as reading it. So once manyFiles of one folder have been asked about, the
	// folder is listed, up to maxListed files in an epoch.
	smallFileBytes, manyFiles, maxListed = 1 << 20, 128, 1 << 18
	// maxChecksAhead is how many files are asked about at once before they are read.
	maxChecksAhead = 64
)

// versions makes sure that storage still has the version of a file before its cached bytes are used. A large file in a
// bucket is checked once for each lease, which is about as often as it would be requested without a cache. Any other is
// checked once in each epoch, which spares the NameNode.
type versions struct {
	cache *Cache
	store *storage.Store
	// ahead has an element for each check that is being made ahead.
	ahead chan struct{}

	mu     sync.Mutex
	lease  int
	checks map[digest]*check
	// asked counts the checks of each folder's small files, and listed has the small files that listings have found.
	asked  map[string]int
	listed map[digest]struct{}
	// listing is cancelled at the end of the epoch.
	listing     context.Context
	stopListing context.CancelFunc
}

type check struct {
	lease int
	// isCurrent is set before done is closed.
	done      chan struct{}
	isCurrent bool
}

func newVersions(of *Cache, store *storage.Store) *versions {
	return &versions{cache: of, store: store, ahead: make(chan struct{}, maxChecksAhead)}
}

func (v *versions) beginLease() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lease++
}

// forget ends an epoch.
func (v *versions) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stopListing != nil {
		v.stopListing()
	}
	v.checks, v.asked, v.listed, v.listing, v.stopListing = nil, nil, nil, nil, nil
}

// put is called under the lock.
func (v *versions) put(file digest) *check {
	if v.checks == nil || len(v.checks) == maxChecks {
		v.checks = map[digest]*check{}
	}
	v.checks[file] = &check{lease: v.lease, done: make(chan struct{})}
	return v.checks[file]
}

// valid returns the check that still counts for a file, or nil. It is called under the lock.
func (v *versions) valid(of *storage.File, file digest) *check {
	made := v.checks[file]
	if made != nil && made.lease != v.lease && of.Pin().Size > smallFileBytes && !storage.IsOnHadoop(of.Name()) {
		return nil
	}
	return made
}

// noteOpened takes a read from a bucket for a check. One from HDFS may have asked only DataNodes.
func (v *versions) noteOpened(of *storage.File, file digest) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.valid(of, file) == nil && !storage.IsOnHadoop(of.Name()) {
		made := v.put(file)
		made.isCurrent = true
		close(made.done)
	}
}

// isCurrent is false on any doubt. The file is then read from storage, which knows how to retry and what to report.
func (v *versions) isCurrent(ctx context.Context, of *storage.File, file digest) bool {
	path, pin := of.Name(), of.Pin()
	v.mu.Lock()
	_, isListed := v.listed[file]
	made := v.valid(of, file)
	isOwn := made == nil && !isListed
	if isOwn {
		made = v.put(file)
		v.countAsked(path, pin.Size)
	}
	v.mu.Unlock()
	if made == nil {
		return true
	}
	if isOwn {
		found, err := v.store.Stat(ctx, path)
		made.isCurrent = err == nil && found.Fingerprint.ID == pin.ID && pin.Accepts(found.Version())
		if ctx.Err() != nil { // the file's next reader must ask again
			v.mu.Lock()
			delete(v.checks, file)
			v.mu.Unlock()
		}
		close(made.done)
	}
	select {
	case <-made.done:
		return made.isCurrent
	case <-ctx.Done():
		return false
	}
}

// checkAhead does not wait.
func (v *versions) checkAhead(ctx context.Context, of *storage.File, file digest) {
	go func() {
		select {
		case v.ahead <- struct{}{}:
			v.isCurrent(ctx, of, file)
			<-v.ahead
		case <-ctx.Done():
		}
	}()
}

// countAsked is called under the lock.
func (v *versions) countAsked(path string, size int64) {
	if size > smallFileBytes || len(v.asked) == maxChecks {
		return
	}
	if v.asked == nil {
		v.asked, v.listed = map[string]int{}, map[digest]struct{}{}
		v.listing, v.stopListing = context.WithCancel(context.Background())
	}
	folder := path[:strings.LastIndexByte(path, '/')+1]
	v.asked[folder]++
	if v.asked[folder] == manyFiles {
		go v.list(v.listing, folder, v.listed)
	}
}

var errListedEnough = errors.New("no more files can be remembered")

// list runs beside the reads, which go on asking about their own files until it has found them.
func (v *versions) list(ctx context.Context, folder string, into map[digest]struct{}) {
	_ = v.store.Scan(ctx, folder, func(entry storage.Info) error { // what it misses is asked about
		if entry.Size > smallFileBytes {
			return nil
		}
		file := v.cache.digestOf(entry.Path, entry.Version())
		v.mu.Lock()
		defer v.mu.Unlock()
		if len(into) >= maxListed {
			return errListedEnough
		}
		into[file] = struct{}{}
		return nil
	})
}
