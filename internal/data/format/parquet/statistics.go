package parquet

import (
	"math"

	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/meta"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// statistics are those of a column chunk that can be trusted.
type statistics struct {
	// nulls counts empty lists too.
	nulls    int64
	hasNulls bool
	// least and greatest are as a plain page has values. Those of strings may have been shortened.
	least, greatest []byte
	hasBounds       bool
}

func statisticsOf(footer *meta.Footer, group int, of *schema.Column) statistics {
	stored := &footer.RowGroups[group].Columns[of.Index].Pages.Statistics
	isCounted := stored.Nulls.Valid && stored.Nulls.V >= 0
	known := statistics{nulls: stored.Nulls.V, hasNulls: isCounted || of.Definition == 0}
	isArray := of.Physical == thrift.ByteArray || of.Physical == thrift.FixedLenByteArray
	least, greatest := stored.Min, stored.Max
	switch hasOrder := of.Index < len(footer.ColumnOrders) && footer.ColumnOrders[of.Index].OfType.Valid; {
	// Writers have disagreed on how these two are ordered.
	case of.Physical == thrift.Int96 || of.Kind == schema.Decimal && isArray || !of.IsReadable():
		return known
	case hasOrder && least.Valid && greatest.Valid:
	case isArray || of.Kind == schema.Unsigned:
		return known
	default:
		least, greatest = stored.OldMin, stored.OldMax
	}
	known.least, known.greatest = []byte(least.V), []byte(greatest.V)
	isValue := func(bound []byte) bool {
		return of.Kind == schema.String || len(bound) == of.StoredWidth() && !isNaN(bound, of.Type)
	}
	known.hasBounds = least.Valid && greatest.Valid && isValue(known.least) && isValue(known.greatest)
	return known
}

// facts are what a file's statistics say about the dtype that a column needs.
type facts struct {
	// hasNulls is sure, and mayHaveNulls says that only the pages can tell.
	hasNulls, mayHaveNulls bool
	// exceedsFloat says that a float64 would round one of its integers, and exceedsInt that an int64 cannot hold one.
	// Without hasBounds, only the pages can tell.
	exceedsFloat, exceedsInt, hasBounds bool
}

func factsOf(columns []*schema.Column, footer *meta.Footer) []facts {
	all := make([]facts, len(columns))
	for i, each := range columns {
		own := &all[i]
		own.hasBounds = true
		for group, described := range footer.RowGroups {
			if described.Rows > 0 {
				own.add(statisticsOf(footer, group, each), each)
			}
		}
	}
	return all
}

func (f *facts) add(known statistics, of *schema.Column) {
	if lists := len(of.Lists); lists == 0 {
		f.hasNulls = f.hasNulls || known.hasNulls && known.nulls > 0
		f.mayHaveNulls = f.mayHaveNulls || !known.hasNulls
	} else if of.Definition > of.Lists[lists-1] {
		f.mayHaveNulls = f.mayHaveNulls || !known.hasNulls || known.nulls > 0
	}
	if of.Physical == thrift.Int32 || !isWhole(of.Type) {
		return
	}
	f.hasBounds = f.hasBounds && known.hasBounds
	if known.hasBounds {
		f.addValue(known.least, of.Type)
		f.addValue(known.greatest, of.Type)
	}
}

// isWhole says that a column is delivered as integers.
func isWhole(of schema.Type) bool {
	return of.Scale == 0 && of.IsReadable() &&
		of.Kind != schema.Float && of.Kind != schema.String && of.Kind != schema.Bool && of.Kind != schema.Null
}

func (f *facts) addValue(value []byte, of schema.Type) {
	number, fits := exactReader(of, calendar{})(value).asInt64()
	size := math.Abs(float64(number))
	if of.Unit > 0 {
		size *= float64(of.Unit.Nanoseconds()) / 1000
	}
	f.exceedsInt, f.exceedsFloat = f.exceedsInt || !fits, f.exceedsFloat || !fits || size >= 1<<53
}
