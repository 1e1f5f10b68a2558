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

// A fileFormat is all that decoding needs to know of how a file is written. It is comparable, so that files with
// equal formats share a decoder.
type fileFormat interface {
	NewDecoder(features []batch.Feature) (batch.Decoder, error)
}

// recordFormat is the format of a TFRecord file. Unless it is raw, the records hold Examples.
type recordFormat struct{ raw bool }

func (f recordFormat) NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	if f.raw {
		return example.NewRawDecoder(features)
	}
	return example.NewDecoder(features)
}

// A framer finds the records in the bytes of one file.
type framer interface {
	Frame(data []byte, final bool, spans []batch.Span) (_ []batch.Span, consumed int, _ error)
	// Skip passes over the damage at which Frame has stopped. The size is 0 if it cannot, or needs more bytes.
	Skip(rest []byte, final bool) (size, rows int)
	Position() int64
}

// textOf returns the dialect and the header of a CSV file.
func textOf(of fileFormat) (text csv.Format, isText bool) {
	if whole, isWhole := of.(wholeRowFormat); isWhole {
		return whole.Format, true
	}
	text, isText = of.(csv.Format)
	return text, isText
}

// Text returns the file's dialect and header, if it is CSV.
func (f *File) Text() (_ csv.Format, isText bool) { return textOf(f.format) }

// Format returns CSV, TFRecord or RawTFRecord.
func (f *File) Format() string {
	switch f.format {
	case recordFormat{raw: true}:
		return RawTFRecord
	case recordFormat{}:
		return TFRecord
	default:
		return CSV
	}
}

// A File is what a block knows of the file that its records come from.
type File struct {
	Path   string
	format fileFormat
	// CountsLines says that the positions of records are line numbers, and not byte offsets.
	CountsLines bool
	// joined has the files that are read side by side, if this File stands for a join.
	joined []*File
	// folders are the key=value folders above the file. bound caches the values that they give to the features that
	// last read it.
	folders []partition.Folder
	bound   atomic.Pointer[boundFile]
}

// countingBytes returns the same file for a scanner that starts in the middle, and so knows no line numbers.
func (f *File) countingBytes() *File {
	return &File{Path: f.Path, format: f.format, folders: f.folders}
}

// foreignFormats are refused with their names. A magic number that text could start with counts only together with
// the suffix, or with binary content.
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

var errLFSPointer = errors.New("this is a Git LFS pointer, and not the file that it stands for; " +
	"run `git lfs pull` in its repository to fetch that")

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

// looksBinary allows text a few control characters. A TFRecord is always binary, since its length has zero bytes in
// a row.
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
			`for UTF-16 text give encoding="utf-16-le" or "utf-16-be", ` +
			`or if you know better, format="csv" or format="tfrecord"`)
	case bytes.HasPrefix(head, []byte(`{"`)), bytes.HasPrefix(head, []byte(`[{"`)),
		bytes.HasPrefix(head, []byte("<?xml")):
		return errors.New(
			`this looks like JSON or XML; Treadle reads CSV and TFRecord, so convert it, or give format="csv"`)
	default:
		return nil
	}
}
