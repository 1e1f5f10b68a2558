// Package summary computes the statistics of a feed's features, exactly and in bounded memory.
//
//	splits ─► blocks ─► batches ─┬─► moments ─────────┐
//	splits.go read.go  columns.go└─► counts of tokens ┴─► Summary ─► part.go ─► another Summary ─► answer.go
//
// A [Summary] holds only counts, extremes and sums that are never rounded. So summaries can be added up in any order
// and any grouping, and the answer has the same bits however the rows were divided among threads and tasks.
//
// Start reading at [Reader.Summarize], which does it all in one process. Package pass shares the work among tasks.
package summary

import (
	"sync"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/summary/internal/tally"
)

// A Summary describes some of a feed's rows. It must be closed.
type Summary struct {
	reader  *Reader
	columns []column
	tokens  *tally.Tally
	// An element's moments are guarded by one of these locks, chosen by its number.
	locks [64]sync.Mutex

	mu            sync.Mutex
	rows, badRows int
}

// A column is what is known of one feature.
type column struct {
	*batch.Feature
	count, missing atomic.Int64
	// moments has an entry for each element of the shape, unless the feature is of strings.
	moments []moments
	// hasTooMany says that the feature has outgrown the default limits, so that its tokens are no longer counted.
	hasTooMany atomic.Bool
}

// NewSummary returns a summary of no rows.
func (r *Reader) NewSummary() *Summary {
	s := &Summary{reader: r, columns: make([]column, len(r.features))}
	for i := range r.features {
		feature := &r.features[i]
		s.columns[i].Feature = feature
		if feature.DType != batch.String {
			s.columns[i].moments = make([]moments, feature.Width())
		}
	}
	if r.settings.MaxTokens == 0 {
		s.tokens = tally.New(r.settings.SpillFolder, s.newLimit)
	} else {
		s.tokens = tally.New(r.settings.SpillFolder, nil)
	}
	return s
}

// BadRows is how many rows have been skipped under max_bad_rows.
func (s *Summary) BadRows() int { return s.badRows }

// Close frees the disk that the summary has spilled to.
func (s *Summary) Close() { s.tokens.Close() }
