package interleave

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A splitSource gives the next split to read, or false after the last.
type splitSource func(context.Context) (split.Split, bool, error)

func fromList(splits split.Sequence) splitSource {
	taken := 0
	return func(context.Context) (next split.Split, more bool, _ error) {
		more = taken < splits.Len()
		if more {
			next = splits.At(taken)
			taken++
		}
		return next, more, nil
	}
}

// A mixing says how many splits are open at once, and among how many of them blocks take turns.
type mixing struct {
	open, turns int
	// bySize gives larger splits more turns, so that those which start together end together.
	bySize bool
}

// inOrder opens the next split early, to hide the wait for it.
var inOrder = mixing{open: 2, turns: 1}

// interleaved divides the splits into equal waves, so that the last is as well mixed as the first.
func interleaved(splits int) mixing {
	splits = max(splits, 1)
	waves := (splits + split.MaxOpen - 1) / split.MaxOpen
	open := (splits + waves - 1) / waves
	return mixing{open: open, turns: open}
}

// A blockStream reads several splits at once. Whose turn it is depends only on what they have
// given so far, and never on timing.
type blockStream struct {
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	reader  Reader
	splits  splitSource // nil when exhausted
	mixing  mixing
	lanes   []*lane
	opened  int
	// held is the lanes' footprints.
	held int64
	// couldHaveMore says that it would have been given more splits, if more were to be open.
	couldHaveMore bool
	// now is the due time of the lane that had the last turn.
	now float64
}

// A lane is one open split.
type lane struct {
	number int
	blocks chan *Block
	err    error // set before blocks is closed
	bytes  float64
	due    float64
	// footprint is about the most memory that it takes.
	footprint int64
}

func openBlocks(ctx context.Context, reader Reader, splits splitSource, mixing mixing) *blockStream {
	ctx, cancel := context.WithCancel(ctx)
	return &blockStream{ctx: ctx, cancel: cancel, reader: reader, splits: splits, mixing: mixing}
}

// next returns nil after the last block.
func (s *blockStream) next() (*Block, error) {
	for {
		if err := s.openLanes(); err != nil || len(s.lanes) == 0 {
			return nil, err
		}
		current := slices.MinFunc(s.lanes[:min(len(s.lanes), s.mixing.turns)], func(a, b *lane) int {
			return cmp.Compare(a.due, b.due)
		})
		s.reader.Counters.countTurn(min(len(s.lanes), s.mixing.turns), len(s.lanes), s.couldHaveMore || s.hasRoomAhead())
		next, open := <-current.blocks
		s.now = current.due
		if !open {
			if current.err != nil {
				return nil, current.err
			}
			s.retire(current)
			continue
		}
		if s.mixing.bySize {
			current.due += float64(next.RecordBytes()) / current.bytes
		} else {
			current.due++
		}
		if next.Bad.Count > 0 && s.reader.onBad != nil {
			if err := s.reader.onBad(s.ctx, next.Bad); err != nil {
				return nil, err
			}
		}
		if len(next.Spans) > 0 {
			return next, nil
		}
		next.Recycle()
	}
}

// retire gives an ended lane's turns to the next, as if that had only now been opened. So reading
// ahead changes no order.
func (s *blockStream) retire(ended *lane) {
	s.lanes, s.held = slices.DeleteFunc(s.lanes, func(other *lane) bool {
		return other == ended
	}), s.held-ended.footprint
	if len(s.lanes) >= s.mixing.turns {
		s.lanes[s.mixing.turns-1].due = s.now
	}
}

func (s *blockStream) hasRoomAhead() bool {
	return s.splits != nil && len(s.lanes) < s.reader.ahead.most && s.held < readAheadBytes
}

func (s *blockStream) openLanes() error {
	for s.splits != nil && len(s.lanes) < s.mixing.open || len(s.lanes) < s.reader.ahead.wanted && s.hasRoomAhead() {
		next, more, err := s.splits(s.ctx)
		if err != nil || !more {
			s.splits = nil
			return err
		}
		opened := &lane{
			number:    s.opened,
			blocks:    make(chan *Block, 1),
			bytes:     max(next.Bytes(), 1),
			due:       s.now,
			footprint: laneFootprint(next),
		}
		s.lanes, s.opened, s.held = append(s.lanes, opened), s.opened+1, s.held+opened.footprint
		s.readers.Go(func() {
			defer close(opened.blocks)
			opened.err = s.reader.timedRead(s.ctx, next, func(read *Block) error {
				return send(s.ctx, opened.blocks, read)
			})
		})
	}
	return nil
}

// finishedSplits counts the first splits that have no block left to give.
func (s *blockStream) finishedSplits() int {
	if len(s.lanes) == 0 {
		return s.opened
	}
	return s.lanes[0].number
}

func (s *blockStream) close() {
	s.cancel()
	s.readers.Wait()
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
