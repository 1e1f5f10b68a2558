package parquet

import (
	"fmt"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
	"github.com/treadle-ml/treadle/internal/data/kernel"
)

// A builder makes chunks from the vectors of a plan's inputs.
type builder struct {
	*plan
	budget     *column.Budget
	isShuffled bool

	chunk *chunk
	// records are the chunk's own, unless it is shuffled. Then they are built in scratch, which stays in the cache.
	records, scratch []byte
	// spans has the chunk's rows, whose sizes grow by their lists and long strings.
	spans []batch.Span
	// run has the elements of columns that are neighbours in a record, from runOffset on, and of one size.
	run                [][]byte
	runOffset, runSize int
}

func (b *builder) build(group *rowGroup, spans []batch.Span) (*chunk, error) {
	b.chunk, b.spans, b.run = &chunk{}, spans, b.run[:0]
	size := len(spans) * b.layout.stride()
	if err := b.budget.Spend(size); err != nil {
		return nil, fmt.Errorf("row group %d: %w", group.number, err)
	}
	if b.isShuffled {
		b.scratch = pool.Resize(b.scratch, size)
		b.records = b.scratch
	} else {
		b.records = b.chunk.borrow(size)
	}
	for i := range b.outputs {
		out := &b.outputs[i]
		for element, from := range out.sources {
			var err error
			if out.isList {
				err = b.addList(out, from)
			} else {
				err = b.addScalars(from, b.layout.offsets[out.index]+element*from.size)
			}
			if err != nil {
				return nil, damaged(group, from.Name, err)
			}
		}
	}
	b.storeRun()
	b.takeTexts()
	b.chunk.records = b.records
	if b.isShuffled {
		b.chunk.records = b.keep(b.records)
	}
	return b.chunk, nil
}

// keep returns a copy that belongs to the chunk.
func (b *builder) keep(buffer []byte) []byte {
	copied := b.chunk.borrow(len(buffer))
	if b.isShuffled {
		kernel.CopyUncached(copied, buffer)
	} else {
		copy(copied, buffer)
	}
	return copied
}

func (b *builder) release() {
	b.plan.release()
	pool.Put(b.scratch)
	b.scratch = nil
}

// fail keeps a row's first fault, for whoever gathers the row.
func (b *builder) fail(row int, cause error) {
	if b.chunk.faults == nil {
		b.chunk.faults = make([]error, len(b.spans))
	}
	if b.chunk.faults[row] == nil {
		b.chunk.faults[row] = cause
	}
}

func (b *builder) addScalars(from *source, offset int) error {
	elements, err := b.convert(from)
	if err != nil {
		return err
	}
	elements = from.transformed(elements)
	levels, size := from.vector.Definitions, from.size
	if len(elements) < len(b.spans)*size {
		elements = from.withNulls(elements, levels)
		for row := 0; from.fill == nil && row < len(levels); row++ {
			if levels[row] != from.Definition {
				b.fail(row, from.errNull)
			}
		}
	}
	if b.hasLongStrings(from) {
		views := pool.As[column.View](elements)
		for row := range views {
			b.spans[row].End += longBytes(views[row : row+1])
		}
	}
	if size != b.runSize || offset != b.runOffset+len(b.run)*size {
		b.storeRun()
		b.runOffset, b.runSize = offset, size
	}
	b.run = append(b.run, elements)
	return nil
}

func (b *builder) storeRun() {
	if len(b.run) > 0 {
		kernel.Interleave(b.records[b.runOffset:], b.layout.stride(), b.run, b.runSize)
	}
	b.run = b.run[:0]
}

// convert returns an element for each value that is not null, and fails the rows of those that do not fit.
func (b *builder) convert(from *source) ([]byte, error) {
	elements, err := from.convert(from.vector, b.budget)
	for _, each := range from.faults.found {
		b.fail(each.row, fmt.Errorf("%s: %w", from.label, each.cause))
	}
	return elements, err
}

// withNulls returns an element for each level, with the source's fill for those that are null.
func (s *source) withNulls(elements []byte, levels []uint8) []byte {
	s.filled = pool.Resize(s.filled, len(levels)*s.size)
	switch s.size {
	case 1:
		spread[uint8](s, elements, levels)
	case 4:
		spread[uint32](s, elements, levels)
	case 8:
		spread[uint64](s, elements, levels)
	default:
		spread[column.View](s, elements, levels)
	}
	return s.filled
}

func spread[T any](s *source, elements []byte, levels []uint8) {
	var fill T
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&fill)), s.size), s.fill)
	values := pool.As[T](elements[:cap(elements)])[:len(elements)/s.size]
	kernel.Spread(pool.As[T](s.filled), values, levels, s.Definition, fill)
}

func (b *builder) hasLongStrings(from *source) bool {
	return from.to == batch.String && from.early == nil &&
		(from.vector.HasLongStrings() || from.texts.HasLongStrings() || b.defaults.HasLongStrings())
}

func longBytes(views []column.View) (total uint32) {
	for i := range views {
		if views[i].IsLong() {
			_, _, size := views[i].Place()
			total += size
		}
	}
	return total
}

// takeTexts gives the chunk the long strings that its views refer to.
func (b *builder) takeTexts() {
	take := func(texts *column.Texts) {
		if b.chunk.texts == nil && texts.HasLongStrings() {
			b.chunk.texts = make([][]byte, b.texts)
		}
		if texts.HasLongStrings() && b.chunk.texts[texts.First+1] == nil {
			b.chunk.texts[texts.First], b.chunk.texts[texts.First+1] = texts.Dictionary, b.keep(texts.Own)
		}
	}
	take(&b.defaults)
	for i := range b.outputs {
		for _, from := range b.outputs[i].sources {
			if from.early != nil {
				continue
			}
			if from.to == batch.String {
				take(&from.texts)
			}
			if from.Kind == schema.String {
				take(&from.vector.Texts)
			}
		}
	}
}
