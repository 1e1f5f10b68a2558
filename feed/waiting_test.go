package feed

import (
	"context"
	"errors"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
)

func TestTheBatcherWaitsWhileItsNextBatchWouldHaveNoRoom(t *testing.T) {
	for _, room := range []int{0, 1, 2, 5} {
		waiting := newWaitingRows(room)
		var first []scan.Row
		for submitted := 1; submitted < room; submitted++ {
			first = waiting.add(nil)
			if err := waiting.awaitRoom(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		waiting.add(nil)
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 { // with room, a select would take either of its cases
			if err := waiting.awaitRoom(cancelled); !errors.Is(err, context.Canceled) {
				t.Fatalf("with room for %d batches, there is room for one more", room)
			}
		}
		waiting.release(first)
		if err := waiting.awaitRoom(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
