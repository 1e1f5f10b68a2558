package parquet

import (
	"errors"
	"fmt"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/pool"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// absent stands for a column that a file lacks, and for an element that a folder will give.
var absent = &schema.Column{Index: -1, Type: schema.Type{Physical: thrift.Int32, Kind: schema.Null}, Definition: 1}

// A plan says which of a file's columns make which features. It has the buffers of one reader.
type plan struct {
	layout recordLayout
	// readBytes is the size that a record has without transforms. Stored positions depend on it.
	readBytes int
	outputs   []output
	// inputs has each column that is read once, and byColumn finds them.
	inputs   []*input
	byColumn map[*schema.Column]*input
	// defaults has the features' long defaults, and texts counts all the texts that a chunk may have.
	defaults column.Texts
	texts    int
	remark   format.Remark
}

// An input is a column that is read.
type input struct {
	*schema.Column
	firstText int
	// isFiltered says that the filter reads it.
	isFiltered bool
	// users counts its sources, and recoding is set if the only one leaves its transform to the reader.
	users    int
	recoding column.Recoding

	// reader is nil until the column is needed in a row group, and has then come as far as row.
	reader *column.Reader
	row    int64
	vector *column.Vector
}

// An output is a feature that the file has a part in.
type output struct {
	*batch.Feature
	index int
	// sources has a column for each element, unless isList says that its one column gives them all.
	sources []*source
	isList  bool
	// sparse is set if that column is the values of a vector.
	sparse *sparseInputs
	// defaults are the feature's, as elements of a chunk.
	defaults [][]byte
	shape    shape
}

// A source is a column on its way into one feature.
type source struct {
	*input
	converter
	// early is nil unless the feature [isTransformedEarly], and size is that of an element in a chunk.
	early *earlyTransform
	size  int
	// errNull is the fault of a null that has no default.
	errNull error
	// fill takes the place of a null, or is nil if that is a fault. filled has the latest elements with their nulls.
	fill, filled []byte
	label        string
}

func (t *table) newPlan(features []batch.Feature) (*plan, error) {
	p := &plan{
		layout: layoutOf(asInChunks(features)), readBytes: layoutOf(features).size(),
		byColumn: map[*schema.Column]*input{},
	}
	p.defaults.First = p.newTexts()
	for _, each := range t.filter.columns {
		p.inputOf(each).isFiltered = true
	}
	for i := range features {
		if p.layout.sizeOf(i) == 0 || t.rows == 0 {
			continue
		}
		if err := p.addOutput(t, &features[i], i); err != nil {
			return nil, fmt.Errorf("feature %q: %w", features[i].Name, err)
		}
	}
	p.leaveToReaders()
	return p, nil
}

// newTexts returns the first of the two numbers that a [column.Texts] takes.
func (p *plan) newTexts() uint32 {
	p.texts += 2
	return uint32(p.texts - 2)
}

func (p *plan) inputOf(own *schema.Column) *input {
	if p.byColumn[own] == nil {
		added := &input{Column: own}
		if own.HasStrings() {
			added.firstText = int(p.newTexts())
		}
		p.byColumn[own], p.inputs = added, append(p.inputs, added)
	}
	return p.byColumn[own]
}

func sourcesOf(feature *batch.Feature) []batch.Source {
	if len(feature.Columns) == 0 {
		return []batch.Source{{Name: feature.ExampleKey()}}
	}
	return feature.Columns
}

func mayBeAbsent(feature *batch.Feature) bool { return len(feature.Default) > 0 || feature.MayBeAbsent }

func (p *plan) addOutput(t *table, feature *batch.Feature, index int) error {
	out := output{Feature: feature, index: index}
	for _, value := range feature.Default {
		out.defaults = append(out.defaults, p.elementOf(value, feature.DType))
	}
	named := sourcesOf(feature)
	if len(named) > 1 && (feature.Ragged || len(named) != feature.Width()) {
		return fmt.Errorf("columns= names %d columns, which is not one for each element of its shape", len(named))
	}
	for element, each := range named {
		found, err := p.findField(t, each, feature)
		if err != nil {
			return err
		}
		if found.vector != nil {
			found.column, out.sparse = found.vector.Values, p.sparseInputsOf(found.vector)
		}
		added, err := p.newSource(t, found, feature)
		if err != nil {
			return err
		}
		if each.IsPartition {
			added.fill = make([]byte, elementSize(feature.DType))
		} else if len(out.defaults) > 0 {
			added.fill = out.defaults[element%len(out.defaults)]
		}
		if isTransformedEarly(feature) {
			added.transformEarly(feature, element, &p.defaults)
		}
		out.sources = append(out.sources, added)
		out.isList = feature.Ragged || len(named) < feature.Width() || len(found.column.Lists) > 0
		if err := checkShape(found, feature, len(named)); err != nil {
			return err
		}
	}
	p.outputs = append(p.outputs, out)
	return nil
}

func (p *plan) elementOf(value []byte, dtype batch.DType) []byte {
	if dtype != batch.String {
		return value
	}
	padded, view := pool.Get(len(value)), new(column.View)
	defer pool.Put(padded)
	copy(padded, value)
	p.defaults.Set(view, padded)
	return view[:]
}

func (p *plan) findField(t *table, named batch.Source, feature *batch.Feature) (field, error) {
	if named.IsPartition {
		return field{name: named.Name, column: absent}, nil
	}
	if named.Name == "" {
		return field{}, fmt.Errorf("columns= has the index %d, but Parquet's columns are picked by name, "+
			"since their order may differ from file to file", named.Index)
	}
	found, err := t.find(named.Name)
	missing, isMissing := errors.AsType[*missingError](err)
	switch {
	case !isMissing:
		return found, err
	case !mayBeAbsent(feature) && feature.Ragged:
		return field{}, fmt.Errorf("%w; if only some files have it, give the feature default=[]", err)
	case !mayBeAbsent(feature):
		return field{}, fmt.Errorf("%w; if only some files have it, give the feature a default", err)
	case p.remark.Text == "" && !t.isInferred:
		content := "has its default"
		if feature.Ragged {
			content = "is empty"
		}
		p.remark = format.Remark{
			Topic: "missing column " + named.Name,
			Text:  fmt.Sprintf(": %s, so feature %q %s in all of the file's rows", missing, feature.Name, content),
		}
	}
	return field{name: named.Name, column: absent}, nil
}

func (p *plan) newSource(t *table, from field, feature *batch.Feature) (*source, error) {
	added := &source{
		input: p.inputOf(from.column),
		converter: converter{
			from: from.column.Type, to: feature.DType, calendar: t.calendar, mustBeExact: t.isInferred,
		},
		size:  elementSize(feature.DType),
		label: fmt.Sprintf("feature %q", feature.Name),
	}
	added.users++
	if from.name != feature.Name {
		added.label += fmt.Sprintf(", column %q", from.name)
	}
	added.errNull = errors.New(added.label + ": it is null; give the feature a default")
	if feature.DType == batch.String && from.column.Kind != schema.String {
		added.texts.First = p.newTexts()
	}
	if err := added.prepare(); err != nil {
		return nil, fmt.Errorf("column %q: %w", from.name, err)
	}
	return added, nil
}

// checkShape refuses a column that could fill the feature in no row.
func checkShape(from field, feature *batch.Feature, columns int) error {
	lists := len(from.column.Lists)
	dimensions := len(feature.Shape) + boolToInt(feature.Ragged) + boolToInt(feature.Nested)
	switch {
	case from.column.Kind == schema.Null && lists == 0:
		return nil
	case lists > 0 && columns > 1:
		return fmt.Errorf("column %q holds lists, so it must be a feature of its own", from.name)
	case lists > dimensions || lists < 2 && feature.Nested:
		return fmt.Errorf("column %q holds %s", from.name, describeDepth(lists))
	case lists == 0 && columns < feature.Width():
		return fmt.Errorf("column %q has one value in a row, and the shape %v needs %d",
			from.name, feature.Shape, feature.Width())
	}
	return nil
}

func describeDepth(lists int) string {
	switch lists {
	case 0:
		return "one value in a row; leave out the shape"
	case 1:
		return "lists; give the feature shape=[None], or their length if all have the same"
	case 2:
		return "lists of lists; give the feature shape=[None, None], or their lengths if all have the same"
	default:
		return fmt.Sprintf("lists %d deep; give the feature a shape of as many sizes, of which two may be None", lists)
	}
}

func (p *plan) release() {
	for _, each := range p.outputs {
		for _, from := range each.sources {
			from.release()
			pool.Put(from.filled)
			from.filled = nil
			if from.early != nil {
				pool.Put(from.early.results)
				from.early.results = nil
			}
		}
	}
}
