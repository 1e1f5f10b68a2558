package boundary

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A walk is the marks that one framing of a segment has found. It keeps only their differences, which are small, and
// which hold whatever lies before the segment.
type walk struct {
	// start is the offset of the first mark.
	start int64
	steps []byte
}

func pack(marks []unit.Mark) walk {
	var steps []byte
	for i, next := range marks[1:] {
		before := marks[i]
		steps = binary.AppendVarint(steps, next.Offset-before.Offset)
		steps = binary.AppendVarint(steps, next.Position-before.Position)
		steps = binary.AppendVarint(steps, next.Rows-before.Rows)
		steps = binary.AppendVarint(steps, next.Sizes-before.Sizes)
	}
	return walk{marks[0].Offset, slices.Clone(steps)}
}

// after gives the marks that follow the first.
func (w walk) after(mark unit.Mark) iter.Seq[unit.Mark] {
	return func(yield func(unit.Mark) bool) {
		for steps := w.steps; len(steps) > 0; {
			for _, field := range [...]*int64{&mark.Offset, &mark.Position, &mark.Rows, &mark.Sizes} {
				step, size := binary.Varint(steps)
				*field, steps = *field+step, steps[size:]
			}
			if !yield(mark) {
				return
			}
		}
	}
}
