package csv

import (
	"errors"
	"fmt"
	"strings"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Form is how one file is written. Files of equal form can share decoders.
type Form struct {
	dialect
	notation
	charset charset
	// isInferred says that the features are, so a cell that its dtype would change is bad data.
	isInferred bool
	skip       blanks
	columns    int
	// header holds the column names, joined so that forms can be compared, and shared among files.
	header    unique.Handle[string]
	hasHeader bool
	// body and line are where the rows start, after any title and header.
	body int
	line int64
	// titleLines were taken for a title.
	titleLines int
}

// Body is the offset at which the rows start.
func (f Form) Body() int { return f.body }

// NewFramer returns a framer for the text from Body on, whose positions are lines.
func (f Form) NewFramer() *Framer {
	return &Framer{dialect: f.dialect, skip: f.skip, columns: f.columns, position: f.line}
}

// NewFramerAt returns a framer for the text from a seam on, whose positions are offsets.
func (f Form) NewFramerAt(offset int64) *Framer {
	return &Framer{dialect: f.dialect, skip: f.skip, columns: f.columns, position: offset, countsBytes: true}
}

// Empty says that the file has not even a header.
func (f Form) Empty() bool { return f.columns == 0 }

// TitleLines is the number of lines above the header that were taken for a title.
func (f Form) TitleLines() int { return f.titleLines }

// SkipsEmptyRows says what becomes of a row of nothing but delimiters.
func (f Form) SkipsEmptyRows() bool { return f.skip.cells }

// KeepingEmptyRows returns a form in which such a row is a row.
func (f Form) KeepingEmptyRows() Form {
	f.skip.cells = false
	return f
}

// ByName gives features that pick the header's columns by their names, as far as they have any.
func (f Form) ByName() (features []batch.Feature) {
	for _, name := range f.names() {
		if strings.TrimSpace(name) != "" {
			features = append(features, batch.Feature{Name: name, DType: batch.String})
		}
	}
	return features
}

// Columns is the number of cells in a row.
func (f Form) Columns() int { return f.columns }

// Describe gives what was found from the content, as a Feed's arguments.
func (f Form) Describe() string {
	delimiter := batch.PythonString(string(f.delimiter))
	if f.all != "" {
		var each []string
		for one := range strings.SplitSeq(f.all, separator) {
			each = append(each, batch.PythonString(one))
		}
		delimiter = strings.Join(each, ", ")
		if len(each) > 1 {
			delimiter = "[" + delimiter + "]"
		}
	}
	described := "delimiter=" + delimiter + ", header=False"
	if f.hasHeader {
		described = "delimiter=" + delimiter + ", header=True"
	}
	switch f.family {
	case sparkFamily:
		described = `dialect="spark", ` + described
	case hiveFamily:
		described = `dialect="hive", ` + described
	}
	if f.decimal == ',' {
		described += `, decimal=","`
	}
	return described
}

// HasSeams says that FindSeam can be wrong only inside quotes.
func (f Form) HasSeams() bool { return f.escape == none && f.skip.emptiness }

// ReadsOnlyNumbers says that a line end inside quotes would be an error in any column.
func (f Form) ReadsOnlyNumbers(features []batch.Feature) bool {
	targets, _ := findTargets(features, f.names(), f.columns)
	return len(numberColumns(targets, features)) == f.columns
}

// RowsIn is how many rows may be lost with a bad record. A stray quote runs several into one.
func (f Form) RowsIn(record []byte) int {
	if cells, _, _ := f.cells(record); len(cells) == f.columns {
		return 1
	}
	return countLines(record)
}

func (f Form) names() []string {
	if !f.hasHeader {
		return nil
	}
	return strings.Split(f.header.Value(), separator)
}

// Mismatch says why an index among the features may mean another column in this file than in another.
func (f Form) Mismatch(other Form, features []batch.Feature) error {
	if f == other {
		return nil
	}
	names, otherNames := f.names(), other.names()
	for i := range features {
		for _, source := range sourcesOf(&features[i]) {
			switch {
			case source.Name != "":
			case f.columns != other.columns:
				return fmt.Errorf("one has %d columns and the other %d", f.columns, other.columns)
			case f.hasHeader != other.hasHeader:
				return errors.New("one seems to start with a header and the other does not")
			case f.hasHeader && loosen(names[source.Index]) != loosen(otherNames[source.Index]):
				return fmt.Errorf("column %d is %.40q in one and %.40q in the other",
					source.Index, names[source.Index], otherNames[source.Index])
			}
		}
	}
	return nil
}
