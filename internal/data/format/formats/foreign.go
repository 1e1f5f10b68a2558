package formats

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/format"
)

// foreignFormats are refused by name, unless a format claims them. A magic number that text could start with counts
// only together with the suffix, or with binary content.
var foreignFormats = []struct{ magic, suffix, name string }{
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

// ErrLFSPointer refuses a file that Git has left in place of the data.
var ErrLFSPointer = errors.New("this is a Git LFS pointer, and not the file that it stands for; " +
	"run `git lfs pull` in its repository to fetch that")

func refuseForeign(path string, head []byte) error {
	if bytes.HasPrefix(head, []byte("version https://git-lfs.github.com/spec/")) {
		return ErrLFSPointer
	}
	for _, foreign := range foreignFormats {
		if bytes.HasPrefix(head, []byte(foreign.magic)) &&
			(strings.HasSuffix(path, foreign.suffix) || format.LooksBinary(head)) {
			return fmt.Errorf("this is %s; Treadle reads %s, so convert it or leave it out of the paths",
				foreign.name, titles())
		}
	}
	return nil
}
