package boundary

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A walk is the boundaries that one framing of a segment has found. It keeps only their differences, which are small,
// and which hold whatever lies before the segment.
type walk struct {
	// start is the offset of the first boundary.
	start int64
	steps []byte
}

func pack(boundaries []unit.Boundary) walk {
	var steps []byte
	for i, next := range boundaries[1:] {
		before := boundaries[i]
		steps = binary.AppendVarint(steps, next.Offset-before.Offset)
		steps = binary.AppendVarint(steps, next.Position-before.Position)
		steps = binary.AppendVarint(steps, next.Rows-before.Rows)
		steps = binary.AppendVarint(steps, next.Sizes-before.Sizes)
	}
	return walk{boundaries[0].Offset, slices.Clone(steps)}
}

// after gives the boundaries that follow the first.
func (w walk) after(boundary unit.Boundary) iter.Seq[unit.Boundary] {
	return func(yield func(unit.Boundary) bool) {
		for steps := w.steps; len(steps) > 0; {
			for _, field := range [...]*int64{&boundary.Offset, &boundary.Position, &boundary.Rows, &boundary.Sizes} {
				step, size := binary.Varint(steps)
				*field, steps = *field+step, steps[size:]
			}
			if !yield(boundary) {
				return
			}
		}
	}
}
