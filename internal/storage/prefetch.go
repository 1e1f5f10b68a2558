package storage

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
)

// A bucket makes every request wait, and limits the rate of every connection. So its objects are fetched in parts, side
// by side, before they are read. A part is wanted for one of two reasons:
//
//	File.Prefetch ─► queue ─┐
//	                        ├─► a request for each part ─► memory ─► the readers of the file
//	a reader that goes on ──┘
//
// Parts only save time. A reader that finds none, or one that has failed, makes a request of its own. So no reader
// ever waits for memory, and none is told of a fault that it has not met itself.
const (
	// partBytes takes about as long to arrive as its request has to wait.
	partBytes = 1 << 20
	// PrefetchBytes bounds the parts of one prefetcher.
	PrefetchBytes = 32 << 20
	// queueBytes leaves some of that to the readers, whose next parts are more urgent than those of the queue.
	queueBytes = PrefetchBytes - 6*partBytes
	// queueRequests is how many requests the queue has under way.
	queueRequests = 64
	// leastPartCost covers what a part takes beside its bytes.
	leastPartCost = 4 << 10
)

// A prefetcher holds the parts that have been fetched for some readers. It is safe for concurrent use. A store has one
// for all readers whose context has none.
type prefetcher struct {
	// maxFiles, if it is not 0, is how many files may have requests of the queue under way.
	maxFiles int
	fetches  sync.WaitGroup

	mu sync.Mutex
	// parts has those that have not been dropped, by their files' names. queue may also have some that have left it.
	parts map[string][]*part
	queue []*part
	held  int64
	// requests counts those that are under way, and requestsOf does so for each file.
	requests   int
	requestsOf map[string]int
	// streams counts the readers that have come far enough to claim a share of the memory.
	streams int
}

type prefetcherKey struct{}

// WithPrefetcher gives the reads under a context PrefetchBytes of their own. What is prefetched there serves any File
// of the same name that accepts its version. If maxFiles is not 0, no more files are prefetched at a time.
//
// Stop cancels the context, and waits until the requests have ended.
func WithPrefetcher(ctx context.Context, maxFiles int) (_ context.Context, stop func()) {
	own := &prefetcher{maxFiles: maxFiles}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, prefetcherKey{}, own))
	return ctx, func() {
		own.mu.Lock() // no request starts after this
		cancel()
		own.mu.Unlock()
		own.fetches.Wait()
	}
}

func (s *Store) prefetcherOf(ctx context.Context) *prefetcher {
	if own, hasOwn := ctx.Value(prefetcherKey{}).(*prefetcher); hasOwn {
		return own
	}
	return &s.prefetcher
}

// ReadsInParts says that a path is on storage whose files are fetched in parts. It does no I/O.
func (s *Store) ReadsInParts(name string) bool {
	if IsLocal(name) {
		return false
	}
	driver := s.driverOf(Parse(s.Target(name)))
	return driver != nil && driver.ReadsInParts
}

// An Extent is the bytes of a file from one offset on and before another.
type Extent struct {
	From, To int64
	// IsKept says that they may be read more than once. Other bytes are let go of once they have been read.
	IsKept bool
}

// Prefetch says that some extents will be read, in this order and after those of earlier calls. They are fetched as
// memory allows, until ctx ends or release is called, which it must be.
//
// It does nothing unless the file is read in parts.
func (f *File) Prefetch(ctx context.Context, extents ...Extent) (release func()) {
	if !f.store.ReadsInParts(f.name) {
		return func() {}
	}
	p := f.store.prefetcherOf(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	var added []*part
	for _, each := range extents {
		// Equal parts leave no short one at the end, which would cost a request of its own.
		length := each.To - each.From
		count := (length + partBytes - 1) / partBytes
		for i := range count {
			next := &part{
				ctx: ctx, file: f, isKept: each.IsKept,
				from: each.From + length*i/count, to: each.From + length*(i+1)/count,
			}
			if next.isKept || !p.keeps(next) {
				p.add(next)
				added = append(added, next)
			}
		}
	}
	p.queue = append(p.queue, added...)
	p.startQueued()
	return func() { p.release(added) }
}

// A part is bytes that one request fetches. The prefetcher's lock guards it, but what is fetched may be read without
// the lock once done is closed.
type part struct {
	ctx      context.Context
	file     *File
	from, to int64
	// owner is the only reader that may use the part. It is nil if the part is of [File.Prefetch].
	owner  *readAhead
	isKept bool

	// done is nil until the part is started.
	done    chan struct{}
	cancel  context.CancelFunc
	data    []byte
	version Version
	err     error

	// users counts its request and its readers. The memory is freed once it isDropped and has none.
	users     int
	taken     int64
	isDropped bool
}

func (t *part) isStarted() bool { return t.done != nil }

// isPooled says that the part is worth a buffer of the full size.
func (t *part) isPooled() bool { return t.to-t.from > partBytes*3/4 }

func (t *part) cost() int64 {
	if t.isPooled() {
		return partBytes
	}
	return max(t.to-t.from, leastPartCost)
}

var partBuffers = sync.Pool{New: func() any { return new([partBytes]byte) }}

// keeps says that kept parts have a part's first and last bytes, and so probably all.
func (p *prefetcher) keeps(wanted *part) bool {
	keeps := func(offset int64) bool {
		return slices.ContainsFunc(p.parts[wanted.file.name], func(each *part) bool {
			return each.isKept && each.from <= offset && offset < each.to
		})
	}
	return keeps(wanted.from) && keeps(wanted.to-1)
}

func (p *prefetcher) add(next *part) {
	if p.parts == nil {
		p.parts, p.requestsOf = map[string][]*part{}, map[string]int{}
	}
	p.parts[next.file.name] = append(p.parts[next.file.name], next)
}

// startQueued starts the queue's first parts, for as long as they fit.
func (p *prefetcher) startQueued() {
	for len(p.queue) > 0 {
		if next := p.queue[0]; !next.isStarted() && !next.isDropped {
			isFileTooMany := p.maxFiles > 0 && len(p.requestsOf) >= p.maxFiles && p.requestsOf[next.file.name] == 0
			if isFileTooMany || p.requests >= queueRequests || p.held+next.cost() > queueBytes {
				return
			}
			p.start(next)
		}
		p.queue[0], p.queue = nil, p.queue[1:]
	}
}

// start makes a part's request, unless its context has ended. It says whether it has.
func (p *prefetcher) start(next *part) (hasStarted bool) {
	if next.ctx.Err() != nil {
		p.drop(next)
		return false
	}
	ctx, cancel := context.WithCancel(next.ctx)
	next.done, next.cancel, next.users = make(chan struct{}), cancel, 1
	name := next.file.name
	p.held += next.cost()
	p.requests++
	p.requestsOf[name]++
	p.fetches.Go(func() {
		next.err = next.fetch(ctx)
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests--
		p.requestsOf[name]--
		if p.requestsOf[name] == 0 {
			delete(p.requestsOf, name)
		}
		if next.err != nil {
			p.drop(next)
		}
		close(next.done)
		p.leave(next)
		p.startQueued()
	})
	return true
}

// fetch resumes after faults, as any read does.
func (t *part) fetch(ctx context.Context) error {
	length := t.to - t.from
	if t.isPooled() {
		t.data = partBuffers.Get().(*[partBytes]byte)[:length]
	} else {
		t.data = make([]byte, length)
	}
	stream := t.file.newReader(ctx, t.from, length)
	if err := stream.open(); err != nil {
		return err
	}
	t.version = stream.version
	_, err := io.ReadFull(stream, t.data)
	return errors.Join(err, stream.Close())
}

// release drops parts, and lets others have their memory.
func (p *prefetcher) release(parts []*part) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range parts {
		p.drop(each)
	}
	p.startQueued()
}

// drop hides a part from further readers.
func (p *prefetcher) drop(unwanted *part) {
	if unwanted.isDropped {
		return
	}
	name := unwanted.file.name
	p.parts[name] = slices.DeleteFunc(p.parts[name], func(each *part) bool { return each == unwanted })
	if len(p.parts[name]) == 0 {
		delete(p.parts, name)
	}
	unwanted.isDropped = true
	if unwanted.isStarted() {
		unwanted.cancel()
		p.freeIfUnused(unwanted)
	}
}

func (p *prefetcher) leave(used *part) {
	used.users--
	p.freeIfUnused(used)
}

func (p *prefetcher) freeIfUnused(t *part) {
	if t.users > 0 || !t.isDropped {
		return
	}
	if t.isPooled() {
		partBuffers.Put((*[partBytes]byte)(t.data[:partBytes]))
	}
	t.data = nil
	p.held -= t.cost()
}
