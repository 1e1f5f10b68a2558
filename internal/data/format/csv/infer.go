package csv

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// An Inference finds features that lose nothing of the rows that it is shown. Its zero value is ready.
type Inference struct {
	// first names the columns. Other files' columns go by name, in any order.
	first   Form
	names   []string
	columns []evidence

	current Form
	// order maps the current form's columns to the first's, or to -1.
	order   []int
	scratch []byte
	// extra is a column that only later files have.
	extra string
}

// Start says that rows of this form follow.
func (in *Inference) Start(form Form) error {
	if in.columns == nil {
		in.first, in.names, in.columns = form, form.names(), make([]evidence, form.columns)
	}
	switch {
	case form.hasHeader != in.first.hasHeader:
		return errors.New(
			"of this file and the first, only one seems to start with a header; give header=, or features")
	case !form.hasHeader && form.columns != in.first.columns:
		return fmt.Errorf("this file has %d columns and the first %d", form.columns, in.first.columns)
	}
	in.current, in.order = form, in.order[:0]
	names, own := indexNames(in.names), form.names()
	for column := range form.columns {
		place, err := column, error(nil)
		if form.header != in.first.header {
			place, err = names.find(own[column])
			if err != nil {
				place, in.extra = -1, cmp.Or(in.extra, strings.TrimSpace(own[column]))
			}
		}
		in.order = append(in.order, place)
	}
	return nil
}

// Add looks at a row. A bad one tells nothing, and is left for the decoder to report.
func (in *Inference) Add(record []byte) {
	cells, _, _ := in.current.cells(record)
	if len(cells) != in.current.columns {
		return
	}
	for column, cell := range cells {
		if place := in.order[column]; place >= 0 {
			in.scratch = in.scratch[:0]
			in.columns[place].addCell([]byte(cell), &in.current, &in.scratch)
		}
	}
}

// Features gives a feature for each column, and remarks on the choices that may surprise.
func (in *Inference) Features() (features []batch.Feature, remarks []string, _ error) {
	names, taken := indexNames(in.names), map[string]bool{}
	for column, seen := range in.columns {
		name := ""
		if in.names != nil {
			name = strings.ToValidUTF8(strings.TrimSpace(in.names[column]), "?")
			// A delimiter at the end of each line makes no column.
			if name == "" && column > 0 && seen == (evidence{empties: seen.empties}) {
				continue
			}
		}
		feature, err := seen.feature()
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", columnName(in.names, column), err)
		}
		if found, err := names.find(name); name == "" || err != nil || found != column {
			feature.Columns = []batch.Source{{Index: column}}
			for name == "" || taken[name] || len(names.exact[name]) == 1 && names.exact[name][0] != column {
				name = fmt.Sprintf("%s_%d", cmp.Or(name, "column"), column)
			}
		}
		feature.Name, taken[name] = name, true
		cause := cmp.Or(seen.word, seen.code)
		if feature.DType == batch.String && cause != "" && seen.numbers() >= seen.words {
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
	var all evidence
	for _, seen := range in.columns {
		all.merge(&seen)
	}
	feature, err := all.feature()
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
