package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A Lister expands paths into whole files.
type Lister func(ctx context.Context, paths []string) ([]Split, error)

// ListFrom returns the lister of a store.
func ListFrom(store *storage.Store) Lister {
	return func(ctx context.Context, paths []string) ([]Split, error) {
		found, err := store.Find(ctx, paths)
		files := make([]Split, len(found))
		for i, file := range found {
			files[i] = Whole(file.Path, file.Size)
		}
		return files, err
	}
}

// Coordinator shares feeds among a fixed set of members. It is safe for concurrent use.
type Coordinator struct {
	members []string
	seed    uint64
	list    Lister
	warn    func(string)

	mu         sync.Mutex
	listings   map[string]*listing
	iterations map[ID]*iteration
	departed   []bool
}

// NewCoordinator returns a coordinator for the named members. Feeds without a seed get seed.
func NewCoordinator(members []string, seed uint64, list Lister, warn func(message string)) *Coordinator {
	return &Coordinator{
		members: members, seed: seed, list: list, warn: warn,
		listings: map[string]*listing{}, iterations: map[ID]*iteration{}, departed: make([]bool, len(members)),
	}
}

// A listing is a feed's files, fixed for all its iterations.
type listing struct {
	// turn is held while listing, which must neither block other feeds nor be done twice.
	turn   chan struct{}
	queue  []Split
	shares [][]Split
	spare  []Split
}

type iteration struct {
	terms        Terms
	founder      int
	listing      *listing
	seed         uint64
	joined, left []bool

	claimed    int
	epochQueue []Split
	lastClaims map[int]numberedClaim

	lockStep
}

type numberedClaim struct {
	n int
	Claim
}

// Member returns the view of the member at this index.
func (c *Coordinator) Member(index int) Source { return member{c, index} }

// Depart says that a member will make no more calls, so that nobody waits for it.
func (c *Coordinator) Depart(index int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.departed[index] = true
	for id := range c.iterations {
		c.leave(id, index)
	}
}

func (c *Coordinator) leave(id ID, index int) {
	if current := c.iterations[id]; current != nil {
		current.left[index] = true
		current.wake()
		if !slices.Contains(current.left, false) {
			delete(c.iterations, id)
		}
	}
}

type member struct {
	*Coordinator
	index int
}

var errNotJoined = errors.New("the application master does not know this iteration of the feed")

func (m member) Join(ctx context.Context, id ID, terms Terms) (Plan, error) {
	files, err := m.listFiles(ctx, id.Feed, terms.Paths)
	if err != nil {
		return Plan{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		current = &iteration{
			terms: terms, founder: m.index, listing: files, seed: *cmp.Or(terms.Seed, &m.seed),
			joined: make([]bool, len(m.members)), left: slices.Clone(m.departed), lastClaims: map[int]numberedClaim{},
		}
		m.iterations[id] = current
	}
	if !reflect.DeepEqual(terms, current.terms) {
		return Plan{}, fmt.Errorf("%s and %s share a feed but differ in its paths, tail, shuffle, seed or epochs; "+
			"make them alike, or give each its own name= or shard=False", m.members[current.founder], m.members[m.index])
	}
	current.joined[m.index] = true
	plan := Plan{Member: m.index, Seed: current.seed, Due: (len(files.queue) + len(m.members) - 1) / len(m.members)}
	if terms.Tail != Keep {
		plan.Share, plan.Spare, plan.Due = files.shares[m.index], files.spare, len(files.shares[m.index])
	}
	return plan, nil
}

func (c *Coordinator) listFiles(ctx context.Context, feed string, paths []string) (*listing, error) {
	c.mu.Lock()
	if c.listings[feed] == nil {
		c.listings[feed] = &listing{turn: make(chan struct{}, 1)}
	}
	known := c.listings[feed]
	c.mu.Unlock()

	select {
	case known.turn <- struct{}{}:
		defer func() { <-known.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known.queue == nil {
		files, err := c.list(ctx, paths)
		if err != nil {
			return nil, err
		}
		known.queue, known.shares = planQueue(files, len(c.members)), planShares(files, len(c.members))
		const spareFiles = 8
		slices.SortStableFunc(files, func(a, b Split) int { return cmp.Compare(b.Size, a.Size) })
		known.spare = slices.Clone(files[:min(len(files), spareFiles)])
	}
	return known, nil
}

func (m member) Claim(_ context.Context, id ID, n int) (Claim, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		return Claim{}, errNotJoined
	}
	last, hasClaimed := current.lastClaims[m.index]
	if !hasClaimed || last.n < n {
		last = numberedClaim{n, current.nextClaim()}
		current.lastClaims[m.index] = last
	}
	return last.Claim, nil
}

func (it *iteration) nextClaim() Claim {
	queue := it.listing.queue
	epochsDone, position := it.claimed/len(queue), it.claimed%len(queue)
	if it.terms.Epochs > 0 && epochsDone == it.terms.Epochs {
		return Claim{Exhausted: true}
	}
	epoch := it.terms.FirstEpoch + epochsDone
	if position == 0 {
		if it.epochQueue = queue; it.terms.Shuffle {
			it.epochQueue = Shuffled(queue, it.seed, epoch)
		}
	}
	it.claimed++
	return Claim{Split: it.epochQueue[position], Epoch: epoch}
}

func (m member) Leave(_ context.Context, id ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leave(id, m.index)
	return nil
}
