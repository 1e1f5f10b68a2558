package feed

import (
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// alignment tracks whether results line up with their rows. Results carry no identity, so only their count can show
// that.
type alignment struct {
	// written counts the results so far.
	written int
	// published are the pieces that have been stored since the results last matched the rows taken.
	published []unit.Piece
	// These describe the last write that ended at the end of a batch: how many writes ago it was, how many batches
	// then had their results, and how many of published had been stored.
	writesAgo, batches, stored int
}

// note is called after each write. If isExact, the results so far are those of exactly so many batches.
func (a *alignment) note(taken consumerProgress, batches int, isExact bool) {
	if a.written == taken.rows {
		a.published = nil
	}
	a.writesAgo++
	if isExact {
		a.writesAgo = 0
		a.batches = batches
		a.stored = len(a.published)
	}
}

func (a *alignment) isOnBatch() bool { return a.writesAgo == 0 }

// suspects returns the parts to retract when results are given up before they can be counted. A script that writes
// once for each batch, and yet not up to a batch's end, has probably lost count.
func (a *alignment) suspects(taken consumerProgress) []unit.Piece {
	if owed := taken.batches - a.batches - a.writesAgo; owed < 0 || owed > 1+usualPrefetch {
		return nil
	}
	return a.published[a.stored:]
}

// A miscount shows that results have not lined up with their rows.
type miscount struct{ results, rows int }

func (m miscount) Error() string {
	if m.results > m.rows {
		return fmt.Sprintf("there are too many results: %d for the %d rows that this task has taken "+
			"from the feed since results() was called; write one for each row", m.results, m.rows)
	}
	return fmt.Sprintf(
		"there are too few results: %d for the %d rows that this task has taken from the feed; write one for each row",
		m.results, m.rows)
}
