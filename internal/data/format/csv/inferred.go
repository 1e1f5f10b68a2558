package csv

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// An inferred dtype rests on a sample. A later cell is held to the same rules: if it would have made its
// column one of strings, then reading it as a number would change it.

// evidenceOf gives the least that a sample must have shown for this feature to be inferred. It is not for strings.
func evidenceOf(inferred *batch.Feature) (seen Evidence) {
	switch inferred.DType {
	case batch.Bool, batch.Float32:
		seen.Bools = 1
	case batch.Float64:
		seen.fractions = 1
	default:
		seen.Integers = 1
	}
	seen.Nulls = len(inferred.Default)
	return seen
}

// checkInferred takes a cell's text and any fault in decoding it. If the inferred dtype cannot hold the cell unchanged,
// the error suggests a feature that can.
func (d *decoder) checkInferred(text []byte, inferred *batch.Feature, fault error, scratch *[]byte) error {
	if _, isBool := parseBool(text); isBool && (inferred.DType == batch.Bool || inferred.DType == batch.Float32) {
		return fault
	}
	seen := evidenceOf(inferred)
	seen.add(text, &d.Notation, scratch)
	if fault == nil && seen.dtype() != batch.String || seen.ambiguity != nil {
		return fault
	}
	if fault != nil && d.IsList(text) {
		seen = evidenceOf(inferred)
		seen.AddCell(text, &d.Format, scratch)
	}
	wider, _ := seen.Feature()
	wider.Name, wider.Shape, wider.Columns = inferred.Name, inferred.Shape, inferred.Columns
	wider.Ragged = wider.Ragged || inferred.Ragged
	if errors.Is(fault, errMissing) {
		return fmt.Errorf("%w, as in %s", fault, wider.Python())
	}
	return fmt.Errorf("%w; give the feature as %s",
		cmp.Or(fault, fmt.Errorf("would be changed by %s", inferred.DType)), wider.Python())
}

// setRecheck chooses which cells of the group need checkInferred even after a kernel has decoded them.
func (g *group) setRecheck() {
	switch g.dtype {
	case batch.Bool, batch.Float32:
		g.needsRecheck, g.holdsBools = startsLikeNumber, true
	case batch.Int64, batch.Float64:
		g.needsRecheck = isCode
	}
}

func isCode(cell []byte) bool { return hasLeadingZero(cell) || isPower(cell) }

func startsLikeNumber(cell []byte) bool { return len(cell) > 0 && cell[0] <= '9' }

func hasLeadingZero(cell []byte) bool {
	if len(cell) > 0 && cell[0] == '-' {
		cell = cell[1:]
	}
	return len(cell) > 1 && cell[0] == '0' && cell[1]-'0' < 10
}

// declineWide replaces the values that may be rounded integers with NaN, which is how a kernel declines a float.
func declineWide[T float32 | float64](values []T) (hasDeclined bool) {
	for i, value := range values {
		if math.Abs(float64(value)) >= maxExactInteger {
			values[i], hasDeclined = T(math.NaN()), true
		}
	}
	return hasDeclined
}
