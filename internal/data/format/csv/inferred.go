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

// evidenceOf gives the least that a sample must have shown for this feature, which is not of strings.
func evidenceOf(inferred *batch.Feature) (seen evidence) {
	switch inferred.DType {
	case batch.Bool, batch.Float32:
		seen.bools = 1
	case batch.Float64:
		seen.fractions = 1
	default:
		seen.integers = 1
	}
	seen.nulls = len(inferred.Default)
	return seen
}

// checkInferred takes a cell's text and any fault in decoding it. Its error names a feature that reads the cell.
func (d *decoder) checkInferred(text []byte, inferred *batch.Feature, fault error, scratch *[]byte) error {
	if _, isBool := parseBool(text); isBool && (inferred.DType == batch.Bool || inferred.DType == batch.Float32) {
		return fault
	}
	seen := evidenceOf(inferred)
	seen.add(text, &d.notation, scratch)
	if fault == nil && seen.dtype() != batch.String || seen.doubt != nil {
		return fault
	}
	if fault != nil && d.isList(text) {
		seen = evidenceOf(inferred)
		seen.addCell(text, &d.Form, scratch)
	}
	wider, _ := seen.feature()
	wider.Name, wider.Shape, wider.Columns, wider.Ragged = inferred.Name, inferred.Shape, inferred.Columns,
		wider.Ragged || inferred.Ragged
	if errors.Is(fault, errMissing) {
		return fmt.Errorf("%w, as in %s", fault, wider.Python())
	}
	return fmt.Errorf("%w; give the feature as %s",
		cmp.Or(fault, fmt.Errorf("would be changed by %s", inferred.DType)), wider.Python())
}

// doubtCells says which cells of the group need checkInferred although a kernel has taken them.
func (g *group) doubtCells() {
	switch g.dtype {
	case batch.Bool, batch.Float32:
		g.isDoubtful, g.holdsBools = startsLikeNumber, true
	case batch.Int64, batch.Float64:
		g.isDoubtful = isCode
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

// declineWide puts NaN, as a kernel does, in place of the values that may be rounded integers.
func declineWide[T float32 | float64](values []T) (hasDeclined bool) {
	for i, value := range values {
		if math.Abs(float64(value)) >= maxExactInteger {
			values[i], hasDeclined = T(math.NaN()), true
		}
	}
	return hasDeclined
}
