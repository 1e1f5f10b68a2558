package detect

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"golang.org/x/text/transform"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// Option is the value of format= for delimited text.
const Option = "csv"

// Format is the format of delimited text. A source's options must be an [Options].
type Format struct{}

// Naming implements [format.Format].
func (Format) Naming() format.Naming {
	return format.Naming{Options: []string{Option}, Title: "CSV", Predicate: "is text"}
}

// Claims returns false, since text has no signature. It is what a file is taken for if no format claims it.
func (Format) Claims(*format.Source) bool { return false }

// Transcoder implements [format.Transcoded].
func (Format) Transcoder(file *format.Source) transform.Transformer {
	return Transcoder(file.Head, optionsFor(file))
}

func optionsFor(file *format.Source) Options {
	options, _ := file.Options.(Options)
	return options.ForFile(file.Path, file.Untranscoded, file.IsInferred)
}

// Open finds the file's dialect and its header.
func (Format) Open(_ context.Context, file *format.Source) (format.Layout, error) {
	if err := refuseNonTable(file.Head); err != nil && file.Stated == "" {
		return nil, format.NoTableError{Cause: err}
	}
	found, err := sniffLayout(file, file.Features)
	if file.IsJoined && err != nil && !errors.Is(err, ErrShortSample) &&
		len(file.Features) > 0 && len(file.Features[0].Columns) == 0 {
		found, err = sniffWholeRow(file, file.Features[0])
	}
	if atLine, hasLine := errors.AsType[*LineError](err); hasLine {
		err = &format.PositionError{Position: atLine.Line, Cause: atLine.Cause}
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

func sniffLayout(file *format.Source, features []batch.Feature) (Layout, error) {
	head, options := file.Head, optionsFor(file)
	if file.IsCutShort {
		head = head[:bytes.LastIndexAny(head, "\r\n")+1]
	}
	found, err := Sniff(head, file.IsWhole, options, features)
	if file.IsJoined && options.BlankRows == "" { // skipping one would shift the pairs
		found = found.KeepingEmptyRows()
	}
	return Layout{Format: found, warnsOfEmptyRows: options.BlankRows == ""}, err
}

// sniffWholeRow lets a joined feature whose name is not in the header stand for the whole row.
func sniffWholeRow(file *format.Source, feature batch.Feature) (Layout, error) {
	whole, err := sniffLayout(file, withEveryColumn(feature))
	if err == nil && whole.Columns != feature.Width() {
		err = fmt.Errorf("feature %q has shape %v, but the rows have %d cells; give it another shape, or columns=",
			feature.Name, feature.Shape, whole.Columns)
	}
	whole.isWholeRow = true
	return whole, err
}

func withEveryColumn(feature batch.Feature) []batch.Feature {
	for column := range feature.Width() {
		feature.Columns = append(feature.Columns, batch.Source{Index: column})
	}
	return []batch.Feature{feature}
}

func refuseNonTable(head []byte) error {
	switch {
	case format.LooksBinary(head):
		return errors.New(`this is neither text nor a TFRecord with a valid checksum at byte 0; ` +
			`for UTF-16 text give encoding="utf-16-le" or "utf-16-be", ` +
			`or if you know better, format="csv" or format="tfrecord"`)
	case bytes.HasPrefix(head, []byte(`{"`)), bytes.HasPrefix(head, []byte(`[{"`)),
		bytes.HasPrefix(head, []byte("<?xml")):
		return errors.New(
			`this looks like JSON or XML; Treadle reads CSV, Parquet and TFRecord, so convert it, or give format="csv"`)
	default:
		return nil
	}
}

// A Layout is a file's dialect and header, as a [format.Records].
type Layout struct {
	csv.Format
	isWholeRow, warnsOfEmptyRows bool
}

// Traits implements [format.Layout].
func (l Layout) Traits() format.Traits {
	traits := format.Traits{Option: Option, IsEmpty: l.Empty(), IgnoresCase: true, IsWholeRow: l.isWholeRow}
	if lines := l.TitleLines; lines > 0 {
		traits.Remark = format.Remark{
			Topic: "title",
			Text:  fmt.Sprintf(": what is above line %d is taken for a title, as with skip_rows=%d", lines+1, lines),
		}
	}
	return traits
}

// NewInference implements [format.Layout].
func (Layout) NewInference() format.Inference { return &fileInference{} }

// Framing implements [format.Records].
func (l Layout) Framing() format.Framing {
	return format.Framing{
		Body: int64(l.BodyOffset), CountsLines: true, HasBoundaries: l.HasRecordBoundaries(), Separator: 1,
		HasOnlyBoundaries: l.Quote == csv.NoByte,
	}
}

// NewFramer implements [format.Records].
func (l Layout) NewFramer() format.Framer { return l.remarking(l.Format.NewFramer()) }

// NewFramerFrom implements [format.Records].
func (l Layout) NewFramerFrom(line int64) format.Framer {
	l.BodyLine = line
	return l.NewFramer()
}

// NewFramerAt implements [format.Records].
func (l Layout) NewFramerAt(offset int64) format.Framer {
	return l.remarking(l.Format.NewFramerAt(offset))
}

// NewDecoder implements [format.Records].
func (l Layout) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	return l.Format.NewDecoder(l.spelledOut(features))
}

// Mismatch implements [format.Records].
func (l Layout) Mismatch(other format.Layout, features []batch.Feature) error {
	if text, isText := other.(Layout); isText {
		return l.Format.Mismatch(text.Format, l.spelledOut(features))
	}
	return nil
}

func (l Layout) spelledOut(features []batch.Feature) []batch.Feature {
	if l.isWholeRow {
		return withEveryColumn(features[0])
	}
	return features
}

// Plainest reads each cell as a string.
func (l Layout) Plainest() (format.Records, batch.Feature) {
	return l, withEveryColumn(batch.Feature{Name: "row", DType: batch.String, Shape: []int{l.Columns}})[0]
}

func (l Layout) remarking(framer *csv.Framer) format.Framer {
	if !l.warnsOfEmptyRows {
		return framer
	}
	return remarkingFramer{framer, l.SkipsEmptyRows()}
}

// A remarkingFramer tells of the rows of nothing but delimiters, which the user has said nothing about.
type remarkingFramer struct {
	*csv.Framer
	skipsEmptyRows bool
}

func (f remarkingFramer) Remark() format.Remark {
	if f.EmptyRows == 0 {
		return format.Remark{}
	}
	f.EmptyRows = 0
	treatment := "read as missing values"
	if f.skipsEmptyRows {
		treatment = "skipped"
	}
	return format.Remark{
		Topic: "empty rows",
		Text: " has rows of nothing but delimiters, which are " + treatment +
			`; blank_rows="skip" or "keep" settles that`,
	}
}

// A fileInference implements [format.Inference].
type fileInference struct{ Inference }

func (in *fileInference) Start(_ context.Context, file format.Layout) error {
	return in.Inference.Start(file.(Layout).Format)
}

func (in *fileInference) Add(record []byte) error {
	in.Inference.Add(record)
	return nil
}

func (in *fileInference) Whole(string) (batch.Feature, error) { return in.Inference.Whole() }
