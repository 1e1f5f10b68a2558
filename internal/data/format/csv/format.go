package csv

import (
	"errors"
	"fmt"
	"strings"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
)

// A Format is how one file is written. Formats are comparable, and files with equal ones can share decoders.
type Format struct {
	Dialect
	Notation
	Charset Charset
	// IsInferred says that the features were inferred, so a cell that its dtype would change is a bad row.
	IsInferred bool
	Blanks     BlankRules
	// Columns is the number of cells in a row.
	Columns int
	// Header holds the column names, joined by ListSeparator. It is interned, so that files share one copy.
	Header    unique.Handle[string]
	HasHeader bool
	// BodyOffset and BodyLine are where the rows start, after any title and header. Lines count from 1.
	BodyOffset int
	BodyLine   int64
	// TitleLines is the number of lines above the header that were taken for a title.
	TitleLines int
}

// NewFramer returns a framer for the text from BodyOffset on, whose positions are lines.
func (f Format) NewFramer() *Framer {
	return &Framer{Dialect: f.Dialect, blanks: f.Blanks, columns: f.Columns, position: f.BodyLine}
}

// NewFramerAt returns a framer for the text from a record boundary on, whose positions are offsets.
func (f Format) NewFramerAt(offset int64) *Framer {
	return &Framer{Dialect: f.Dialect, blanks: f.Blanks, columns: f.Columns, position: offset, countsBytes: true}
}

// Empty says that the file has not even a header.
func (f Format) Empty() bool { return f.Columns == 0 }

// SkipsEmptyRows says whether a row of nothing but delimiters is skipped.
func (f Format) SkipsEmptyRows() bool { return f.Blanks.SkipsEmptyCells }

// KeepingEmptyRows returns the same format, but one that keeps the rows of nothing but delimiters.
func (f Format) KeepingEmptyRows() Format {
	f.Blanks.SkipsEmptyCells = false
	return f
}

// ByName returns a string feature for each column that has a name in the header.
func (f Format) ByName() (features []batch.Feature) {
	for _, name := range f.Names() {
		if strings.TrimSpace(name) != "" {
			features = append(features, batch.Feature{Name: name, DType: batch.String})
		}
	}
	return features
}

// Describe gives what was found from the content, as a Feed's arguments.
func (f Format) Describe() string {
	delimiter := batch.PythonString(string(f.Delimiter))
	if f.AllDelimiters != "" {
		var each []string
		for one := range strings.SplitSeq(f.AllDelimiters, ListSeparator) {
			each = append(each, batch.PythonString(one))
		}
		delimiter = strings.Join(each, ", ")
		if len(each) > 1 {
			delimiter = "[" + delimiter + "]"
		}
	}
	described := "delimiter=" + delimiter + ", header=False"
	if f.HasHeader {
		described = "delimiter=" + delimiter + ", header=True"
	}
	switch f.Family {
	case SparkFamily:
		described = `dialect="spark", ` + described
	case HiveFamily:
		described = `dialect="hive", ` + described
	}
	if f.DecimalMark == ',' {
		described += `, decimal=","`
	}
	return described
}

// RowsIn is how many rows may be lost with a bad record. A stray quote runs several into one.
func (f Format) RowsIn(record []byte) int {
	if cells, _, _ := f.SplitRow(record); len(cells) == f.Columns {
		return 1
	}
	return CountLines(record)
}

// Names returns the header's names, or nil if there is no header.
func (f Format) Names() []string {
	if !f.HasHeader {
		return nil
	}
	return strings.Split(f.Header.Value(), ListSeparator)
}

// Mismatch returns an error if a column that the features pick by index may mean one thing in this format and another
// in the other.
func (f Format) Mismatch(other Format, features []batch.Feature) error {
	if f == other {
		return nil
	}
	names, otherNames := f.Names(), other.Names()
	for i := range features {
		for _, source := range SourcesOf(&features[i]) {
			switch {
			case source.Name != "":
			case f.Columns != other.Columns:
				return fmt.Errorf("one has %d columns and the other %d", f.Columns, other.Columns)
			case f.HasHeader != other.HasHeader:
				return errors.New("one seems to start with a header and the other does not")
			case f.HasHeader &&
				format.NormaliseName(names[source.Index]) != format.NormaliseName(otherNames[source.Index]):
				return fmt.Errorf("column %d is %.40q in one and %.40q in the other",
					source.Index, names[source.Index], otherNames[source.Index])
			}
		}
	}
	return nil
}

// Simple says whether a reader that knows only one delimiter and RFC 4180's quotes would find the
// same cells, once it has skipped so many lines.
func (f Format) Simple() (delimiter byte, skippedLines int, isSimple bool) {
	isSimple = f.AllDelimiters == "" && f.Escape == NoByte && f.Comment == "" && f.DecimalMark != ',' &&
		(f.Quote == '"' || f.Quote == NoByte)
	return f.Delimiter, int(f.BodyLine) - 1, isSimple
}
