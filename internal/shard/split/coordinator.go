package split

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/shard/internal/bitset"
)

// Coordinator shares feeds among a fixed set of members. It is safe for concurrent use.
type Coordinator struct {
	members        []string
	seed           uint64
	list           Lister
	warn           func(string)
	stop           *Stop
	durableChanges atomic.Int64

	mu         sync.Mutex
	listings   []*feedFiles
	iterations map[ID]*iteration
	departed   bitset.Set
	// restarts is nil unless members may restart.
	restarts *restarts
}

// NewCoordinator returns a coordinator for the named members. Feeds without a seed derive theirs from seed.
func NewCoordinator(members []string, seed uint64, list Lister, warn func(message string)) *Coordinator {
	return &Coordinator{
		members: members, seed: seed, list: list, warn: warn, stop: newStop(), iterations: map[ID]*iteration{},
	}
}

// feedFiles is a feed's listing, which is the same for all its iterations.
type feedFiles struct {
	feed string
	// listingLock is held while the files are listed. Listing must neither block other feeds nor be done twice.
	listingLock chan struct{}
	listing     *Listing
}

// An iteration is one loop of the members' scripts over a feed, for one or more epochs. A snapshot keeps its exported
// fields, and those of the structs that it embeds.
type iteration struct {
	Config       FeedConfig
	FirstMember  int
	Joined, Left bitset.Set
	IsStoppable  bool
	// Causes are the failures with which members have left.
	Causes map[int]string
	// Skipped holds each epoch's bad rows.
	Skipped map[int]*badRows
	leases
	lockStep

	layout *layout
	seed   uint64
}

type badRows struct {
	ByMember map[int]int
	Total    int
}

// Member returns the view of the member at this index.
func (c *Coordinator) Member(index int) Source { return member{c, index} }

// Stop returns the job's stop request, which [Coordinator.Drain] makes.
func (c *Coordinator) Stop() *Stop { return c.stop }

// Drain requests a stop, which ends the iterations that [Stop] describes. In lock-step, every member still gets the
// steps that any member has been granted.
func (c *Coordinator) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop.request()
	for _, current := range c.iterations {
		current.wake()
	}
}

func (c *Coordinator) isDraining(it *iteration) bool { return it.IsStoppable && c.stop.IsRequested() }

// Depart says that a member will make no more calls, so that nobody waits for it.
func (c *Coordinator) Depart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.departed.Put(index, true)
	for id, current := range c.iterations {
		delete(current.Unfinished, index)
		c.leave(id, index)
	}
}

func (c *Coordinator) leave(id ID, index int) {
	current := c.iterations[id]
	if current == nil {
		return
	}
	current.Left.Put(index, true)
	current.wake()
	if current.Left.Len() == len(c.members) && !current.awaitsRestart() {
		delete(c.iterations, id)
		if current.isResumable() {
			c.restarts.noteFinished(id)
		}
	}
}

type member struct {
	*Coordinator
	index int
}

var errNotJoined = errors.New("the application master does not know this iteration of the feed")

func (m member) Join(ctx context.Context, id ID, config FeedConfig) (Plan, error) {
	listing, err := m.listFiles(ctx, id.Feed, config.Inputs)
	if err != nil {
		return Plan{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	current, isBack, err := m.join(id, config, listing)
	if err != nil {
		return Plan{}, err
	}
	if m.restarts != nil {
		// A member's log entries die with it, and after a restart it must come back to this iteration. So the join
		// has to be in a snapshot.
		m.durableChanges.Add(1)
	}
	if isBack && current.isExhausted() {
		m.warn(m.members[m.index] + " has started again, and no rows remain of the pass over the feed that it was in")
	}
	members, laid := len(m.members), current.layout
	plan := Plan{
		Member:         m.index,
		Seed:           current.seed,
		ExpectedSplits: (laid.leases*max(laid.sample(), 1) + members - 1) / members,
		ExpectedBytes:  laid.listing.bytes / float64(members),
		Sample:         laid.sample(),
		LimitsPrefetch: laid.limitsPrefetch,
		Resumable:      current.isResumable(),
		Chunkable:      laid.chunkable,
	}
	if laid.isInStep {
		plan.Share = laid.shares[m.index]
		plan.ExpectedSplits = laid.shares[m.index].Len()
	}
	return plan, nil
}

func (m member) join(id ID, config FeedConfig, listing *Listing) (_ *iteration, isBack bool, err error) {
	if m.restarts != nil {
		config, err = m.resume(id, config)
		if err != nil {
			return nil, false, err
		}
		id = m.translate(id)
		m.recordJoin(id, config)
	}
	current := m.iterations[id]
	if current == nil {
		current = &iteration{
			Config: config, FirstMember: m.index, Left: m.departed.Clone(),
			IsStoppable: m.stop.Begin(id.Name(), config.Epochs == 0),
			Causes:      map[int]string{}, Skipped: map[int]*badRows{}, leases: leases{Last: map[int]leaseID{}},
		}
		m.install(id, current, listing)
		if config.Tail == Keep && m.restarts != nil {
			m.prepareForRestarts(id, current)
		}
	}
	config.Chunkable = current.Config.Chunkable
	if !reflect.DeepEqual(config, current.Config) {
		return nil, false, fmt.Errorf("%s and %s share a feed but differ in its paths, tail, shuffling, seed, "+
			"epochs or the way its files are read; "+
			"make them alike, or give each its own name= or shard=False", m.members[current.FirstMember],
			m.members[m.index])
	}
	isBack = current.Joined.Has(m.index) && m.restarts != nil && m.restarts.Cursors[m.index][id.Name()].Restarted
	current.Joined.Put(m.index, true)
	current.Left.Put(m.index, false)
	return current, isBack, nil
}

func (c *Coordinator) install(id ID, it *iteration, listing *Listing) {
	it.layout = listing.layOut(len(c.members), it.Config)
	it.seed = c.seedOf(id, it.Config)
	c.iterations[id] = it
}

// seedOf gives each feed without a seed its own, so that one which is made anew for each epoch has a new order.
func (c *Coordinator) seedOf(id ID, config FeedConfig) uint64 {
	if config.Seed != nil {
		return *config.Seed
	}
	name := fnv.New64a()
	_, _ = name.Write([]byte(id.Feed)) // a hash never fails
	return c.seed ^ name.Sum64()
}

// These bound the memory of a program that keeps making new feeds. The least recently used listing is dropped, and
// made again if its feed comes back. The last minListings stay whatever their size.
const maxListings, maxListingBytes, minListings = 64, 96 << 20, 3

func (c *Coordinator) listFiles(ctx context.Context, feed string, inputs [][]string) (*Listing, error) {
	c.mu.Lock()
	known := &feedFiles{feed: feed, listingLock: make(chan struct{}, 1)}
	if at := slices.IndexFunc(c.listings, func(l *feedFiles) bool { return l.feed == feed }); at >= 0 {
		known = c.listings[at]
		c.listings = slices.Delete(c.listings, at, at+1)
	} else {
		c.forgetListings()
	}
	c.listings = append(c.listings, known)
	c.mu.Unlock()

	select {
	case known.listingLock <- struct{}{}:
		defer func() { <-known.listingLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known.listing == nil {
		listing, err := c.list(ctx, inputs)
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		known.listing = listing
		c.durableChanges.Add(1)
	}
	return known.listing, nil
}

// forgetListings drops old listings, to make room for one more.
func (c *Coordinator) forgetListings() {
	kept, bytes := 0, 0
	for _, each := range slices.Backward(c.listings) {
		if each.listing != nil {
			bytes += each.listing.footprint()
		}
		if kept+1 == maxListings || kept+1 >= minListings && bytes > maxListingBytes {
			break
		}
		kept++
	}
	c.listings = slices.Delete(c.listings, 0, len(c.listings)-kept)
}

func (m member) List(ctx context.Context, id ID, inputs [][]string) (Overview, error) {
	listing, err := m.listFiles(ctx, id.Feed, inputs)
	if err != nil {
		return Overview{}, err
	}
	return listing.overview(), nil
}

func (m member) Skip(_ context.Context, id ID, skipped Skipped) (total int, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[m.translate(id)]
	if current == nil {
		return 0, errNotJoined
	}
	bad := current.Skipped[skipped.Epoch]
	if bad == nil {
		// No member lags so many epochs behind, and an endless feed must not keep them all.
		const remembered = 1024
		maps.DeleteFunc(current.Skipped, func(epoch int, _ *badRows) bool { return epoch < skipped.Epoch-remembered })
		bad = &badRows{ByMember: map[int]int{}}
		current.Skipped[skipped.Epoch] = bad
	}
	bad.Total += skipped.Rows - bad.ByMember[m.index]
	bad.ByMember[m.index] = skipped.Rows
	return bad.Total, nil
}

func (m member) Leave(_ context.Context, id ID, cause string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	id = m.translate(id)
	if current := m.iterations[id]; current != nil && cause != "" {
		current.Causes[m.index] = cause
	}
	m.leave(id, m.index)
	return nil
}
