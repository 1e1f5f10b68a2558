package shard

import (
	"context"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// maxAnchors keeps a position small. A lane without an anchor is reached from an earlier one's.
const maxAnchors = 16

// Board returns the way to the coordinator's board of record boundaries.
func (s Source) Board() boundary.Source {
	return func(ctx context.Context, request boundary.Request) (boundary.Response, error) {
		response, err := s(ctx, core.Request{Boundaries: &request})
		return response.Boundaries, err
	}
}

func (c *Coordinator) askBoard(ctx context.Context, request boundary.Request) (response core.Response, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	response.Boundaries, err = c.boundaries.Answer(ctx, request)
	if err != nil && c.lifetime.Err() != nil {
		err = errClosed
	}
	return response, err
}

// shareBoundaries adds what the board knows to a response's leases and position. It also tells the board what a loaded
// position knows.
func (c *Coordinator) shareBoundaries(request core.Request, response core.Response) {
	for _, lease := range []*core.Lease{response.Lease, response.Grant.Filler} {
		if lease != nil {
			for _, units := range lease.Split.Lanes {
				c.boundaries.AddEntries(request.Framing, units)
			}
		}
	}
	if join := request.Join; join != nil && join.Position != nil && join.Position.Anchors.Framing == request.Framing {
		c.resumeAnchors(join.Position, c.anchoredPlan(request.FeedKey(), response.Membership.Origin, join.Position))
	}
	if position := response.Position; position != nil && request.Locate != nil {
		c.addAnchors(position, c.anchoredPlan(request.FeedKey(), request.Locate.Origin, position), request.Framing)
	}
}

// anchoredPlan returns the plan that a position's anchors refer to, or nil if it can have none. A shuffled epoch has
// none, since each of its splits needs boundaries from all over the data.
func (c *Coordinator) anchoredPlan(feed string, origin int, of *plan.Position) *plan.Plan {
	if len(of.Begun) == 0 || of.Begun[0].Layout.Window > 0 || !of.Begun[0].Layout.IsSeekable {
		return nil
	}
	var known *listed
	c.mu.Lock()
	for _, each := range c.listings {
		if each.feed == feed && each.origin == origin && each.files != nil {
			known = each
		}
	}
	c.mu.Unlock()
	if known == nil || of.Files.Difference(known.files) != "" {
		return nil
	}
	return known.planOf(of.Begun[0].Layout, of.Seed, of.Begun[0].Epoch)
}

func (c *Coordinator) addAnchors(to *plan.Position, planned *plan.Plan, framing string) {
	if planned == nil {
		return
	}
	var splits []int
	for _, run := range slices.Concat(to.Begun[0].Shares...) {
		splits = append(splits, run.First)
	}
	slices.Sort(splits)
	splits = spread(slices.Compact(splits), maxAnchors)
	for _, split := range splits {
		var anchors []plan.Anchor
		for lane, units := range planned.Split(split).Lanes {
			if from, start := c.boundaries.Anchor(framing, units[0]); from > 0 {
				anchors = append(anchors,
					plan.Anchor{Split: split, Lane: lane, From: from, Offset: start.Offset, Position: start.Position})
				to.Anchors.Framing = framing
			}
		}
		to.Anchors.Lanes = append(to.Anchors.Lanes, spread(anchors, maxAnchors/len(splits))...)
	}
}

// spread returns at most so many of a list's items, at even distances from its first on.
func spread[T any](all []T, most int) (kept []T) {
	count := min(len(all), most)
	for i := range count {
		kept = append(kept, all[i*len(all)/count])
	}
	return kept
}

func (c *Coordinator) resumeAnchors(from *plan.Position, planned *plan.Plan) {
	if planned == nil {
		return
	}
	for _, anchor := range from.Anchors.Lanes {
		if lanes := planned.Split(anchor.Split).Lanes; anchor.Lane < len(lanes) {
			start := unit.Boundary{Offset: anchor.Offset, Position: anchor.Position}
			c.boundaries.Resume(from.Anchors.Framing, lanes[anchor.Lane][0], anchor.From, start)
		}
	}
}
