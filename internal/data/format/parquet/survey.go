package parquet

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/column"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// Survey implements [format.TableInference].
func (in *inference) Survey(ctx context.Context, file format.Layout) error {
	t := file.(*table)
	if t.rows == 0 {
		return nil
	}
	in.files++
	leaves := slices.DeleteFunc(slices.Clone(t.elements[1:]), func(each thrift.SchemaElement) bool {
		return !each.Type.Valid || each.NumChildren.V > 0
	})
	for _, each := range t.fields {
		key := each.name
		if in.byName[key] == nil {
			key = in.otherSpelling(key, t)
		}
		if in.byName[key] == nil {
			in.byName[key] = &evidence{name: key}
			in.fields = append(in.fields, in.byName[key])
		}
		known := in.byName[key]
		known.obstacle = cmp.Or(known.obstacle, t.obstacleOf(each))
		if known.obstacle != "" {
			continue
		}
		own, err := t.survey(ctx, each, leaves)
		if err == nil && known.files > 0 {
			own, err = mergeColumns(known.surveyed, own)
		}
		if err != nil {
			return err
		}
		known.surveyed, known.files = own, known.files+1
		known.hasDurations = known.hasDurations || each.column != nil && each.column.Kind == schema.Duration
	}
	return nil
}

// Columns implements [format.TableInference].
func (in *inference) Columns() (columns []format.Column, remarks []string) {
	for _, each := range in.fields {
		if each.obstacle != "" {
			remarks = append(remarks, fmt.Sprintf("column %q is left out, since %s", each.name, each.obstacle))
			continue
		}
		own := each.surveyed
		if each.hasDurations {
			remarks = append(remarks, fmt.Sprintf("column %q holds durations, which become microseconds", each.name))
		}
		own.HasNullLists = own.Lists > 0 && (own.HasNullLists || each.files < in.files)
		columns = append(columns, own)
	}
	return columns, remarks
}

func (t *table) survey(ctx context.Context, of field, leaves []thrift.SchemaElement) (own format.Column, err error) {
	if of.vector != nil {
		return format.Column{
			Name: of.name, DType: batch.Float64, Lists: 1, IsFlattened: true,
			HasNullLists: t.facts[of.vector.IsDense.Index].hasNulls,
		}, nil
	}
	c, known := of.column, t.facts[of.column.Index]
	own = format.Column{
		Name: of.name, DType: dtypeOf(c.Type), Meaning: meaningOf(c, &leaves[c.Index]), Lists: len(c.Lists),
	}
	own.IsFlattened = strings.Contains(of.name, ".") &&
		!slices.ContainsFunc(t.elements, func(each thrift.SchemaElement) bool { return each.Name == of.name })
	if own.Kind.IsNumberAsText() {
		own.DType = batch.String
	}
	lacksBounds := own.Kind.IsNumberAsText() && c.Scale == 0 && !known.hasBounds
	mayBeFine := c.Unit == time.Nanosecond || c.Physical == thrift.Int96
	see := func(values *column.Vector) {
		for _, level := range values.Definitions {
			if own.Lists > 0 && level < c.Definition && !slices.Contains(c.Lists, level+1) {
				isItem := level >= c.Lists[own.Lists-1]
				own.HasNullItems, own.HasNullLists = own.HasNullItems || isItem, own.HasNullLists || !isItem
			}
		}
		for i := 0; i < values.Count() && lacksBounds; i++ {
			known.addValue(values.Value(i), c.Type)
		}
		for i := 0; i < values.Count() && mayBeFine; i++ {
			own.HasNanoseconds = own.HasNanoseconds || readInteger(values.Value(i)[:8])%1000 != 0
		}
	}
	for i := 0; i < len(t.groups) && err == nil && (own.Lists > 0 || lacksBounds || mayBeFine); i++ {
		err = t.visit(ctx, &t.groups[i], c, math.MaxInt, see)
	}
	own.ExceedsInt = known.exceedsInt && own.Kind.IsNumberAsText()
	return own, err
}

func meaningOf(of *schema.Column, element *thrift.SchemaElement) (meaning batch.Meaning) {
	const mostDigits = 76
	digits, isUTC := element.Precision.V, true
	switch logical := element.LogicalType.Value.(type) {
	case *thrift.DecimalType:
		digits = logical.Precision
	case *thrift.TimeType:
		isUTC = logical.IsAdjustedToUTC
	case *thrift.TimestampType:
		isUTC = logical.IsAdjustedToUTC
	}
	isPlain := !element.ConvertedType.Valid && element.LogicalType.Value == nil
	switch {
	case of.Kind == schema.Decimal:
		meaning.Kind, meaning.Scale = batch.Decimals, of.Scale
		meaning.Digits = min(max(int(digits), of.Scale, 1), mostDigits)
	case of.Kind == schema.Unsigned && of.Physical == thrift.Int64:
		meaning.Kind = batch.Uint64s
	case of.Kind == schema.Date:
		meaning.Kind = batch.Dates
	case of.Kind == schema.Time:
		meaning.Kind, meaning.IsUTC = batch.Times, isUTC
	case of.Kind == schema.Timestamp:
		meaning.Kind, meaning.IsUTC = batch.Timestamps, isUTC
	case of.Kind == schema.String && (isPlain || of.Physical == thrift.FixedLenByteArray):
		meaning.Kind = batch.Bytes
	}
	return meaning
}

// mergeColumns returns a column that holds the values of an earlier file and of a later one.
func mergeColumns(a, b format.Column) (format.Column, error) {
	merged := a
	switch {
	case b.DType == 0 && b.Lists <= a.Lists:
		merged.HasNullLists = a.HasNullLists || b.Lists < a.Lists
	case a.DType == 0 && a.Lists <= b.Lists:
		merged.DType, merged.Meaning, merged.Lists = b.DType, b.Meaning, b.Lists
		merged.HasNullLists = a.HasNullLists || a.Lists < b.Lists
	case describeColumn(a) != describeColumn(b):
		return merged, fmt.Errorf("its column %q holds %s, and an earlier file's holds %s; convert them apart",
			b.Name, describeColumn(b), describeColumn(a))
	case a.DType == b.DType:
		merged.Kind, merged.Scale = cmp.Or(a.Kind, b.Kind), max(a.Scale, b.Scale)
		merged.Digits = max(a.Digits-a.Scale, b.Digits-b.Scale) + merged.Scale
	case a.DType.IsFloat() || b.DType.IsFloat():
		merged.DType = batch.Float64
	default:
		merged.DType = batch.Int64
	}
	merged.HasNullLists, merged.HasNullItems = merged.HasNullLists || b.HasNullLists, a.HasNullItems || b.HasNullItems
	merged.ExceedsInt, merged.HasNanoseconds = a.ExceedsInt || b.ExceedsInt, a.HasNanoseconds || b.HasNanoseconds
	merged.IsFlattened = a.IsFlattened || b.IsFlattened
	return merged, nil
}

// describeColumn is the same for columns that can be merged.
func describeColumn(of format.Column) string {
	values := "numbers"
	switch {
	case of.Kind == batch.Timestamps && !of.IsUTC:
		values = "local timestamps"
	case of.Kind != "" && of.Kind != batch.Bytes:
		values = string(of.Kind)
	case of.DType == batch.String:
		values = "strings"
	case of.DType == batch.Bool:
		values = "bools"
	}
	return strings.Repeat("lists of ", of.Lists) + values
}
