package feed

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/cache"
)

// CacheConfig says where the bytes of remote files are kept for later epochs.
type CacheConfig struct {
	// Bytes is the most disk space that all feeds together take. With 0 nothing is kept.
	Bytes int64
	// Folder is a temporary one by default. DiskLimit is how full its disk may get, or 0.
	Folder    string
	DiskLimit float64
	// Secret lets the services that have it read each other's caches, if they are on one node.
	Secret []byte
	// Setting names what sets Bytes.
	Setting string
}

// A lazyCache is opened by the first feed that adds to it.
type lazyCache struct {
	mu     sync.Mutex
	opened *cache.Cache
}

func (l *lazyCache) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opened != nil {
		l.opened.Close()
	}
}

// cacheFor returns nil if the feed has no use for the cache.
func (s *Service) cacheFor(request *spec, policy cache.Policy) *cache.Cache {
	config := s.config.Cache
	if config.Bytes == 0 || request.isStream() || request.Cache != nil && !*request.Cache {
		return nil
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	if s.cache.opened == nil && slices.ContainsFunc(slices.Concat(request.Inputs...), policy.Adds) {
		if config.Secret == nil && request.RankHost.Key != "" { // outside a job, each rank has a service of its own
			config.Secret = []byte(request.RankHost.Key)
		}
		s.cache.opened = cache.New(cache.Config{
			Folder: cmp.Or(config.Folder, temporaryDisk()), Bytes: config.Bytes, Secret: config.Secret,
			DiskLimit: config.DiskLimit, SizeSetting: config.Setting, Warn: s.config.Host.Warn,
		})
	}
	return s.cache.opened
}

// temporaryDisk passes over /tmp where that is in memory.
func temporaryDisk() string {
	if os.Getenv("TMPDIR") == "" && cache.IsInMemory(os.TempDir()) {
		return "/var/tmp"
	}
	return os.TempDir()
}

// cachePolicy keeps a feed that may be read only once from paying for the cache, unless the script has asked for it.
func (f *feedState) cachePolicy(request *spec) cache.Policy {
	f.mu.Lock()
	defer f.mu.Unlock()
	isRepeated := request.Epochs != 1 || f.iterations > 0 && f.placeFor(request).epoch > request.StartEpoch
	switch {
	case request.Cache != nil && *request.Cache:
		return cache.AddAll
	case f.results == nil && isRepeated:
		return cache.AddIfFaster
	}
	return cache.AddNothing
}

// openView returns an iteration's way to its files, and the function that closes it. The view is nil for local files.
func (s *Service) openView(request *spec, state *feedState) (_ *cache.View, closeView func()) {
	paths := slices.Sorted(slices.Values(slices.Concat(request.Inputs...)))
	if !slices.ContainsFunc(paths, func(path string) bool { return !storage.IsLocal(path) }) {
		return nil, func() {}
	}
	policy := state.cachePolicy(request)
	view := s.cacheFor(request, policy).View(s.store, digest(paths), policy)
	state.mu.Lock()
	defer state.mu.Unlock()
	state.views[view] = true
	return view, func() {
		view.Close()
		state.mu.Lock()
		defer state.mu.Unlock()
		state.totals.Sources = state.totals.Plus(sourcesOf(view))
		delete(state.views, view)
	}
}

func sourcesOf(view *cache.View) account.Sources {
	if view == nil {
		return account.Sources{}
	}
	read := view.Sources()
	return account.Sources{Cache: read.Cache.Load(), SameNode: read.SameNode.Load(), Elsewhere: read.Elsewhere.Load()}
}
