package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/batch"
)

// Options are the user's word on a file's form. What they leave open is found from its content.
type Options struct {
	Header    *bool  `json:"header,omitempty"`
	Delimiter string `json:"delimiter,omitempty"`
}

// Validate refuses options that no file could have.
func (o Options) Validate() error {
	if len(o.Delimiter) > 1 || strings.ContainsAny(o.Delimiter, "\"\r\n0123456789+-.") {
		return fmt.Errorf("delimiter %q cannot be used; give one ASCII character that is not a quote, a line end or part of a number", o.Delimiter)
	}
	return nil
}

// ErrShortSample asks for more of the file.
var ErrShortSample = errors.New("the sample holds too few rows")

const (
	usualDelimiters = ",\t;|"
	sampleRows      = 20
)

// Form is how one file is written. Files of equal form can share decoders.
type Form struct {
	dialect
	columns int
	// header holds the column names, separated by NUL so that forms can be compared.
	header    string
	hasHeader bool
}

// NewFramer returns a framer for a file of this form, from its first byte.
func (f Form) NewFramer() *Framer { return &Framer{dialect: f.dialect, skipHeader: f.hasHeader} }

// Empty says that the file has not even a header.
func (f Form) Empty() bool { return f.columns == 0 }

func (f Form) names() []string {
	if !f.hasHeader {
		return nil
	}
	return strings.Split(f.header, "\x00")
}

// Mismatch says why an index among the features may mean another column in this file than in another.
func (f Form) Mismatch(other Form, features []batch.Feature) error {
	names, otherNames := f.names(), other.names()
	for i := range features {
		for _, source := range sourcesOf(&features[i]) {
			switch {
			case source.Name != "" || f == other:
			case f.columns != other.columns:
				return fmt.Errorf("one has %d columns and the other %d", f.columns, other.columns)
			case f.hasHeader != other.hasHeader:
				return errors.New("one seems to start with a header and the other does not")
			case f.hasHeader && loosen(names[source.Index]) != loosen(otherNames[source.Index]):
				return fmt.Errorf("column %d is %.40q in one and %.40q in the other", source.Index, names[source.Index], otherNames[source.Index])
			}
		}
	}
	return nil
}

// Sniff finds the form of the file that starts with sample. Final says that it ends there too.
func Sniff(sample []byte, final bool, options Options, features []batch.Feature) (Form, error) {
	candidates := options.Delimiter
	if candidates == "" {
		candidates = usualDelimiters
	}
	var readings []reading
	for _, delimiter := range []byte(candidates) {
		readings = append(readings, read(sample, final, delimiter))
	}
	// A wrong delimiter can see an open quote where the right one sees none, so one is enough.
	enough := final || len(sample) > MaxRowBytes || slices.ContainsFunc(readings, func(r reading) bool { return len(r.rows) > 1 })
	if !enough {
		return Form{}, ErrShortSample
	}
	chosen, err := chooseDelimiter(readings, features)
	if err != nil {
		return Form{}, err
	}
	form := Form{dialect: chosen.dialect}
	if len(chosen.rows) == 0 {
		return form, chosen.err
	}
	form.columns = len(chosen.rows[0])
	if options.Header != nil {
		form.hasHeader = *options.Header
	} else if form.hasHeader, err = startsWithHeader(chosen.rows, features); err != nil {
		return Form{}, err
	}
	if form.hasHeader {
		form.header = strings.Join(chosen.rows[0], "\x00")
	}
	// Checked now, or a file of one line would pass for a header without rows.
	_, err = findTargets(features, form.names(), form.columns)
	return form, err
}

// A reading is the first rows of a file, supposing one delimiter.
type reading struct {
	dialect
	rows [][]string
	err  error // what ended the rows early
	// hasStrayQuotes says that a quote in the first row is in a cell that is not quoted.
	hasStrayQuotes bool
	// inFirstLine says that the delimiter occurs there at all.
	inFirstLine bool
}

func read(sample []byte, final bool, delimiter byte) reading {
	result := reading{dialect: dialect{delimiter}}
	text := bytes.TrimLeft(bytes.TrimPrefix(sample, byteOrderMark), "\r\n")
	result.inFirstLine = indexFrom(text, 0, delimiter) < (&lookahead{text, -1, -1, -1}).lineEnd(0)
	framer := Framer{dialect: result.dialect}
	// Framing a few rows at a time keeps the cost of a sniff apart from the size of the sample.
	for size := 4096; len(result.rows) < sampleRows && len(sample) > 0 && result.err == nil; size *= 2 {
		part := sample[:min(size, len(sample))]
		spans, consumed, err := framer.Frame(part, final && len(part) == len(sample), nil)
		for _, span := range spans[:min(len(spans), sampleRows-len(result.rows))] {
			cells, err := result.cells(part[span.Start:span.End])
			if err != nil {
				result.err = fmt.Errorf("line %d: %w", span.Position, err)
				return result
			}
			if len(result.rows) == 0 {
				result.hasStrayQuotes = result.dialect.hasStrayQuotes(part[span.Start:span.End])
			}
			result.rows = append(result.rows, cells)
		}
		if err != nil {
			result.err = fmt.Errorf("line %d: %w", framer.Position(), err)
		}
		if len(part) == len(sample) {
			break
		}
		sample = sample[consumed:]
	}
	return result
}

func chooseDelimiter(readings []reading, features []batch.Feature) (reading, error) {
	left := slices.DeleteFunc(slices.Clone(readings), func(r reading) bool { return len(r.rows) == 0 || len(r.rows[0]) < 2 })
	// Each test narrows the field, unless none would be left: bad rows are reported where they are.
	for _, fits := range []func(reading) bool{
		func(r reading) bool { return r.hasColumnsOf(features) },
		func(r reading) bool { return !r.hasStrayQuotes },
		reading.isMostlyRectangular,
		func(r reading) bool { return r.hasNumbersFor(features) },
	} {
		if slices.ContainsFunc(left, fits) {
			left = slices.DeleteFunc(left, func(r reading) bool { return !fits(r) })
		}
	}
	if len(left) == 0 {
		left = readings[:1:1]
	}
	// A reading that bends the rules of quoting is no likelier than one that breaks them.
	if broken := slices.IndexFunc(readings, func(r reading) bool { return len(r.rows) == 0 && r.inFirstLine }); broken >= 0 && left[0].hasStrayQuotes {
		left = append(left, readings[broken])
	}
	if len(left) > 1 {
		return reading{}, fmt.Errorf("the cells could be separated by %q or by %q; say which with delimiter=",
			string(left[0].delimiter), string(left[1].delimiter))
	}
	return left[0], nil
}

// hasStrayQuotes takes a row that cells accepts.
func (d dialect) hasStrayQuotes(row []byte) bool {
	row = append(make([]byte, 0, len(row)+batch.Padding), row...)
	for start := 0; start <= len(row); {
		cell, next, _ := d.cut(row, start)
		if start = next; !isQuoted(cell) && bytes.IndexByte(cell, '"') >= 0 {
			return true
		}
	}
	return false
}

func (r reading) hasColumnsOf(features []batch.Feature) bool {
	_, err := findTargets(features, r.rows[0], len(r.rows[0]))
	return err == nil
}

// isMostlyRectangular lets a few bad rows pass, or they would hand the file to a wrong delimiter.
func (r reading) isMostlyRectangular() bool {
	alike := 0
	for _, row := range r.rows {
		if len(row) == len(r.rows[0]) {
			alike++
		}
	}
	return 2*alike >= len(r.rows)
}

func (r reading) hasNumbersFor(features []batch.Feature) bool {
	targets, _ := findTargets(features, r.rows[0], len(r.rows[0]))
	return slices.ContainsFunc(r.rows, func(row []string) bool {
		return !slices.ContainsFunc(targets, func(t target) bool {
			// A decimal comma counts, or "1,5;2" would pass for a 1 and some text.
			return features[t.feature].DType != batch.String &&
				(t.column >= len(row) || kindOf(strings.Replace(row[t.column], ",", ".", 1)) == wordCell)
		})
	})
}
