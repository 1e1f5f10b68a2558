package parquet

import (
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// isTransformedEarly says that chunks hold a feature's results. Then a dictionary's entries are transformed once each,
// and shuffled rows are shorter. The other features are transformed in their batch. The long strings of such a
// feature do not count in a row's size, so stored positions depend on this choice.
func isTransformedEarly(feature *batch.Feature) bool {
	hasScalarColumns := len(feature.Shape) == 0 || len(feature.Columns) > 1
	return feature.Transformer != nil && !feature.Transformer.MayFail() && !feature.Ragged && hasScalarColumns &&
		feature.Transformer.Narrow().DType().Size() <= elementSize(feature.DType)
}

// asInChunks returns the features with the dtypes that chunks hold.
func asInChunks(features []batch.Feature) []batch.Feature {
	held := slices.Clone(features)
	for i := range held {
		if isTransformedEarly(&features[i]) {
			held[i].DType = features[i].Transformer.Narrow().DType()
		}
	}
	return held
}

// An earlyTransform transforms the column that gives one element of a feature.
type earlyTransform struct {
	transformer batch.Transformer
	element     int
	results     []byte
}

// apply takes elements of a size. It cannot fail.
func (t *earlyTransform) apply(out, elements []byte, size int, texts *column.Texts) {
	_ = t.transformer.Apply(out, batch.Input{Data: elements, Size: size, Long: texts, First: t.element})
}

// transformEarly makes the source give results, also in place of nulls.
func (s *source) transformEarly(feature *batch.Feature, element int, defaults *column.Texts) {
	s.early = &earlyTransform{transformer: feature.Transformer.Narrow(), element: element}
	s.size = s.early.transformer.DType().Size()
	if s.fill != nil {
		value, result := pool.Get(len(s.fill)), pool.Get(s.size)
		defer pool.Put(value)
		defer pool.Put(result)
		copy(value, s.fill)
		s.early.apply(result, value, len(value), defaults)
		s.fill = slices.Clone(result)
	}
}

// leaveToReaders has a column transformed as its pages are read, if its values need no conversion and nothing else
// needs them.
func (p *plan) leaveToReaders() {
	for _, out := range p.outputs {
		for _, from := range out.sources {
			isAsStored := from.decode == nil && from.cast == nil && from.Kind != schema.Bool
			if from.early != nil && isAsStored && from.users == 1 && !from.isFiltered {
				from.recoding = column.Recoding{Width: from.size, Apply: func(out []byte, stored *column.Vector) {
					from.early.apply(out, stored.Values, stored.Width, &stored.Texts)
				}}
			}
		}
	}
}

// transformed returns the results of the source's converted elements, which are valid until the next call.
func (s *source) transformed(elements []byte) []byte {
	if s.early == nil || s.recoding.Apply != nil {
		return elements
	}
	size, texts := elementSize(s.to), &s.texts
	if s.Kind == schema.String {
		texts = &s.vector.Texts
	}
	s.early.results = pool.Resize(s.early.results, len(elements)/size*s.size)
	s.early.apply(s.early.results, elements, size, texts)
	return s.early.results
}
