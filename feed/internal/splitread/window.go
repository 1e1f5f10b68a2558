package splitread

import (
	"cmp"
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A window has the next rows of each lane of a split, in proportion to the lane's size. It is closed: all its rows are
// delivered before any of the next. If rows could stay behind, each would keep its block alive, and memory would have
// no bound.
//
// Which rows a window has follows from the sizes of the records alone, and never from those of blocks or structs.
// Stored positions depend on that, on these constants and on the shuffle below.
const (
	// turnBytes is each lane's part of a window that is not shuffled.
	turnBytes = 512 << 10
	// A shuffled window leaves a fifth of its rows for the next, unless it is the last. Otherwise the last could have
	// only the ends of a few lanes.
	heldBackPart = 5
)

// A windowLane is a lane, with the rows that have been read and are in no window yet.
type windowLane struct {
	lane
	weight float64
	held   []heldRows
	// cost is the memory of the held rows, and quota is how much of that the next window may have.
	cost, quota int64
	// isSpent says that the lane has no rows beyond its quota.
	isSpent bool
	bad     scan.BadRows
	gone    []GoneFile
	err     error
}

type heldRows struct {
	block *scan.Block
	spans []batch.Span
	cost  int64
}

func costOf(span batch.Span) int64 { return int64(span.End-span.Start) + plan.RowOverhead }

func (s *Stream) lanesOf(lease *Lease) []*windowLane {
	split := lease.Split
	lanes := make([]*windowLane, len(split.Lanes))
	for i, units := range split.Lanes {
		lanes[i] = &windowLane{lane: lane{reader: s.reader, cursor: s.reader.NewCursor(), units: units}}
		if !lease.isBrief {
			lanes[i].sharers = len(lanes)
		}
		for _, each := range units {
			lanes[i].weight += weightOf(each)
		}
	}
	return lanes
}

// readTurns reads a split that is not shuffled. Its lanes read ahead by themselves, and each one's part of a window is
// passed on at once, while it is still in the processor's cache.
func (s *Stream) readTurns(from *segment) error {
	ctx, cancel := context.WithCancel(s.ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	lanes := s.lanesOf(from.lease)
	blocks := map[*windowLane]chan laneBlock{}
	for _, each := range lanes {
		ahead := make(chan laneBlock)
		blocks[each], each.turn = ahead, from.turn
		readers.Go(func() {
			defer close(ahead)
			each.readAhead(ctx, ahead)
		})
	}
	for len(lanes) > 0 {
		setQuotas(lanes, 0)
		s.reader.Counters.CountTurn(len(lanes), len(lanes), false)
		for _, each := range lanes {
			each.fill(func() laneBlock { return <-blocks[each] })
			if err := cmp.Or(each.err, ctx.Err()); err != nil {
				return err
			}
			next := s.newChunk()
			each.moveTo(&next, false)
			if err := s.send(from, next); err != nil {
				return err
			}
		}
		lanes = slices.DeleteFunc(lanes, func(each *windowLane) bool { return each.isSpent })
	}
	return nil
}

func (s *Stream) newChunk() (next Chunk) {
	select {
	case next.Rows = <-s.spare:
	default:
	}
	return next
}

func (s *Stream) readWindows(from *segment) error {
	split := from.lease.Split
	lanes := s.lanesOf(from.lease)
	for _, each := range lanes {
		defer each.cursor.Close()
	}
	random := rand.NewPCG(split.Seed, 0)
	for isLast := len(lanes) == 0; !isLast; {
		setQuotas(lanes, split.Window)
		s.fill(lanes)
		next := s.newChunk()
		isLast = true
		for _, each := range lanes {
			if each.err != nil {
				return each.err
			}
			isLast = isLast && each.isSpent
		}
		next.Rows = slices.Grow(next.Rows, heldRowsOf(lanes))
		for _, each := range lanes {
			each.moveTo(&next, !isLast)
		}
		if err := s.sendShuffled(from, next, random); err != nil {
			return err
		}
	}
	return nil
}

// sendShuffled leaves the shuffling to a receiver that is waiting, so that the lanes can be read meanwhile.
func (s *Stream) sendShuffled(from *segment, window Chunk, random *rand.PCG) error {
	unshuffled := window
	unshuffled.shuffler = new(*random)
	select {
	case from.chunks <- unshuffled:
		for range len(window.Rows) - 1 { // these are the numbers that the receiver draws from its copy
			random.Uint64()
		}
		return nil
	default:
		shuffle(window.Rows, random)
		return s.send(from, window)
	}
}

func heldRowsOf(lanes []*windowLane) (count int) {
	for _, each := range lanes {
		for _, held := range each.held {
			count += len(held.spans)
		}
	}
	return count
}

// weightOf is a whole number, so that sums of weights are the same on every processor.
func weightOf(of unit.Unit) float64 {
	if codec.HasSuffix(of.Path) {
		return math.Ceil(of.Bytes())*unit.Inflation + 1
	}
	return math.Ceil(of.Bytes()) + 1
}

// setQuotas divides a window among the lanes that have more to give.
func setQuotas(lanes []*windowLane, window int) {
	var weights, count float64
	for _, each := range lanes {
		if !each.isSpent {
			weights += each.weight
			count++
		}
	}
	bytes := float64(window)
	if window == 0 {
		bytes = count * turnBytes
	}
	for _, each := range lanes {
		each.quota = math.MaxInt64
		if !each.isSpent {
			each.quota = int64(bytes * each.weight / weights)
		}
	}
}

// fill reads each lane past its quota, or to its end.
func (s *Stream) fill(lanes []*windowLane) {
	var readers errgroup.Group
	limit, reading := s.lanesAtOnce(lanes), 0
	readers.SetLimit(limit)
	for _, each := range lanes {
		if !each.isSpent {
			reading++
			readers.Go(func() error {
				each.fill(func() laneBlock { return each.next(s.ctx) })
				if each.isSpent {
					each.cursor.Close()
				}
				return nil
			})
		}
	}
	_ = readers.Wait() // each lane keeps its own error, so that the first lane's is reported
	s.reader.Counters.CountTurn(min(reading, limit), min(reading, limit), reading > limit && limit < maxOpenFiles)
}

func (l *windowLane) fill(read func() laneBlock) {
	for l.cost <= l.quota {
		got := read()
		next := got.block
		l.gone, l.err = append(l.gone, got.gone...), got.err
		if next == nil {
			l.isSpent = true
			return
		}
		l.bad.Count += next.Bad.Count
		l.bad.Causes = append(l.bad.Causes, next.Bad.Causes...)
		if len(next.Spans) > 0 {
			cost := int64(next.RecordBytes() + len(next.Spans)*plan.RowOverhead)
			l.held, l.cost = append(l.held, heldRows{next, next.Spans, cost}), l.cost+cost
		}
	}
}

// countWithinQuota counts the first held rows that fit in the quota. The first always does.
func (l *windowLane) countWithinQuota() (count int) {
	var cost int64
	for _, each := range l.held {
		if l.isSpent || cost+each.cost <= l.quota {
			count, cost = count+len(each.spans), cost+each.cost
			continue
		}
		for _, span := range each.spans {
			cost += costOf(span)
			if cost > l.quota && count > 0 {
				return count
			}
			count++
		}
	}
	return count
}

// moveTo adds the lane's part to a window.
func (l *windowLane) moveTo(window *Chunk, holdsBack bool) {
	count := l.countWithinQuota()
	if holdsBack {
		count -= count / heldBackPart
	}
	for count > 0 {
		first := &l.held[0]
		moved := first.spans[:min(count, len(first.spans))]
		rows, cost := window.Rows, int64(0)
		for _, span := range moved {
			rows, cost = append(rows, first.block.Row(span)), cost+costOf(span)
		}
		window.Rows, first.cost, l.cost = rows, first.cost-cost, l.cost-cost
		count -= len(moved)
		first.spans = first.spans[len(moved):]
		if len(first.spans) == 0 {
			*first = heldRows{}
			l.held = l.held[1:]
		}
	}
	window.Bad.Count += l.bad.Count
	window.Bad.Causes = append(window.Bad.Causes, l.bad.Causes...)
	window.Gone = append(window.Gone, l.gone...)
	l.bad, l.gone = scan.BadRows{}, nil
}

// shuffle is Fisher and Yates's. The standard library's does not promise the same order in a later release. It
// draws exactly one number for each row but the first, on which sendShuffled relies.
func shuffle(rows []scan.Row, random *rand.PCG) {
	// The places are drawn ahead, so that the CPU can wait for many of them at once.
	var places [256]uint64
	for last := len(rows) - 1; last > 0; last -= len(places) {
		drawn := places[:min(last, len(places))]
		for i := range drawn {
			drawn[i], _ = bits.Mul64(random.Uint64(), uint64(last-i+1))
		}
		for i, place := range drawn {
			rows[last-i], rows[place] = rows[place], rows[last-i]
		}
	}
}
