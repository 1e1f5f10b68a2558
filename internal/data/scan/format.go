package scan

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/partition"
)

const (
	CSV         = "csv"
	TFRecord    = "tfrecord"
	RawTFRecord = "tfrecord-raw"
)

// A framer cuts a stretch of one file into records.
type framer interface {
	Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error)
	// Skip passes over the damage at which Frame has stopped. Size is 0 if it cannot, or not yet.
	Skip(rest []byte, final bool) (size, rows int)
	Position() int64
}

// A form is how a file is written. Forms are comparable, and equal ones share decoders.
type form interface {
	NewDecoder(features []batch.Feature) (batch.Decoder, error)
}

type recordForm struct{ raw bool }

func (f recordForm) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	if f.raw {
		return example.NewRawDecoder(features)
	}
	return example.NewDecoder(features)
}

// textOf gives the form of a CSV file.
func textOf(of form) (text csv.Form, isText bool) {
	if whole, isWhole := of.(wholeRowForm); isWhole {
		return whole.Form, true
	}
	text, isText = of.(csv.Form)
	return text, isText
}

type File struct {
	Path string
	form form
	// CountsLines says that positions are lines, and not offsets.
	CountsLines bool
	// joined are the files that a joined one is made of.
	joined []*File
	// folders are the key=value ones above it, and bound what they give the features that last read it.
	folders []partition.Folder
	bound   atomic.Pointer[boundFile]
}

// countingBytes gives the same file for a reader that starts in the middle, and so knows no lines.
func (f *File) countingBytes() *File { return &File{Path: f.Path, form: f.form, folders: f.folders} }

// A DataError is a fault in a file's content, as opposed to a failure to read it.
type DataError struct {
	Where string
	Cause error
}

func (e *DataError) Error() string { return e.Where + ": " + e.Cause.Error() }

func (f *File) ErrorAt(position int64, cause error) error {
	if input, isInput := errors.AsType[*inputError](cause); isInput && f.joined != nil {
		return f.joined[input.index].ErrorAt(input.position, cause)
	}
	unit := "byte"
	if f.CountsLines {
		unit = "line"
	}
	return &DataError{fmt.Sprintf("%s, %s %d", f.Path, unit, position), &rowError{cause, f, position}}
}

// A rowError is the cause of a dataError that has a place in its file.
type rowError struct {
	error
	file     *File
	position int64
}

func (r Row) errorAt(cause error) error { return r.block.File.ErrorAt(r.Span().Position, cause) }

// foreignFormats are refused by name. A magic number that text could start with needs a second sign.
var foreignFormats = []struct{ magic, suffix, name string }{
	{"PAR1\x15", "", "a Parquet file"},
	{"PAR1", ".parquet", "a Parquet file"},
	{"PARE", ".parquet", "a Parquet file"},
	{"Obj\x01", ".avro", "an Avro file"},
	{"ORC", ".orc", "an ORC file"},
	{"SEQ", ".seq", "a Hadoop SequenceFile"},
	{"ARROW1\x00", "", "an Arrow file"},
	{"\x89HDF", "", "an HDF5 file"},
	{"\x93NUMPY", "", "a NumPy file"},
	{"PK\x03\x04", "", "a zip file or a spreadsheet"},
	{"\xd0\xcf\x11\xe0", "", "a spreadsheet"},
	{"\xfd7zXZ", "", "compressed with xz"},
	{"\x89LZO", "", "compressed with LZO"},
}

// A noTableError says that a file cannot be read whatever the features are.
type noTableError struct{ error }

func (e noTableError) Unwrap() error { return e.error }

func isNoTable(err error) bool {
	_, is := errors.AsType[noTableError](causeOf(err))
	return is
}

func isLFSPointer(err error) bool { return errors.Is(causeOf(err), errLFSPointer) }

// causeOf looks into a dataError.
func causeOf(err error) error {
	if fault, isData := errors.AsType[*DataError](err); isData {
		return fault.Cause
	}
	return err
}

var errLFSPointer = errors.New("this is a Git LFS pointer, and not the file that it stands for; run `git lfs pull` in its repository to fetch that")

func refuseForeign(path string, head []byte) error {
	if bytes.HasPrefix(head, []byte("version https://git-lfs.github.com/spec/")) {
		return errLFSPointer
	}
	for _, foreign := range foreignFormats {
		if bytes.HasPrefix(head, []byte(foreign.magic)) &&
			(strings.HasSuffix(path, foreign.suffix) || looksBinary(head)) {
			return fmt.Errorf("this is %s; Treadle reads CSV and TFRecord, so convert it or leave it out of the paths",
				foreign.name)
		}
	}
	return nil
}

// looksBinary lets the odd control character pass. A TFRecord's length always has zeros in a row.
func looksBinary(head []byte) bool {
	head = head[:min(len(head), 4096)]
	controls := 0
	for _, c := range head {
		if c < ' ' && !strings.ContainsRune("\t\n\r\x01\x02\x03\x1a\x1b\x1f", rune(c)) {
			controls++
		}
	}
	return controls > 2+len(head)/50 || bytes.Contains(head[:min(len(head), 8)], []byte{0, 0})
}

func refuseNonTable(head []byte) error {
	switch {
	case looksBinary(head):
		return errors.New(`this is neither text nor a TFRecord with a valid checksum at byte 0; ` +
			`for UTF-16 text give encoding="utf-16-le" or "utf-16-be", or if you know better, format="csv" or format="tfrecord"`)
	case bytes.HasPrefix(head, []byte(`{"`)), bytes.HasPrefix(head, []byte(`[{"`)),
		bytes.HasPrefix(head, []byte("<?xml")):
		return errors.New(
			`this looks like JSON or XML; Treadle reads CSV and TFRecord, so convert it, or give format="csv"`)
	default:
		return nil
	}
}
