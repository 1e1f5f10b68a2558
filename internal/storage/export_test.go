package storage

import "context"

var ErrMountTable = errMountTable

// Prefetched returns the memory and the number of the parts that are held for the reads under a context, and how many
// requests are under way.
func (s *Store) Prefetched(ctx context.Context) (bytes int64, parts, requests int) {
	p := s.prefetcherOf(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.parts {
		parts += len(each)
	}
	return p.held, parts + p.streams, p.requests
}
