package shard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// These bound the memory of a program that keeps making new feeds. The least recently used listing is dropped, and
// made again if its feed comes back. The last minListings stay whatever their size, as do those that are being read.
const maxListings, maxListingBytes, minListings = 64, 96 << 20, 3

// keptPlans covers the members that are still in one epoch while others have begun the next.
const keptPlans = 2

// listed is one Feed's listing, which is the same for all its iterations.
type listed struct {
	feed   string
	origin int
	// listing is a lock, which is held while the files are listed. That must neither block other feeds nor be done
	// twice. files is set under the coordinator's lock too.
	listing chan struct{}
	files   *unit.Listing
	// objects has the Feed that each member has asked with, and is guarded by the coordinator's lock.
	objects map[int]string

	mu    sync.Mutex
	plans []cachedPlan
}

type cachedPlan struct {
	planKey
	*plan.Plan
}

type planKey struct {
	layout plan.Layout
	seed   uint64
	epoch  int
}

func newListed(feed string, origin int, files *unit.Listing) *listed {
	return &listed{feed: feed, origin: origin, listing: make(chan struct{}, 1), files: files, objects: map[int]string{}}
}

func (l *listed) planOf(layout plan.Layout, seed uint64, epoch int) *plan.Plan {
	key := planKey{layout, seed, epoch}
	if layout.Window == 0 {
		key = planKey{layout: layout}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.IndexFunc(l.plans, func(each cachedPlan) bool { return each.planKey == key }); at >= 0 {
		return l.plans[at].Plan
	}
	if len(l.plans) == keptPlans {
		l.plans = slices.Delete(l.plans, 0, 1)
	}
	made := plan.New(l.files, layout, seed, epoch)
	l.plans = append(l.plans, cachedPlan{key, made})
	return made
}

// findListing returns a Feed's entry, which may have no files yet. The caller holds the lock.
func (c *Coordinator) findListing(feed string, origin int) (known *listed) {
	at := slices.IndexFunc(c.listings, func(l *listed) bool { return l.feed == feed && l.origin == origin })
	if at >= 0 {
		known = c.listings[at]
		c.listings = slices.Delete(c.listings, at, at+1)
	} else {
		known = newListed(feed, origin, nil)
		c.forgetListings()
	}
	c.listings = append(c.listings, known)
	return known
}

// renewListing drops a listing that an earlier Feed has left without reading it, as after a peek or an error. The new
// Feed has the same origin, and would miss the files that have changed since.
func (c *Coordinator) renewListing(member int, feed string, asked core.List) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.findListing(feed, asked.Origin)
	if before := known.objects[member]; before != asked.Object {
		if hadPeeks, isInUse := c.state.ForgetPeeks(feed, asked.Origin); !isInUse && (hadPeeks || before != "") {
			c.listings = c.listings[:len(c.listings)-1]
		}
	}
	c.findListing(feed, asked.Origin).objects[member] = asked.Object
}

// listingOf lists a Feed's files, unless that has been done.
func (c *Coordinator) listingOf(
	ctx context.Context, feed string, origin int, inputs [][]string, wanted filter.Filter,
) (*listed, error) {
	c.mu.Lock()
	known := c.findListing(feed, origin)
	c.mu.Unlock()

	select {
	case known.listing <- struct{}{}:
		defer func() { <-known.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known.files == nil {
		files, err := unit.List(ctx, c.config.Store, inputs, wanted)
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		known.files = files
	}
	return known, nil
}

// forgetListings drops old listings, to make room for one more.
func (c *Coordinator) forgetListings() {
	kept, bytes := 0, 0
	for at, each := range slices.Backward(slices.Clone(c.listings)) {
		if each.files != nil {
			bytes += each.files.Footprint()
		}
		kept++
		isSpare := kept >= maxListings || kept >= minListings && bytes > maxListingBytes
		if isSpare && !c.state.NeedsListing(each.feed, each.origin) {
			c.listings = slices.Delete(c.listings, at, at+1)
		}
	}
}

func (c *Coordinator) list(
	ctx context.Context, member int, feed string, asked core.List,
) (response core.Response, _ error) {
	c.renewListing(member, feed, asked)
	known, err := c.listingOf(ctx, feed, asked.Origin, asked.Inputs, asked.Filters)
	if list.IsRefusal(err) {
		return core.Response{Refusal: err.Error()}, nil
	}
	if err != nil {
		return response, err
	}
	response.Overview = known.files.Overview()
	if asked.Expected != nil {
		err = checkFiles(*asked.Expected, known.files)
	}
	if err != nil { // the user may restore the files and try the same Feed again, which must then count as a new one
		c.mu.Lock()
		defer c.mu.Unlock()
		known.objects[member] = "refused"
	}
	return response, err
}

func checkFiles(saved unit.Digest, files *unit.Listing) error {
	if difference := saved.Difference(files); difference != "" {
		return fmt.Errorf("the feed's state does not fit its files: %s; "+
			`restore the files, or leave the state out and give start_epoch=state["epoch"]`, difference)
	}
	return nil
}

// open works out what an iteration needs to know of its files.
func (c *Coordinator) open(
	ctx context.Context, feed string, join core.Join, needed *core.OpeningError,
) (*core.Opening, error) {
	config := needed.Config
	known, err := c.listingOf(ctx, feed, needed.Origin, config.Inputs, config.Filters)
	if err != nil {
		return nil, err
	}
	demand := join.Demand
	demand.Members = needed.Members
	opening := &core.Opening{Files: known.files.Digest(), Layout: plan.Choose(known.files, demand)}
	opening.MixesPoorly = opening.Layout.MixesPoorly(known.files, demand)
	if config.Epochs.Resumed == "" || join.Position == nil {
		return opening, nil
	}
	if err := checkFiles(join.Position.Files, known.files); err != nil {
		return nil, err
	}
	for _, left := range join.Position.Begun {
		if left.Epoch < config.Epochs.First || config.Epochs.End > 0 && left.Epoch >= config.Epochs.End {
			continue
		}
		planned := func() *plan.Plan { return known.planOf(left.Layout, needed.Seed, left.Epoch) }
		opening.Resumed = append(opening.Resumed, left.DealtFor(demand, planned))
	}
	return opening, nil
}

// splitOf finds the units of a lease.
func (c *Coordinator) splitOf(ctx context.Context, feed string, lease *core.Lease) (plan.Split, error) {
	source := lease.Source
	if source.Supply != 0 {
		c.mu.Lock()
		from := c.supplies[source.Supply]
		c.mu.Unlock()
		if from == nil {
			return plan.Split{}, errClosed
		}
		return from.splitOf(lease), nil
	}
	known, err := c.listingOf(ctx, feed, source.Origin, source.Config.Inputs, source.Config.Filters)
	if err != nil {
		return plan.Split{}, err
	}
	if difference := source.Files.Difference(known.files); difference != "" { // it has been dropped, and made again
		return plan.Split{}, fmt.Errorf("the feed's files are not those that its epoch began with: %s", difference)
	}
	return known.planOf(source.Layout, source.Seed, lease.Epoch).Split(lease.Run.First), nil
}
