package convert

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A table is the columns of sources that are stored by column, followed by those of their folders.
type table struct {
	columns []format.Column
	// own counts those that are not of folders.
	own int
	// features start with one for each column. In the first reading, a single value is a list of one item or none.
	features []batch.Feature
}

// read returns the features to read, and nil if there is no table.
func (t *table) read() []batch.Feature {
	if t == nil {
		return nil
	}
	return t.features
}

// surveyTable looks at every file, so that no later one can surprise a reading. It returns nil if the first that has
// content is not a table.
func (c *conversion) surveyTable(ctx context.Context, files []storage.Info) (*table, error) {
	options := c.Reading
	options.Filters = nil // they may name a column that only later files have
	from := c.newRecordReader(nil, options, notice.Silent(), nil)
	var first *scan.File
	var seen format.TableInference
	for _, stored := range files {
		target := scan.Target{Path: stored.Path, Size: stored.Size, Expected: scan.HeadOnly}
		opened, err := from.reader.Open(ctx, from.from.WithFeatures(nil), target)
		if first == nil && scan.IsDataError(err) {
			return nil, nil //nolint:nilnil // a reading of records may get past that, or else reports it
		} else if err != nil {
			return nil, err
		}
		opened.Close()
		switch {
		case opened.Layout.Traits().IsEmpty:
			continue
		case first == nil && !opened.IsTable():
			return nil, nil //nolint:nilnil // they are records
		case first == nil:
			first, seen = opened.File, opened.Layout.NewInference().(format.TableInference)
		case opened.Format != first.Format:
			return nil, mixedError(first, opened.File)
		}
		if err := seen.Survey(ctx, opened.Layout); err != nil {
			return nil, opened.Blame(ctx, err)
		}
	}
	if first == nil {
		return nil, nil //nolint:nilnil // they are all empty
	}
	return c.newTable(seen.Columns())
}

func (c *conversion) newTable(columns []format.Column, remarks []string) (*table, error) {
	if len(columns) == 0 && len(remarks) == 0 {
		return nil, c.noRowsError()
	} else if len(columns) == 0 {
		return nil, errors.New("there is nothing to convert: " + strings.Join(remarks, "; "))
	}
	for _, remark := range remarks {
		c.warn(remark)
	}
	found := &table{own: len(columns)}
	for _, column := range columns {
		column = c.asWritten(column)
		feature := batch.Feature{
			Name: column.Name, DType: column.DType, Ragged: true, Nested: column.Lists > 1, MayBeAbsent: true,
		}
		if column.HasNullItems {
			feature.Default, _ = twinDefaults(feature.DType)
		}
		found.columns, found.features = append(found.columns, column), append(found.features, feature)
	}
	for _, key := range c.partitions.besideRecords(nil, c.Strings) {
		isOwn := func(own format.Column) bool { return strings.EqualFold(own.Name, key.Name) }
		if !slices.ContainsFunc(columns, isOwn) {
			found.columns = append(found.columns, format.Column{Name: key.Name, DType: key.DType})
			found.features = append(found.features, key)
		}
	}
	for _, name := range c.Strings {
		at := slices.IndexFunc(found.columns, func(column format.Column) bool { return column.Name == name })
		if at < 0 {
			return nil, noColumnError(name)
		} else if found.columns[at].DType != batch.String {
			return nil, fmt.Errorf("--strings names %q, but of a table's numbers only decimals and uint64 can be text",
				name)
		}
	}
	return found, nil
}

// A lengthRange is how many items a column has in a row.
type lengthRange struct{ least, most int }

// measure also fails at a row that cannot be decoded.
func (t *table) measure(rows recordSlice) ([]lengthRange, error) {
	finished, err := undecodedRecords{rows}.decode(&decoder{features: t.features, rows: rows.Len()})
	if err != nil {
		return nil, err
	}
	var lengths []lengthRange
	for _, values := range batch.ValuesOf(t.features, finished) {
		own := lengthRange{least: math.MaxInt}
		for row := range rows.Len() {
			first, end := values.Row(row)
			own = lengthRange{min(own.least, end-first), max(own.most, end-first)}
		}
		lengths = append(lengths, own)
	}
	return lengths, nil
}

func mergeLengths(all, next []lengthRange) []lengthRange {
	for i, known := range all {
		next[i] = lengthRange{min(known.least, next[i].least), max(known.most, next[i].most)}
	}
	return next
}
