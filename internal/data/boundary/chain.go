package boundary

import (
	"slices"
	"sort"
	"time"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A task goes to another reader once it has been held for minHold, and for holdFactor times as long as any has taken.
// That covers a reader that has died, and a response that was lost.
const minHold, holdFactor = 10 * time.Second, 4

// segmentFootprint is about the memory of a segment, without its marks.
const segmentFootprint = 96

// A chain is what is known of one file's records.
type chain struct {
	grid
	// segments has one more than the file does, whose entry is the file's end.
	segments []segment
	// fronts has the segments whose entry is known but whose other marks are not, in order.
	fronts []int
	holds  map[int]hold
	// slowest is the longest that a task has taken.
	slowest   time.Duration
	footprint int
}

type segment struct {
	// entry is the proven mark of the first point.
	entry    unit.Mark
	hasEntry bool
	// isTried says that the segment has been framed. Once it isProven, it has only the walk that starts at its entry,
	// or none if all its marks are that entry.
	isTried, isProven bool
	walks             []walk
}

type hold struct {
	asker string
	since time.Time
	// losses counts the readers that the task has been taken from, each of which doubles the next one's time.
	losses int
}

func newChain(file key, segmentBytes int64) *chain {
	c := &chain{grid: gridOf(file, segmentBytes), fronts: []int{0}, holds: map[int]hold{}}
	c.segments = make([]segment, c.segmentAt(max(file.size-1, 0))+2)
	c.footprint = len(file.path) + (len(c.segments)+4)*segmentFootprint
	return c
}

// count is the number of the file's segments.
func (c *chain) count() int { return len(c.segments) - 1 }

// accept takes a task's result. Others may have done the same task, or this one may be from an earlier board.
func (c *chain) accept(done Result, now time.Time) {
	isMisfit := func(marks []unit.Mark) bool { return len(marks) != c.group+1 }
	if done.Segment < 0 || done.Segment >= c.count() || slices.ContainsFunc(done.Walks, isMisfit) {
		return
	}
	if held, isHeld := c.holds[done.Segment]; isHeld {
		c.slowest = max(c.slowest, now.Sub(held.since))
		delete(c.holds, done.Segment)
	}
	own := &c.segments[done.Segment]
	if own.isProven {
		return
	}
	own.isTried, own.walks = true, nil
	for _, marks := range done.Walks {
		own.walks = append(own.walks, pack(marks))
	}
	if done.IsProven && len(done.Walks) == 1 {
		c.setEntry(done.Segment, done.Walks[0][0])
		own.entry = done.Walks[0][0]
	}
	c.extend(done.Segment)
}

// note takes the proven mark of an offset, if a segment starts there.
func (c *chain) note(offset int64, mark unit.Mark) {
	if at := c.segmentAt(max(offset, 0)); 0 < at && at < c.count() && c.startOf(at) == offset {
		c.setEntry(at, mark)
		c.extend(at)
	}
}

func (c *chain) setEntry(at int, mark unit.Mark) {
	if own := &c.segments[at]; !own.hasEntry {
		own.entry, own.hasEntry = mark, true
		if place, isFront := slices.BinarySearch(c.fronts, at); !isFront && at < c.count() {
			c.fronts = slices.Insert(c.fronts, place, at)
		}
	}
}

// extend proves the segments from one on, for as long as each has a walk that starts at its entry.
func (c *chain) extend(from int) {
	for at := from; at < c.count() && c.segments[at].hasEntry && !c.segments[at].isProven; at++ {
		own := &c.segments[at]
		right := slices.IndexFunc(own.walks, func(each walk) bool { return each.start == own.entry.Offset })
		switch {
		case right >= 0:
			own.walks = []walk{own.walks[right]}
			c.footprint += len(own.walks[0].steps)
		case own.entry.Offset < c.startOf(at) || own.entry.Offset >= c.startOf(at+1):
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
		c.setEntry(at+1, own.markAt(c.group))
	}
}

// markAt returns the mark of one of a proven segment's points.
func (s *segment) markAt(point int) unit.Mark {
	found := s.entry
	if len(s.walks) > 0 && point > 0 {
		for found = range s.walks[0].after(s.entry) {
			point--
			if point == 0 {
				break
			}
		}
	}
	return found
}

func (c *chain) markAt(point int) (_ unit.Mark, isKnown bool) {
	point = min(point, c.count()*c.group)
	own := &c.segments[point/c.group]
	if !own.isProven && (!own.hasEntry || point%c.group > 0) {
		return unit.Mark{}, false
	}
	return own.markAt(point % c.group), true
}

// entryOf returns where to enter the file for a unit. If that is not known yet, it returns the last segment that is
// worth framing for it.
func (c *chain) entryOf(wanted unit.Unit) (_ *unit.Entry, needed int) {
	switch {
	case wanted.Piece != nil:
		from, _ := wanted.Piece.Bounds()
		return c.entryOfPiece(from)
	case wanted.Portion != unit.Portion{}:
		return c.entryOfPortion(wanted.Portion)
	}
	first := min(c.pointAt(wanted.Range.From), c.count()*c.group)
	start, isKnown := c.markAt(first)
	if !isKnown {
		return nil, max(first-1, 0) / c.group
	}
	entry := &unit.Entry{Start: start}
	if to := wanted.Range.To; to > 0 {
		if end, isKnown := c.markAt(c.pointAt(to-1) + 1); isKnown && end.Offset >= to {
			entry.End = end.Offset
		}
	}
	return entry, 0
}

// Pieces and portions are found by counts from the file's start. Their chain gets no notes, so it has one front.

func (c *chain) entryOfPiece(from int64) (_ *unit.Entry, needed int) {
	if len(c.fronts) > 0 {
		front := c.fronts[0]
		if left := from - c.segments[front].entry.Sizes; left > 0 || front == 0 {
			return nil, min(front+int(left/(c.step()*int64(c.group))), c.count()-1)
		}
	}
	start, _ := c.marksAround(func(mark unit.Mark) bool { return mark.Sizes >= from })
	return &unit.Entry{Start: start}, 0
}

func (c *chain) entryOfPortion(wanted unit.Portion) (_ *unit.Entry, needed int) {
	if len(c.fronts) > 0 {
		return nil, c.count() - 1
	}
	rows := c.segments[c.count()].entry.Rows
	from, to := wanted.Bounds(rows)
	start, _ := c.marksAround(func(mark unit.Mark) bool { return mark.Rows >= from })
	_, end := c.marksAround(func(mark unit.Mark) bool { return mark.Rows >= to })
	return &unit.Entry{Start: start, End: end.Offset, Rows: rows}, 0
}

// marksAround returns the last proven mark before a place, or else the first, and the mark after that.
func (c *chain) marksAround(isReached func(unit.Mark) bool) (before, after unit.Mark) {
	proven := c.count()
	if len(c.fronts) > 0 {
		proven = c.fronts[0]
	}
	own := c.segments[sort.Search(proven-1, func(at int) bool { return isReached(c.segments[at+1].entry) })]
	before, after = own.entry, own.entry
	if len(own.walks) > 0 {
		for after = range own.walks[0].after(own.entry) {
			if isReached(after) {
				break
			}
			before = after
		}
	}
	return before, after
}

// take returns the first task that the chain needs to get through a segment. If others hold them all, it says when the
// first of those may be taken from them.
func (c *chain) take(needed int, asker string, now time.Time) (_ *Task, retry time.Time) {
	after, _ := slices.BinarySearch(c.fronts, needed+1)
	front := c.fronts[after-1]
	for at := front; at <= needed; at++ {
		own := &c.segments[at]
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
		task := &Task{Segment: at, Points: c.pointsOf(at)}
		if own.hasEntry {
			task.Start = new(own.entry)
		}
		return task, time.Time{}
	}
	return nil, retry
}
