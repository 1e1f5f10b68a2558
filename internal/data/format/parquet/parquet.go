// Package parquet reads Apache Parquet files.
//
//	footer ─► table ─► plan ─► column.Reader ─► filter ─► convert ─► chunk ─► gather ─► batch
//	footer.go         plan.go  for each column  filter.go  convert.go  build.go  gather.go
//
// Start reading at [Format], and then at read.go, which has the loop over row groups. A chunk holds its rows one after
// another, in the features' own dtypes. So a shuffled batch costs a cache miss for each row, and not for each value.
package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/parquet/internal/schema"
)

// Option is the value of format= that asks for Parquet.
const Option = "parquet"

// A file starts and ends with magic. One whose footer is encrypted has encryptedMagic instead.
const magic, encryptedMagic = "PAR1", "PARE"

// Format implements [format.Format] and [format.Columnar].
type Format struct{}

// Naming implements [format.Format].
func (Format) Naming() format.Naming {
	return format.Naming{Options: []string{Option}, Title: "Parquet", Predicate: "is Parquet"}
}

// IsUsualName implements [format.Columnar].
func (Format) IsUsualName(name string) bool {
	return slices.Contains([]string{".parquet", ".parq", ".pq"}, strings.ToLower(path.Ext(name)))
}

// Claims implements [format.Format]. A CSV header may start with the magic too, but no text goes on like Thrift.
func (f Format) Claims(file *format.Source) bool {
	const firstThriftField = "\x15"
	head := file.Head
	if !bytes.HasPrefix(head, []byte(magic)) && !bytes.HasPrefix(head, []byte(encryptedMagic)) {
		return false
	}
	return bytes.HasPrefix(head[len(magic):], []byte(firstThriftField)) || f.IsUsualName(file.Path) ||
		format.LooksBinary(head)
}

// Open implements [format.Format].
func (f Format) Open(ctx context.Context, file *format.Source) (format.Layout, error) {
	if len(file.Head) == 0 { // Hive leaves such files for buckets without rows
		return &table{columns: &columns{}, isEmpty: true}, nil
	}
	if !bytes.HasPrefix(file.Head, []byte(magic)) && !bytes.HasPrefix(file.Head, []byte(encryptedMagic)) {
		cause := errors.New("this is not a Parquet file, since it does not start with PAR1")
		return nil, format.NoTableError{Cause: cause}
	}
	opened, footer, err := readFooter(ctx, file.Stored)
	if err != nil {
		return nil, err
	}
	opened.isInferred = file.IsInferred
	if err := opened.setFilter(file.Filter, file.Features, footer); err != nil {
		return nil, err
	}
	planned, err := opened.newPlan(file.Features)
	if err != nil {
		return nil, err
	}
	opened.remark = planned.remark
	return opened, nil
}

// A table implements [format.Table].
type table struct {
	*columns
	stored     format.Stored
	size, rows int64
	// groups leaves out those without rows.
	groups []rowGroup
	// facts has an entry for each column.
	facts    []facts
	calendar calendar
	// vectorSizes has those that Spark has recorded, by name.
	vectorSizes map[string]int

	filter              rowFilter
	isInferred, isEmpty bool
	remark              format.Remark
}

func (t *table) Traits() format.Traits {
	return format.Traits{Option: Option, IsEmpty: t.isEmpty, IgnoresCase: true, Remark: t.remark}
}

func (*table) Describe() string { return "" }

func (t *table) Rows() int64 { return t.rows }

// RowAt pays no heed to row groups, so that equal ranges have equal numbers of rows.
func (t *table) RowAt(offset int64) int64 {
	if offset >= t.size {
		return t.rows
	}
	high, low := bits.Mul64(uint64(offset), uint64(t.rows))
	row, _ := bits.Div64(high, low, uint64(t.size))
	return int64(row)
}

func (t *table) NewGatherer(features []batch.Feature) (format.Gatherer, error) {
	return newGatherer(features), nil
}

func (t *table) Quantities(features []batch.Feature) iter.Seq2[string, string] {
	return func(yield func(column, what string) bool) {
		for i := 0; i < len(features) && t.rows > 0; i++ {
			for _, source := range sourcesOf(&features[i]) {
				found, _ := t.find(source.Name) // the file has been opened, so it may lack the column
				if what := quantityOf(found.column); what != "" && !yield(source.Name, what) {
					return
				}
			}
		}
	}
}

func quantityOf(column *schema.Column) string {
	switch {
	case column == nil || column.Kind == schema.Null || column.Kind == schema.String:
		return ""
	case column.Kind == schema.Date || column.Unit > 0:
		return string(column.Kind)
	default:
		return "plain numbers"
	}
}

// damaged names the place of a fault in a file's pages.
func damaged(group *rowGroup, column string, cause error) error {
	return fmt.Errorf("row group %d, column %q: %w", group.number, column, cause)
}
