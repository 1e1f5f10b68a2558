package detect

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// Options are what the user says about a file's format. What they leave open is detected from its content.
type Options struct {
	// Dialect is empty if it is to be detected from the file's name and its delimiter.
	Dialect string `json:"dialect,omitempty"`
	Header  *bool  `json:"header,omitempty"`
	// Delimiters has more than one entry where any of them separates cells.
	Delimiters []string `json:"delimiter,omitempty"`
	Encoding   string   `json:"encoding,omitempty"`
	// SkipRows counts lines, blank ones too.
	SkipRows *int   `json:"skip_rows,omitempty"`
	Decimal  string `json:"decimal,omitempty"`
	// NullValues replaces the usual spellings, unless it is nil.
	NullValues []string `json:"null_values"`
	// Quote is empty for none.
	Quote     *string `json:"quote,omitempty"`
	Escape    string  `json:"escape,omitempty"`
	Comment   string  `json:"comment,omitempty"`
	BlankRows string  `json:"blank_rows,omitempty"`

	file fileFacts
}

// fileFacts are what ForFile adds to the user's options.
type fileFacts struct {
	hasSparkName, hasWideMark bool
	// hasInferredFeatures says that the user has not chosen the dtypes, so none may change a value.
	hasInferredFeatures bool
}

// The values of Dialect.
const (
	RFC4180 = "rfc4180"
	Spark   = "spark"
	Hive    = "hive"
)

// ForFile returns the options for one file. Head is the file's start, before any Transcoder.
func (o Options) ForFile(name string, head []byte, hasInferredFeatures bool) Options {
	o.file = fileFacts{
		hasSparkName:        sparkName.MatchString(path.Base(name)),
		hasWideMark:         hasWideMark(head),
		hasInferredFeatures: hasInferredFeatures,
	}
	return o
}

// The values of BlankRows.
const (
	SkipBlankRows = "skip"
	KeepBlankRows = "keep"
)

// reserved are the bytes that end a row or can be part of a number.
const reserved = "\x00\r\n0123456789+-.eE"

// Validate refuses options that no file could have.
func (o Options) Validate() error {
	o = o.unescaped()
	quote := o.quote()
	for _, mark := range [][2]string{{"quote", quote}, {"escape", o.Escape}} {
		if len(mark[1]) > 1 || strings.ContainsAny(mark[1], reserved+", ") {
			return fmt.Errorf(
				"%s %q cannot be used; give one ASCII character that is not a comma, a space or part of a number",
				mark[0], mark[1])
		}
	}
	for _, delimiter := range o.Delimiters {
		if delimiter == csv.AnySpaces && len(o.Delimiters) == 1 {
			continue
		}
		if delimiter == "" || !utf8.ValidString(delimiter) || strings.ContainsAny(delimiter[:1], reserved) ||
			strings.ContainsAny(delimiter, "\x00\r\n"+quote+o.Escape) {
			return fmt.Errorf(`delimiter %q cannot be used; give text, such as ";" or "\t", `+
				`without quotes, escapes, line ends or a part of a number at its start`, delimiter)
		}
	}
	switch {
	case !slices.Contains([]string{"", RFC4180, Spark, Hive}, o.Dialect):
		return fmt.Errorf("dialect must be %q, %q or %q, not %q", RFC4180, Spark, Hive, o.Dialect)
	case o.SkipRows != nil && *o.SkipRows < 0:
		return errors.New("skip_rows cannot be negative")
	case !slices.Contains([]string{"", ".", ","}, o.Decimal):
		return fmt.Errorf(`decimal must be "." or ",", not %q`, o.Decimal)
	case !slices.Contains([]string{"", SkipBlankRows, KeepBlankRows}, o.BlankRows):
		return fmt.Errorf(`blank_rows must be "skip" or "keep", not %q`, o.BlankRows)
	case strings.ContainsAny(o.Comment, "\r\n"):
		return errors.New("comment cannot hold a line end")
	case slices.ContainsFunc(o.NullValues, func(value string) bool {
		return strings.Contains(value, csv.ListSeparator)
	}):
		return errors.New("null_values cannot hold a NUL")
	}
	_, _, err := findEncoding(o.Encoding)
	return err
}

// escapeSequence is how Python, Go and the shells spell a character that is hard to type.
var escapeSequence = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|[0-7]{1,3}|[abfnrtv\\])`)

// unescaped decodes escape sequences in the delimiters, quote, escape and comment, so that each can be typed as
// messages print it.
func (o Options) unescaped() Options {
	decode := func(mark string) string {
		return escapeSequence.ReplaceAllStringFunc(mark, func(sequence string) string {
			if code, err := strconv.ParseUint(sequence[1:], 8, 16); err == nil {
				return string(rune(code))
			}
			char, _, _, _ := strconv.UnquoteChar(sequence, 0)
			return string(char)
		})
	}
	o.Escape, o.Comment = decode(o.Escape), decode(o.Comment)
	o.Delimiters = slices.Clone(o.Delimiters)
	for i, delimiter := range o.Delimiters {
		o.Delimiters[i] = decode(delimiter)
	}
	if o.Quote != nil {
		o.Quote = new(decode(*o.Quote))
	}
	return o
}

// family gives the dialect of the file, if it has these delimiters.
func (o Options) family(delimiters ...string) csv.Family {
	switch {
	case o.Dialect == Spark, o.Dialect == "" && o.file.hasSparkName:
		return csv.SparkFamily
	case o.Dialect == Hive, o.Dialect == "" && slices.Equal(delimiters, []string{csv.HiveDelimiter}):
		return csv.HiveFamily
	default:
		return csv.RFCFamily
	}
}

func (o Options) quote() string {
	if o.Quote == nil {
		return `"`
	}
	return *o.Quote
}

func (o Options) saysHeader(wanted bool) bool { return o.Header != nil && *o.Header == wanted }

func newDialect(options Options, delimiters ...string) csv.Dialect {
	d := csv.Dialect{
		Delimiter: csv.NoByte, Quote: csv.NoByte, Escape: csv.NoByte, Comment: options.Comment,
		Family: options.family(delimiters...),
	}
	if quote := options.quote(); quote != "" && (d.Family != csv.HiveFamily || options.Quote != nil) {
		d.Quote = quote[0]
	}
	switch escape := cmp.Or(options.Escape, `\`)[0]; {
	case escape == d.Quote: // a doubled quote needs no escape
	case d.Family == csv.SparkFamily && d.Quote != csv.NoByte:
		d.SparkEscape = escape
	case d.Family != csv.SparkFamily && options.Escape != "":
		d.Escape = escape
	}
	d.MayBeUnquoted = d.Family == csv.RFCFamily && options.Dialect == "" && options.Quote == nil &&
		!slices.Contains(delimiters, ",")
	for _, single := range delimiters {
		startsAnother := slices.ContainsFunc(delimiters, func(other string) bool {
			return len(other) > 1 && other[0] == single[0]
		})
		if len(single) == 1 && !startsAnother && d.Delimiter != ',' {
			d.Delimiter = single[0]
		}
	}
	if len(delimiters) > 1 || d.Delimiter == csv.NoByte {
		longestFirst := slices.SortedStableFunc(slices.Values(delimiters), func(a, b string) int {
			return len(b) - len(a)
		})
		d.AllDelimiters = strings.Join(longestFirst, csv.ListSeparator)
	}
	return d
}

func newNotation(options Options) csv.Notation {
	n := csv.Notation{HasNulls: options.NullValues != nil, IsDecimalStated: options.Decimal != ""}
	if n.HasNulls {
		n.Nulls = csv.ListSeparator + strings.Join(options.NullValues, csv.ListSeparator) + csv.ListSeparator
	}
	if n.IsDecimalStated {
		n.DecimalMark = options.Decimal[0]
	}
	return n
}

// sparkName has the job's UUID, which only Spark's DataFrame writer puts in the name of a CSV file.
var sparkName = regexp.MustCompile(
	`^part-(r-)?\d+-(tid-\d+-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*\.csv(\.\w+)?$`)
