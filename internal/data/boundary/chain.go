package boundary

import (
	"slices"
	"sort"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A segment goes to another reader once it has been held for minHold, and for holdFactor times as long as any has
// taken. That covers a reader that has died, and a response that was lost.
const minHold, holdFactor = 10 * time.Second, 4

// linkFootprint is about the memory of a link, without its boundaries.
const linkFootprint = 96

// A chain is what is known of one file's records.
type chain struct {
	grid
	// links has one for each segment, and then one whose first boundary is the file's end.
	links []link
	// fronts has the segments whose first boundary is known but whose others are not, in order.
	fronts []int
	holds  map[int]hold
	// slowest is the longest that a segment has taken.
	slowest   time.Duration
	footprint int
}

// A link is what a chain knows of one segment.
type link struct {
	// first is the proven boundary of the first point.
	first    unit.Boundary
	hasFirst bool
	// isTried says that the segment has been framed. Once it isProven, it has only the walk that starts at first,
	// or none if all its boundaries are that one.
	isTried, isProven bool
	walks             []walk
}

type hold struct {
	asker string
	since time.Time
	// losses counts the readers that the segment has been taken from, each of which doubles the next one's time.
	losses int
}

func newChain(file key, segmentBytes int64) *chain {
	c := &chain{grid: gridOf(file, segmentBytes), fronts: []int{0}, holds: map[int]hold{}}
	c.links = make([]link, c.segmentAt(max(file.size-1, 0))+2)
	c.footprint = len(file.path) + (len(c.links)+4)*linkFootprint
	return c
}

// count is the number of the file's segments.
func (c *chain) count() int { return len(c.links) - 1 }

// accept takes a result. Others may have framed the same segment, or it may have been given by an earlier board.
func (c *chain) accept(done Result, now time.Time) {
	isMisfit := func(boundaries []unit.Boundary) bool { return len(boundaries) != c.group+1 }
	if done.Segment < 0 || done.Segment >= c.count() || slices.ContainsFunc(done.Walks, isMisfit) {
		return
	}
	if held, isHeld := c.holds[done.Segment]; isHeld {
		c.slowest = max(c.slowest, now.Sub(held.since))
		delete(c.holds, done.Segment)
	}
	own := &c.links[done.Segment]
	if own.isProven {
		return
	}
	own.isTried, own.walks = true, nil
	for _, boundaries := range done.Walks {
		own.walks = append(own.walks, pack(boundaries))
	}
	if done.IsProven && len(done.Walks) == 1 {
		c.setFirst(done.Segment, done.Walks[0][0])
		own.first = done.Walks[0][0]
	}
	c.extend(done.Segment)
}

// note takes the proven boundary of an offset, if a segment starts there.
func (c *chain) note(offset int64, boundary unit.Boundary) {
	if at := c.segmentAt(max(offset, 0)); 0 < at && at < c.count() && c.startOf(at) == offset {
		c.setFirst(at, boundary)
		c.extend(at)
	}
}

func (c *chain) setFirst(at int, boundary unit.Boundary) {
	if own := &c.links[at]; !own.hasFirst {
		own.first, own.hasFirst = boundary, true
		if place, isFront := slices.BinarySearch(c.fronts, at); !isFront && at < c.count() {
			c.fronts = slices.Insert(c.fronts, place, at)
		}
	}
}

// extend proves the segments from one on, for as long as each has a walk that starts at its first boundary.
func (c *chain) extend(from int) {
	for at := from; at < c.count() && c.links[at].hasFirst && !c.links[at].isProven; at++ {
		own := &c.links[at]
		right := slices.IndexFunc(own.walks, func(each walk) bool { return each.start == own.first.Offset })
		switch {
		case right >= 0:
			own.walks = []walk{own.walks[right]}
			c.footprint += len(own.walks[0].steps)
		case own.first.Offset < c.startOf(at) || own.first.Offset >= c.startOf(at+1):
			// No record starts here, because damage has ended the file or because one record covers the segment.
			own.walks = nil
		default:
			own.walks = nil
			return
		}
		own.isProven = true
		delete(c.holds, at)
		place, _ := slices.BinarySearch(c.fronts, at)
		c.fronts = slices.Delete(c.fronts, place, place+1)
		c.setFirst(at+1, own.boundaryAt(c.group))
	}
}

// boundaryAt returns the boundary of one of a proven segment's points.
func (s *link) boundaryAt(point int) unit.Boundary {
	found := s.first
	if len(s.walks) > 0 && point > 0 {
		for found = range s.walks[0].after(s.first) {
			point--
			if point == 0 {
				break
			}
		}
	}
	return found
}

func (c *chain) boundaryAt(point int) (_ unit.Boundary, isKnown bool) {
	point = min(point, c.count()*c.group)
	own := &c.links[point/c.group]
	if !own.isProven && (!own.hasFirst || point%c.group > 0) {
		return unit.Boundary{}, false
	}
	return own.boundaryAt(point % c.group), true
}

// entryOf returns where to enter the file for a unit. If that is not known yet, it returns the last segment that is
// worth framing for it.
func (c *chain) entryOf(wanted unit.Unit) (_ *unit.Entry, needed int) {
	switch {
	case wanted.Piece != nil:
		return c.entryOfPiece(*wanted.Piece)
	case wanted.Portion != unit.Portion{}:
		return c.entryOfPortion(wanted.Portion)
	}
	first := min(c.pointAt(wanted.Range.From), c.count()*c.group)
	start, isKnown := c.boundaryAt(first)
	if !isKnown {
		return nil, max(first-1, 0) / c.group
	}
	entry := &unit.Entry{Start: start}
	if to := wanted.Range.To; to > 0 {
		if end, isKnown := c.boundaryAt(c.pointAt(to-1) + 1); isKnown && end.Offset >= to {
			entry.End = end.Offset
		}
	}
	return entry, 0
}

// Pieces and portions are found by counts from the file's start. Their chain gets no notes, so it has one front.

func (c *chain) entryOfPiece(wanted unit.Piece) (_ *unit.Entry, needed int) {
	from, _ := wanted.Bounds()
	if len(c.fronts) > 0 {
		front := c.fronts[0]
		if left := from - c.links[front].first.Sizes; left > 0 || front == 0 {
			return nil, min(front+int(left/(c.step()*int64(c.group))), c.count()-1)
		}
	}
	// A file that is still being written may have ended inside a record, so it is never entered at its end.
	start, _ := c.boundariesAround(func(boundary unit.Boundary) bool {
		return boundary.Sizes >= from || boundary.Offset >= wanted.Size
	})
	return &unit.Entry{Start: start}, 0
}

func (c *chain) entryOfPortion(wanted unit.Portion) (_ *unit.Entry, needed int) {
	if len(c.fronts) > 0 {
		return nil, c.count() - 1
	}
	rows := c.links[c.count()].first.Rows
	from, to := wanted.Bounds(rows)
	start, _ := c.boundariesAround(func(boundary unit.Boundary) bool { return boundary.Rows >= from })
	_, end := c.boundariesAround(func(boundary unit.Boundary) bool { return boundary.Rows >= to })
	return &unit.Entry{Start: start, End: end.Offset, Rows: rows}, 0
}

// boundariesAround returns the last proven boundary before a place, or else the first, and the boundary after that.
func (c *chain) boundariesAround(isReached func(unit.Boundary) bool) (before, after unit.Boundary) {
	proven := c.count()
	if len(c.fronts) > 0 {
		proven = c.fronts[0]
	}
	own := c.links[sort.Search(proven-1, func(at int) bool { return isReached(c.links[at+1].first) })]
	before, after = own.first, own.first
	if len(own.walks) > 0 {
		for after = range own.walks[0].after(own.first) {
			if isReached(after) {
				break
			}
			before = after
		}
	}
	return before, after
}

// take returns the first segment that the chain needs to get through another. If others hold them all, it says when the
// first of those may be taken from them.
func (c *chain) take(needed int, asker string, now time.Time) (_ *Segment, retry time.Time) {
	after, _ := slices.BinarySearch(c.fronts, needed+1)
	front := c.fronts[after-1]
	for at := front; at <= needed; at++ {
		own := &c.links[at]
		if at != front && own.isTried {
			continue
		}
		held, isHeld := c.holds[at]
		if isHeld {
			until := held.since.Add(max(minHold, holdFactor*c.slowest) << min(held.losses, 6))
			if now.Before(until) {
				if retry.IsZero() || until.Before(retry) {
					retry = until
				}
				continue
			}
			held.losses++
		}
		c.holds[at] = hold{asker, now, held.losses}
		given := &Segment{Index: at, Points: c.pointsOf(at)}
		if own.hasFirst {
			given.Start = new(own.first)
		}
		return given, time.Time{}
	}
	return nil, retry
}
