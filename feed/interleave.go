package feed

import (
	"context"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/split"
)

// A splitSource gives the next split to read, or false after the last.
type splitSource func(context.Context) (split.Split, bool, error)

func fromList(splits []split.Split) splitSource {
	return func(context.Context) (next split.Split, more bool, _ error) {
		if more = len(splits) > 0; more {
			next, splits = splits[0], splits[1:]
		}
		return next, more, nil
	}
}

// A mixing says how many splits are open at once, and among how many of them blocks take turns.
type mixing struct{ open, turns int }

// inOrder opens the next split early, to hide the wait for it.
var inOrder = mixing{open: 2, turns: 1}

// maxOpenSplits bounds the memory that reading ahead takes, whatever the number of cores.
const maxOpenSplits = 16

func interleaved(splits int) mixing {
	splits = min(max(splits, 1), maxOpenSplits)
	return mixing{open: splits, turns: splits}
}

// A blockStream reads several splits at once. They take strict turns, so the order of blocks never
// depends on timing.
type blockStream struct {
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	reader  reader
	splits  splitSource // nil when exhausted
	mixing  mixing
	lanes   []*lane
	turn    int
}

// A lane is one open split.
type lane struct {
	blocks chan *block
	err    error // set before blocks is closed
}

func openBlocks(ctx context.Context, reader reader, splits splitSource, mixing mixing) *blockStream {
	ctx, cancel := context.WithCancel(ctx)
	return &blockStream{ctx: ctx, cancel: cancel, reader: reader, splits: splits, mixing: mixing}
}

// next returns nil after the last block.
func (s *blockStream) next() (*block, error) {
	for {
		if err := s.openLanes(); err != nil || len(s.lanes) == 0 {
			return nil, err
		}
		s.turn %= min(len(s.lanes), s.mixing.turns)
		current := s.lanes[s.turn]
		if next, open := <-current.blocks; open {
			s.turn++
			return next, nil
		}
		if current.err != nil {
			return nil, current.err
		}
		s.lanes = slices.Delete(s.lanes, s.turn, s.turn+1)
	}
}

func (s *blockStream) openLanes() error {
	for s.splits != nil && len(s.lanes) < s.mixing.open {
		next, more, err := s.splits(s.ctx)
		if err != nil || !more {
			s.splits = nil
			return err
		}
		opened := &lane{blocks: make(chan *block, 1)}
		s.lanes = append(s.lanes, opened)
		s.readers.Go(func() {
			defer close(opened.blocks)
			opened.err = s.reader.read(s.ctx, next, func(read *block) error { return send(s.ctx, opened.blocks, read) })
		})
	}
	return nil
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
