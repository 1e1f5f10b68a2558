package summary

import (
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// Splits divide a listing so that no two read the same rows, however many tasks take them.
type Splits struct {
	plan  *plan.Plan
	count int
}

// NewSplits takes the sample that [Reader.Examine] has returned.
func NewSplits(files *unit.Listing, sample unit.Sample) *Splits {
	// With one member no file is cut into stripes, each of which would read all of it.
	layout := plan.Choose(files, plan.Demand{Members: 1, Epochs: 1, Lanes: 1, Sample: sample})
	// Small data is worth sharing too, since counting costs more than reading. But cutting its files is not.
	const wantedSplits = 64
	var total int64
	for i := range files.Len() {
		total += files.Size(i)
	}
	if !layout.IsSeekable || files.Overview().Largest.Size <= total/int64(layout.Splits) {
		layout.IsSeekable, layout.Splits = false, max(layout.Splits, min(files.Len(), wantedSplits))
	}
	return &Splits{plan: plan.New(files, layout, 0, 0), count: layout.Splits}
}

// Len is the number of splits.
func (s *Splits) Len() int { return s.count }

// At returns a split's units. It may have none.
func (s *Splits) At(number int) []unit.Unit { return slices.Concat(s.plan.Split(number).Lanes...) }
