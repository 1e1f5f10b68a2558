// Package interleave reads several splits at once, and merges their blocks into one stream.
//
//	splits ─┬─► goroutine ─► block ─┐
//	        ├─► goroutine ─► block ─┴─► Stream.Next    the active splits take turns
//	        └─► goroutine ─► block                     further splits are only read ahead
//
// Whose turn it is depends only on what the splits have given so far, and never on timing. So the order of the
// rows can be repeated. Start reading at [Stream.Next].
package interleave

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// Splits gives the next split to read, or false after the last.
type Splits func(context.Context) (split.Split, bool, error)

// FromList gives the splits of a list in order.
func FromList(splits split.Sequence) Splits {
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

// An Order says how the blocks of different splits are mixed.
type Order struct {
	// open is how many splits are open at once, and the first active of them take turns.
	open, active int
	// bySize gives larger splits more turns.
	bySize bool
}

// InOrder reads one split after another. It opens the next one early, to hide the wait for it.
func InOrder() Order { return Order{open: 2, active: 1} }

// Among lets up to this many splits take turns. If they cannot all be open at once, they are divided into equal
// groups, so that the last group is as well mixed as the first.
func Among(splits int) Order {
	splits = max(splits, 1)
	groups := (splits + split.MaxOpen - 1) / split.MaxOpen
	open := (splits + groups - 1) / groups
	return Order{open: open, active: open}
}

// BySize gives larger splits more turns, so that the splits which start together also end together.
func (o Order) BySize() Order {
	o.bySize = true
	return o
}

// Options may all be left out.
type Options struct {
	ReadAhead ReadAhead
	// Seed decides the order of each split's chunks, when shuffling.
	Seed uint64
	// Budget is charged with the bad rows. Without one, they are skipped in silence.
	Budget scan.Budget
	// CouldOpenMore says that the stream would have been given more splits if the user had asked for more open
	// files. It affects only the recommendation for a slow feed.
	CouldOpenMore bool
}

// A Stream is the blocks of many splits. It is not safe for concurrent use.
type Stream struct {
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	reader  *scan.Reader
	splits  Splits // nil once it has given its last
	order   Order
	options Options

	// open has the splits that are being read, oldest first, and footprint adds up the memory that they take.
	open      []*openSplit
	footprint int64
	// opened counts all the splits that have been opened.
	opened int
	// now is the due time of the split that had the last turn.
	now float64
}

type openSplit struct {
	number int
	blocks chan *scan.Block
	err    error // set before blocks is closed
	bytes  float64
	// due is a virtual time, which each turn advances. The active split with the earliest has the next turn.
	due float64
	// footprint is about the most memory that the split takes.
	footprint int64
}

// Open returns a stream that must be closed. It reads nothing before the first call of Next.
func Open(ctx context.Context, reader *scan.Reader, splits Splits, order Order, options Options) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	return &Stream{ctx: ctx, cancel: cancel, reader: reader, splits: splits, order: order, options: options}
}

// Next returns a block that has rows, or nil after the last one.
func (s *Stream) Next() (*scan.Block, error) {
	for {
		if err := s.openSplits(); err != nil || len(s.open) == 0 {
			return nil, err
		}
		active := s.open[:min(len(s.open), s.order.active)]
		current := slices.MinFunc(active, func(a, b *openSplit) int { return cmp.Compare(a.due, b.due) })
		s.reader.Counters.CountTurn(len(active), len(s.open), s.options.CouldOpenMore || s.hasRoomAhead())
		next, isOpen := <-current.blocks
		s.now = current.due
		if !isOpen {
			if current.err != nil {
				return nil, current.err
			}
			s.remove(current)
			continue
		}
		if s.order.bySize {
			current.due += float64(next.RecordBytes()) / current.bytes
		} else {
			current.due++
		}
		if next.Bad.Count > 0 && s.options.Budget != nil {
			if err := s.options.Budget(s.ctx, next.Bad); err != nil {
				return nil, err
			}
		}
		if len(next.Spans) > 0 {
			return next, nil
		}
		next.Recycle()
	}
}

// NextRows appends the rows of the next block. It returns no rows after the last block.
func (s *Stream) NextRows(rows []scan.Row) ([]scan.Row, error) {
	next, err := s.Next()
	if next == nil {
		return nil, err
	}
	return next.AppendRows(rows), nil
}

// openSplits starts to read as many splits as the order needs, and as many more as are to be read ahead.
func (s *Stream) openSplits() error {
	for s.splits != nil && len(s.open) < s.order.open || len(s.open) < s.options.ReadAhead.Wanted && s.hasRoomAhead() {
		next, more, err := s.splits(s.ctx)
		if err != nil || !more {
			s.splits = nil
			return err
		}
		opened := &openSplit{
			number:    s.opened,
			blocks:    make(chan *scan.Block, 1),
			bytes:     max(next.Bytes(), 1),
			due:       s.now,
			footprint: footprintOf(next),
		}
		s.open = append(s.open, opened)
		s.opened++
		s.footprint += opened.footprint
		s.readers.Go(func() {
			defer close(opened.blocks)
			opened.err = s.read(next, opened.blocks)
		})
	}
	return nil
}

// read sends the blocks of one split. The time that a block waits to be taken is not counted as work.
func (s *Stream) read(from split.Split, blocks chan<- *scan.Block) error {
	counters := s.reader.Counters
	resumed, isFirst := time.Now(), true
	defer func() { counters.AddScanning(resumed) }()
	return s.reader.Read(s.ctx, from, s.options.Seed, func(next *scan.Block) error {
		counters.AddScanning(resumed)
		if isFirst {
			isFirst = false
			counters.AddOpening(resumed)
		}
		defer func() { resumed = time.Now() }()
		select {
		case blocks <- next:
			return nil
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	})
}

// remove gives the turns of a split that has ended to the next one, as if that had only now been opened. So
// reading ahead never changes the order.
func (s *Stream) remove(ended *openSplit) {
	s.open = slices.DeleteFunc(s.open, func(other *openSplit) bool { return other == ended })
	s.footprint -= ended.footprint
	if len(s.open) >= s.order.active {
		s.open[s.order.active-1].due = s.now
	}
}

func (s *Stream) hasRoomAhead() bool {
	return s.splits != nil && len(s.open) < s.options.ReadAhead.Limit && s.footprint < ReadAheadBytes
}

// FinishedSplits counts the first splits, up to the oldest that may still have a block to give.
func (s *Stream) FinishedSplits() int {
	if len(s.open) == 0 {
		return s.opened
	}
	return s.open[0].number
}

// Close stops the reading, and waits until every file is closed.
func (s *Stream) Close() {
	s.cancel()
	s.readers.Wait()
}
