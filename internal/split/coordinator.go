package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
)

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
	turn           chan struct{}
	files, largest []Split
}

type iteration struct {
	terms        Terms
	founder      int
	seed         uint64
	joined, left []bool

	// skipped holds each epoch's bad rows, by member.
	skipped map[int][]int

	claimed           int
	queue, epochQueue []Split
	lastClaims        map[int]numberedClaim

	shares [][]Split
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
	listed, err := m.listFiles(ctx, id.Feed, terms.Inputs)
	if err != nil {
		return Plan{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		current = &iteration{
			terms: terms, founder: m.index, skipped: map[int][]int{}, seed: *cmp.Or(terms.Seed, &m.seed),
			joined: make([]bool, len(m.members)), left: slices.Clone(m.departed), lastClaims: map[int]numberedClaim{},
		}
		if files := prepare(listed.files, len(m.members), terms); terms.Tail == Keep {
			current.queue = planQueue(files, len(m.members), terms)
		} else {
			current.shares = planShares(files, len(m.members))
		}
		m.iterations[id] = current
	}
	if !reflect.DeepEqual(terms, current.terms) {
		return Plan{}, fmt.Errorf("%s and %s share a feed but differ in its paths, tail, shuffling, seed, epochs or the way its files are read; "+
			"make them alike, or give each its own name= or shard=False", m.members[current.founder], m.members[m.index])
	}
	current.joined[m.index] = true
	members := len(m.members)
	plan := Plan{
		Member: m.index, Seed: current.seed, Largest: listed.largest, Rationed: terms.isRationed(members),
		Due: (len(current.queue) + members - 1) / members, DueBytes: Bytes(listed.files) / float64(members),
	}
	if terms.Tail != Keep {
		plan.Share, plan.Due = current.shares[m.index], len(current.shares[m.index])
	}
	return plan, nil
}

func (c *Coordinator) listFiles(ctx context.Context, feed string, inputs [][]string) (*listing, error) {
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
	if known.files == nil {
		files, err := c.list(ctx, inputs)
		if err != nil {
			return nil, err
		}
		const spareFiles = 8
		bySize := slices.SortedStableFunc(slices.Values(files), func(a, b Split) int { return cmp.Compare(b.Size, a.Size) })
		known.files, known.largest = files, slices.Clone(bySize[:min(len(files), spareFiles)])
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
	queue := it.queue
	epochsDone, position := it.claimed/len(queue), it.claimed%len(queue)
	if it.terms.Epochs > 0 && epochsDone == it.terms.Epochs {
		return Claim{Exhausted: true}
	}
	epoch := it.terms.FirstEpoch + epochsDone
	if position == 0 {
		if it.epochQueue = queue; it.terms.Window > 0 {
			it.epochQueue = Shuffled(queue, it.seed, epoch)
		}
	}
	it.claimed++
	return Claim{Split: it.epochQueue[position], Epoch: epoch}
}

func (m member) Skip(_ context.Context, id ID, skipped Skipped) (total int, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.iterations[id]
	if current == nil {
		return 0, errNotJoined
	}
	if current.skipped[skipped.Epoch] == nil {
		const remembered = 1024 // no member lags so many epochs behind, and an endless feed must forget
		maps.DeleteFunc(current.skipped, func(epoch int, _ []int) bool { return epoch < skipped.Epoch-remembered })
		current.skipped[skipped.Epoch] = make([]int, len(m.members))
	}
	current.skipped[skipped.Epoch][m.index] = skipped.Rows
	for _, rows := range current.skipped[skipped.Epoch] {
		total += rows
	}
	return total, nil
}

func (m member) Leave(_ context.Context, id ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leave(id, m.index)
	return nil
}
