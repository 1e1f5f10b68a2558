package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/fetch"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

func (t *table) ByName() []batch.Feature {
	features := make([]batch.Feature, len(t.fields))
	for i, each := range t.fields {
		features[i] = batch.Feature{Name: each.name, DType: batch.String}
	}
	return features
}

func (*table) NewInference() format.Inference { return &inference{byName: map[string]*evidence{}} }

// An inference finds features for the columns of all its files together.
type inference struct {
	fields []*evidence
	byName map[string]*evidence
	// files counts those that have rows.
	files int
}

// evidence is what the files have shown of one field.
type evidence struct {
	name string
	// dtype is 0 while there have been only nulls.
	dtype batch.DType
	lists int
	// size is that of a vector, or 0 if it is not known to be the same in all rows.
	size int
	// files counts those with rows that have the field.
	files int
	facts
	// isOptional says that the schema allows nulls, and hasText that the field can be read as strings.
	isOptional, hasText bool
	// obstacle is why no feature can be inferred.
	obstacle string
	// surveyed takes the place of dtype, lists and the facts, if the files are surveyed.
	surveyed     format.Column
	hasDurations bool
}

func (in *inference) Start(ctx context.Context, file format.Layout) error {
	t := file.(*table)
	in.files += boolToInt(t.rows > 0)
	for _, each := range t.fields {
		key := each.name
		if in.byName[key] == nil && len(t.byName.Matches(key)) > 0 { // Hive writes names in lower case
			key = in.otherSpelling(key, t)
		}
		own, err := t.evidenceOf(ctx, each)
		if err != nil {
			return err
		}
		if known := in.byName[key]; known == nil {
			in.byName[key], in.fields = own, append(in.fields, own)
		} else if err := known.merge(own); err != nil {
			return err
		}
	}
	return nil
}

// otherSpelling returns the known name that would find a file's column, or else the column's own.
func (in *inference) otherSpelling(name string, of *table) string {
	for i := 0; i < len(in.fields) && in.files > 1; i++ {
		known := in.fields[i].name
		if matches := of.byName.Matches(known); len(matches) == 1 && of.named[matches[0]].name == name {
			return known
		}
	}
	return name
}

func (t *table) evidenceOf(ctx context.Context, of field) (*evidence, error) {
	own := &evidence{name: of.name, files: boolToInt(t.rows > 0), obstacle: t.obstacleOf(of)}
	if of.vector != nil {
		own.dtype, own.lists, own.size = batch.Float64, 1, t.vectorSizes[of.name]
		own.isOptional = own.size > 0 && t.facts[of.vector.IsDense.Index].hasNulls
		return own, nil
	}
	c := of.column
	own.dtype, own.lists, own.facts = dtypeOf(c.Type), len(c.Lists), t.facts[c.Index]
	own.isOptional = own.lists == 0 && c.Definition > 0 || own.hasNulls || own.mayHaveNulls
	own.hasText = c.Kind == schema.Decimal || c.Kind == schema.Unsigned && c.Physical == thrift.Int64
	switch {
	case own.lists > 2 && c.IsReadable():
		own.obstacle = "it holds " + describeDepth(own.lists) // with advice
	case own.obstacle != "":
	case own.dtype.IsFloat() || own.dtype == batch.String || t.rows == 0:
	case own.mayHaveNulls && !own.hasNulls || !own.hasBounds && (own.hasNulls || own.hasText):
		return own, t.sampleFacts(ctx, c, &own.facts)
	}
	return own, nil
}

// sampleFacts reads the first values of a column whose statistics leave its dtype open.
func (t *table) sampleFacts(ctx context.Context, of *schema.Column, into *facts) error {
	const sampledEntries = 1 << 16
	isNull := func(level uint8) bool {
		return level < of.Definition && (len(of.Lists) == 0 || level >= of.Lists[len(of.Lists)-1])
	}
	return t.visit(ctx, &t.groups[0], of, sampledEntries, func(values *column.Vector) {
		into.hasNulls = into.hasNulls || slices.ContainsFunc(values.Definitions, isNull)
		for i := 0; i < values.Count() && !into.hasBounds; i++ {
			into.addValue(values.Value(i), of.Type)
		}
	})
}

// visit reads a column of a row group, until it has seen so many entries.
func (t *table) visit(
	ctx context.Context, group *rowGroup, of *schema.Column, limit int, see func(*column.Vector),
) error {
	const stepRows = 64
	budget := column.Budget(column.MaxBytes)
	described := &group.chunks[of.Index]
	if err := described.check(of, group.rows); err != nil {
		return damaged(group, of.Name, err)
	}
	pages := fetch.NewRange(ctx, t.stored, described.Start, described.Limit)
	reader := column.NewReader(described.Chunk, pages, column.NewVector(of, 0), &budget, new(column.Held))
	defer reader.Close()
	for rows, entries := group.rows, 0; rows > 0 && entries < limit; rows -= stepRows {
		budget = column.MaxBytes
		values, err := reader.Read(int(min(rows, stepRows)))
		if err != nil {
			return damaged(group, of.Name, err)
		}
		entries += values.Entries
		see(values)
	}
	return nil
}

func dtypeOf(of schema.Type) batch.DType {
	switch {
	case of.Kind == schema.Null:
		return 0
	case of.Kind == schema.String:
		return batch.String
	case of.Kind == schema.Bool:
		return batch.Bool
	case of.Kind == schema.Float && of.Physical != thrift.Double:
		return batch.Float32
	case of.Kind == schema.Float || of.Scale > 0:
		return batch.Float64
	case of.Kind == schema.Signed && of.Physical == thrift.Int32:
		return batch.Int32
	default:
		return batch.Int64
	}
}

// merge widens the evidence to hold another file's too.
func (e *evidence) merge(other *evidence) error {
	switch {
	case other.files == 0 || other.dtype == 0 && other.lists <= e.lists:
		e.hasNulls = e.hasNulls || other.files > 0 && other.lists == e.lists && other.hasNulls
		e.isOptional, e.files = e.isOptional || e.hasNulls, e.files+other.files
		return nil
	case e.files == 0 || e.dtype == 0 && e.lists <= other.lists:
		other.name = e.name
		*e, *other = *other, *e
		return e.merge(other)
	case e.lists != other.lists || (e.dtype == batch.String) != (other.dtype == batch.String):
		return fmt.Errorf("its column %q holds %s, and an earlier file's holds %s; give features that leave it out",
			e.name, other.describe(), e.describe())
	case e.dtype == other.dtype:
	case e.dtype.IsFloat() || other.dtype.IsFloat():
		e.dtype = batch.Float64
	default:
		e.dtype = batch.Int64
	}
	if e.size != other.size {
		e.size = 0
	}
	e.files += other.files
	e.hasNulls, e.isOptional = e.hasNulls || other.hasNulls, e.isOptional || other.isOptional
	e.exceedsFloat, e.exceedsInt = e.exceedsFloat || other.exceedsFloat, e.exceedsInt || other.exceedsInt
	e.hasText = e.hasText && other.hasText
	if e.obstacle == "" {
		e.obstacle = other.obstacle
	}
	return nil
}

func (e *evidence) describe() string {
	return fmt.Sprint([]string{"", "lists of ", "lists of lists of "}[min(e.lists, 2)], e.dtype)
}

func (*inference) Add([]byte) error { return errors.New("a table has no records") }

func (in *inference) Features() (features []batch.Feature, remarks []string, _ error) {
	for _, each := range in.fields {
		switch {
		case each.files == 0 && in.files > 0:
		case each.obstacle != "":
			remarks = append(remarks, fmt.Sprintf("column %q is left out, since %s", each.name, each.obstacle))
		default:
			feature, remark := each.feature(each.files < in.files)
			features = append(features, feature)
			if remark != "" {
				remarks = append(remarks, fmt.Sprintf("column %q %s", each.name, remark))
			}
		}
	}
	if len(features) == 0 {
		return nil, nil, fmt.Errorf("none of its columns can be inferred: %q", remarks)
	}
	return features, remarks, nil
}

// feature follows CSV: integers and bools with gaps become floats, since only NaN cannot be mistaken for a value.
func (e *evidence) feature(mayBeAbsent bool) (feature batch.Feature, remark string) {
	feature = batch.Feature{Name: e.name, DType: e.dtype, Ragged: e.lists > 0, Nested: e.lists > 1}
	if e.size > 0 {
		feature.Ragged, feature.Shape = false, []int{e.size}
	}
	hasGaps := e.hasNulls || mayBeAbsent && !feature.Ragged
	switch {
	case e.dtype == 0:
		feature.DType, hasGaps = batch.Float64, true
	case e.dtype.IsFloat() || e.dtype == batch.String:
		hasGaps = hasGaps || e.isOptional
	case e.hasText && (e.exceedsInt || e.exceedsFloat && hasGaps):
		feature.DType, remark = batch.String, "is read as text, since no dtype holds all its numbers exactly"
	case !hasGaps:
	case e.exceedsFloat && e.lists == 0:
		feature.Ragged, feature.HoldsGaps, hasGaps = true, true, false
		remark = "has nulls, and integers that a float64 would round, so it is read as lists of one value or none"
	case e.exceedsFloat:
		hasGaps = false // a null is then an error, which asks for a default
	case e.dtype == batch.Bool:
		feature.DType, feature.HoldsBools = batch.Float32, true
	default:
		feature.DType = batch.Float64
	}
	switch {
	case !hasGaps:
		feature.MayBeAbsent = mayBeAbsent
	case feature.DType == batch.String:
		feature.Default = [][]byte{{}}
	case feature.DType == batch.Float32:
		feature.Default = [][]byte{binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.NaN())))}
	default:
		feature.Default = [][]byte{binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN()))}
	}
	return feature, remark
}

// Whole takes the only column of a joined input.
func (in *inference) Whole(name string) (batch.Feature, error) {
	features, _, err := in.Features()
	if err != nil || len(features) > 1 {
		return batch.Feature{}, errors.Join(err, fmt.Errorf("there is no column %q; give its feature columns=", name))
	}
	features[0].Columns = []batch.Source{{Name: features[0].Name}}
	return features[0], nil
}

// obstacleOf says why no feature can be inferred for a field, or returns "".
func (t *table) obstacleOf(of field) string {
	switch _, err := t.find(of.name); {
	case err != nil:
		return "another column has the same name"
	case of.vector != nil:
		return ""
	case !of.column.IsReadable():
		return "it holds " + string(of.column.Kind)
	case len(of.column.Lists) > 2:
		return fmt.Sprintf("it holds lists %d deep", len(of.column.Lists))
	default:
		return ""
	}
}
