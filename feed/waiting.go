package feed

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/scan"
)

// waitingRows bounds the batches whose rows have been taken and are not yet decoded. Narrow rows take several times the
// memory of their tensors, so the ring's slots are no bound on that.
type waitingRows struct {
	// batches has a token for each such batch that has been submitted.
	batches chan struct{}
	// spare has the memory of earlier copies. It is nil if there is room for one batch only, which then needs no copy.
	spare chan []scan.Row
}

// newWaitingRows makes room for so many batches, the batcher's own included, and for one at least.
func newWaitingRows(batches int) *waitingRows {
	if batches <= 1 {
		return &waitingRows{batches: make(chan struct{}, 1)}
	}
	return &waitingRows{batches: make(chan struct{}, batches), spare: make(chan []scan.Row, batches)}
}

// add returns the rows for a decoder. The batcher must call awaitRoom before it changes them, or adds more.
func (w *waitingRows) add(rows []scan.Row) []scan.Row {
	w.batches <- struct{}{}
	if w.spare == nil {
		return rows
	}
	select {
	case memory := <-w.spare:
		return append(memory, rows...)
	default:
		return append([]scan.Row(nil), rows...)
	}
}

func (w *waitingRows) awaitRoom(ctx context.Context) error {
	select {
	case w.batches <- struct{}{}:
		<-w.batches
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// release takes back what add has returned, once that has been decoded.
func (w *waitingRows) release(rows []scan.Row) {
	scan.Release(rows)
	if w.spare != nil {
		w.spare <- rows[:0]
	}
	<-w.batches
}
