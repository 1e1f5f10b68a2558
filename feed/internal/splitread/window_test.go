package splitread

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
)

func TestWindowsAreAlikeWhicheverSideShufflesThem(t *testing.T) {
	window := func(size int) (rows []scan.Row) {
		for i := range uint32(size) {
			rows = append(rows, (*scan.Block)(nil).Row(batch.Span{Start: i}))
		}
		return rows
	}
	synctest.Test(t, func(t *testing.T) {
		stream, from := &Stream{ctx: t.Context()}, &segment{chunks: make(chan Chunk)}
		random, oracle := rand.NewPCG(1, 0), rand.NewPCG(1, 0)
		for turn, size := range []int{700, 5, 0, 300, 1, 2, 257, 9} {
			var got Chunk
			sides := []func(){
				func() { got = <-from.chunks },
				func() { _ = stream.sendShuffled(from, Chunk{Rows: window(size)}, random) },
			}
			go sides[turn%2]()
			synctest.Wait()
			sides[1-turn%2]()
			synctest.Wait()
			if (got.shuffler != nil) != (turn%2 == 0) {
				t.Fatalf("the wrong side shuffles window %d", turn)
			} else if got.shuffler != nil {
				shuffle(got.Rows, got.shuffler)
			}
			want := window(size)
			shuffle(want, oracle)
			if !slices.Equal(got.Rows, want) {
				t.Fatalf("window %d has another order", turn)
			}
		}
	})
}
