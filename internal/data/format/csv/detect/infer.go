package detect

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// An Inference finds features that lose nothing of the rows that it is shown. Its zero value is ready.
type Inference struct {
	// first is the format of the first file, which names the columns. Other files' columns are matched by name, in any
	// order.
	first   csv.Format
	names   []string
	columns []csv.Evidence

	current csv.Format
	// order maps each column of the current format to one of the first, or to -1.
	order   []int
	scratch []byte
	// extra is a column that only later files have.
	extra string
}

// Start says that rows of this format follow.
func (in *Inference) Start(format csv.Format) error {
	if in.columns == nil {
		in.first = format
		in.names = format.Names()
		in.columns = make([]csv.Evidence, format.Columns)
	}
	switch {
	case format.HasHeader != in.first.HasHeader:
		return errors.New(
			"of this file and the first, only one seems to start with a header; give header=, or features")
	case !format.HasHeader && format.Columns != in.first.Columns:
		return fmt.Errorf("this file has %d columns and the first %d", format.Columns, in.first.Columns)
	}
	in.current = format
	in.order = in.order[:0]
	names, own := csv.IndexNames(in.names), format.Names()
	for column := range format.Columns {
		place, err := column, error(nil)
		if format.Header != in.first.Header {
			place, err = names.Find(own[column])
			if err != nil {
				place = -1
				in.extra = cmp.Or(in.extra, strings.TrimSpace(own[column]))
			}
		}
		in.order = append(in.order, place)
	}
	return nil
}

// Add counts a row's cells. It ignores a bad row, which is left for the decoder to report.
func (in *Inference) Add(record []byte) {
	cells, _, _ := in.current.SplitRow(record)
	if len(cells) != in.current.Columns {
		return
	}
	for column, cell := range cells {
		if place := in.order[column]; place >= 0 {
			in.scratch = in.scratch[:0]
			in.columns[place].AddCell([]byte(cell), &in.current, &in.scratch)
		}
	}
}

// Features gives a feature for each column, and remarks on the choices that may surprise.
func (in *Inference) Features() (features []batch.Feature, remarks []string, _ error) {
	names, taken := csv.IndexNames(in.names), map[string]bool{}
	for column, seen := range in.columns {
		name := ""
		if in.names != nil {
			name = strings.ToValidUTF8(strings.TrimSpace(in.names[column]), "?")
			// A delimiter at the end of each line makes no column.
			if name == "" && column > 0 && seen == (csv.Evidence{Empties: seen.Empties}) {
				continue
			}
		}
		feature, err := seen.Feature()
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", csv.DescribeColumn(in.names, column), err)
		}
		if found, err := names.Find(name); name == "" || err != nil || found != column {
			feature.Columns = []batch.Source{{Index: column}}
			isAnothers := func(name string) bool {
				named := names.Exact[name]
				return len(named) == 1 && named[0] != column
			}
			for name == "" || taken[name] || isAnothers(name) {
				name = fmt.Sprintf("%s_%d", cmp.Or(name, "column"), column)
			}
		}
		feature.Name = name
		taken[name] = true
		cause := cmp.Or(seen.FirstWord, seen.FirstCode)
		if feature.DType == batch.String && cause != "" && seen.Numbers() >= seen.Words {
			remarks = append(remarks, fmt.Sprintf("%q holds numbers, but is read as strings because of %q",
				name, cause))
		}
		features = append(features, feature)
	}
	if in.extra != "" {
		remarks = append(remarks, fmt.Sprintf("column %q is left out, because the first file lacks it", in.extra))
	}
	return features, remarks, nil
}

// Whole gives one feature that holds all the columns, as an input of a join does.
func (in *Inference) Whole() (batch.Feature, error) {
	var all csv.Evidence
	for _, seen := range in.columns {
		all.Merge(&seen)
	}
	feature, err := all.Feature()
	if feature.Ragged && len(in.columns) > 1 {
		return batch.Feature{}, errors.New("a row with lists cannot be one feature; give features")
	}
	if len(in.columns) > 1 {
		feature.Shape = []int{len(in.columns)}
	}
	for column := range in.columns {
		feature.Columns = append(feature.Columns, batch.Source{Index: column})
	}
	return feature, err
}
