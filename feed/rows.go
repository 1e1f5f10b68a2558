package feed

import (
	"math/rand/v2"
	"sync"
)

// A rowStream deals out the rows of a block stream, a window at a time.
type rowStream struct {
	// nextWindow may reuse the slice that it returned before. It returns no rows at the end.
	nextWindow func(spent []row) ([]row, error)
	close      func()
	window     []row
	dealt      int
	ended      bool
}

// take appends rows until there are want of them, or the stream has ended.
func (s *rowStream) take(rows []row, want int) ([]row, error) {
	for len(rows) < want && !s.ended {
		if s.dealt == len(s.window) {
			var err error
			clear(s.window)
			s.window, err = s.nextWindow(s.window[:0])
			if s.dealt, s.ended = 0, len(s.window) == 0; err != nil {
				return rows, err
			}
		}
		count := min(want-len(rows), len(s.window)-s.dealt)
		rows = append(rows, s.window[s.dealt:s.dealt+count]...)
		s.dealt += count
	}
	return rows, nil
}

func unshuffled(blocks *blockStream) *rowStream {
	return &rowStream{close: blocks.close, nextWindow: func(spent []row) ([]row, error) {
		next, err := blocks.next()
		if next == nil {
			return nil, err
		}
		return next.appendRows(spent), nil
	}}
}

// shuffled reads one window while another is dealt out. Windows are closed: if rows could linger
// in one, each would pin its block and there would be no bound on memory.
func shuffled(blocks *blockStream, budget int, random *rand.Rand) *rowStream {
	type result struct {
		rows []row
		err  error
	}
	var filling sync.WaitGroup
	filled := make(chan result, 1)
	fill := func(rows []row) {
		filling.Go(func() {
			rows, err := fillWindow(rows, blocks, budget/2)
			random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			filled <- result{rows, err}
		})
	}
	fill(nil)
	return &rowStream{
		nextWindow: func(spent []row) ([]row, error) {
			window := <-filled
			if len(window.rows) > 0 {
				fill(spent)
			}
			return window.rows, window.err
		},
		close: func() {
			blocks.cancel()
			filling.Wait()
			blocks.close()
		},
	}
}

func fillWindow(rows []row, blocks *blockStream, budget int) ([]row, error) {
	for used := 0; used <= budget; {
		next, err := blocks.next()
		if err != nil {
			return nil, err
		}
		if next == nil {
			break
		}
		used += next.footprint()
		rows = next.appendRows(rows)
	}
	return rows, nil
}
