package shuffle

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
)

// A windowFiller gathers the blocks of one window after another.
type windowFiller struct {
	rounds *rounds
	round  *blockStream // nil between rounds
	blocks []*Block
}

// fill appends a window's rows. It returns none at the end.
func (w *windowFiller) fill(ctx context.Context, rows []Row) (_ []Row, err error) {
	used := 0
	for _, held := range w.blocks {
		used += held.Footprint()
	}
	for used <= w.rounds.window {
		if w.round == nil {
			w.round, err = w.rounds.next(ctx)
			if w.round == nil {
				return nil, err
			}
		}
		next, err := w.round.next()
		if err != nil {
			return nil, err
		}
		if next != nil {
			w.blocks, used = append(w.blocks, next), used+next.Footprint()
			w.rounds.used += next.Footprint()
		} else if w.close(); used > 0 {
			return w.take(rows, len(w.blocks)), nil
		}
	}
	// A fifth is left for the next window. Else a round's last could be a few neighbouring rows.
	count := len(w.blocks)
	for spared := 0; count > 1 && spared+w.blocks[count-1].Footprint() <= w.rounds.window/5; count-- {
		spared += w.blocks[count-1].Footprint()
	}
	return w.take(rows, count), nil
}

func (w *windowFiller) take(rows []Row, count int) []Row {
	for _, taken := range w.blocks[:count] {
		rows = taken.AppendRows(rows)
	}
	w.blocks = slices.Delete(w.blocks, 0, count)
	return rows
}

func (w *windowFiller) close() {
	if w.round != nil {
		w.round.close()
		w.round = nil
	}
}

// shuffled reads one window while another is dealt out. Windows are closed: if rows could linger
// in one, each would pin its block and there would be no bound on memory.
func shuffled(ctx context.Context, from *rounds) *rowStream {
	type result struct {
		rows []Row
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	windows, random := windowFiller{rounds: from}, rand.New(rand.NewPCG(from.reader.seed, 0))
	var filling sync.WaitGroup
	filled := make(chan result, 1)
	fill := func(rows []Row) {
		filling.Go(func() {
			rows, err := windows.fill(ctx, rows)
			random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			filled <- result{rows, err}
		})
	}
	fill(nil)
	var current, spare, lastPart []Row
	return &rowStream{
		nextWindow: func([]Row) (part []Row, _ error) {
			if len(lastPart) > 0 {
				fill(spare[:0])
				part, lastPart = lastPart, nil
				return part, nil
			}
			window := <-filled
			spare, current = current, window.rows
			if len(current) == 0 {
				return nil, window.err
			}
			// To read the next window is to claim its splits, which a slow worker should put off.
			if early := len(current) * 3 / 4; from.plan.Rationed && early > 0 {
				lastPart = current[early:]
				return current[:early], nil
			}
			fill(spare[:0])
			return current, nil
		},
		close: func() {
			cancel()
			filling.Wait()
			windows.close()
		},
	}
}
