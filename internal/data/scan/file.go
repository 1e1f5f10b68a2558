package scan

import (
	"sync/atomic"
	"unique"

	"github.com/treadle-ml/treadle/internal/data/format"
	"github.com/treadle-ml/treadle/internal/data/partition"
)

// A File is what a block knows of the file that its rows come from.
type File struct {
	Path   string
	Format format.Format
	// Layout is a format.Records or a format.Table. It is nil for a join, and if the file could not be opened.
	Layout format.Layout
	// CountsLines says that the positions of records are line numbers, and not byte offsets. In a table they are the
	// numbers of rows, from 1.
	CountsLines bool
	// joined has the files that are read side by side, if this File stands for a join.
	joined []*File
	// folders are the key=value folders above the file. bound caches the values that they give to the features that
	// last read it.
	folders []partition.Folder
	bound   atomic.Pointer[boundFile]
	// hasRowFilter says that the folders leave some of the filter to the file's layout, which is then a table.
	hasRowFilter bool
	// plainLayout stands for the layout of a file of records that has no folders, and is quick to compare. It is zero
	// for any other file.
	plainLayout unique.Handle[format.Layout]
}

// countingBytes returns the same file for a scanner that starts in the middle, and so knows no line numbers.
func (f *File) countingBytes() *File {
	return &File{
		Path: f.Path, Format: f.Format, Layout: f.Layout, folders: f.folders, hasRowFilter: f.hasRowFilter,
		plainLayout: f.plainLayout,
	}
}

// IsTable says that the file is stored by column, so its rows have no bytes of their own.
func (f *File) IsTable() bool {
	_, isTable := f.Layout.(format.Table)
	return isTable
}

// isRaw says that the file, or each file of a join, has its records delivered as they are.
func (f *File) isRaw() bool {
	if f.joined != nil {
		return f.joined[0].isRaw()
	}
	return f.Layout.Traits().IsRaw
}

func (r *Reader) remark(on *File, remark format.Remark) {
	if remark.Text != "" {
		r.Notices.Warn(remark.Topic, 1, on.Path+remark.Text)
	}
}
