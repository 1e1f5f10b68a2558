// Package unit names the rows of a feed's files, before any of them is read.
//
// A [Listing] has the files, each pinned to its version. A [Unit] is one of them, with a selector of its rows: all, a
// byte range, a stripe, a portion or a piece. Package scan reads units, and package plan decides which there are.
package unit

import "github.com/treadle-ml/treadle/internal/storage"

// Inflation is how many times larger a compressed file is supposed to get.
const Inflation = 8

// A Unit is a version of a file, and a selector of its rows. It has at most one selector, and without one it has all
// the rows.
type Unit struct {
	Path string `json:"path"`
	// Joined are the files whose rows go beside this one's. Size includes them.
	Joined []string `json:"joined,omitempty"`
	Size   int64    `json:"size"`
	// Versions are what the listing found at Path, and then at each of Joined. Without them, any version is read.
	Versions []storage.Version `json:"versions,omitempty"`

	Range  Range  `json:"range,omitzero"`
	Stripe Stripe `json:"stripe,omitzero"`
	// Phase shifts the stripe. It differs from file to file, or one stripe would get the first record of each.
	Phase   int64   `json:"phase,omitempty"`
	Portion Portion `json:"portion,omitzero"`
	Piece   *Piece  `json:"piece,omitempty"`

	// Entry is set if the coordinator knows it already.
	Entry *Entry `json:"entry,omitempty"`
}

// A Range selects the records that start at byte From or later, and before To. In a file that turns out not to be
// seekable, the range that starts at 0 has all the records.
type Range struct {
	From int64 `json:"from,omitempty"`
	// To is 0 for the end of the file.
	To int64 `json:"to,omitempty"`
	// Stride, if it is not 0, is the distance between the starts of the file's ranges.
	Stride int64 `json:"stride,omitempty"`
}

// A Sample is what the start of a typical file shows.
type Sample struct {
	// RowBytes is the mean size of a record, or 0 if none was found.
	RowBytes     float64 `json:"row_bytes"`
	IsCompressed bool    `json:"compressed"`
	// StreamBytes is the memory that decompressing the file takes.
	StreamBytes int `json:"stream_bytes,omitempty"`
	// IsSeekable says that the file can be read by ranges, and IsSearchable that the first record of a range can be
	// found on the spot, without a prescan over the file.
	IsSeekable   bool `json:"seekable"`
	IsSearchable bool `json:"searchable"`
	// Table is set for a file that is stored by column.
	Table TableCost `json:"table,omitzero"`
}

// A TableCost estimates what reading some features of a table takes.
type TableCost struct {
	// RowBytes is the memory of a decoded row, and StoredRowBytes is what is fetched for one.
	RowBytes       float64 `json:"row_bytes"`
	StoredRowBytes float64 `json:"stored_row_bytes"`
	// EntryRows is how many rows cost as much as starting to read in the middle of the file does.
	EntryRows float64 `json:"entry_rows"`
	// WaitRows is how many rows could be fetched while such a start waits for remote storage.
	WaitRows float64 `json:"wait_rows,omitempty"`
	// ReaderBytes is the memory that an open range takes.
	ReaderBytes int `json:"reader_bytes"`
	// IsFiltered says that a filter looks at each row, and IsPruned that the rows which it keeps lie together.
	IsFiltered bool `json:"filtered"`
	IsPruned   bool `json:"pruned"`
}

// Whole is the unit of all of a file's records.
func Whole(path string, size int64) Unit { return Unit{Path: path, Size: size} }

// Pin holds a read of one of the unit's files to its listed version. Only the first of a file's units insists that its
// name still leads to that version, since on HDFS that costs a call to the NameNode.
func (u Unit) Pin(path string) storage.Pin {
	pin := u.listedPin(path)
	pin.MayBeReplaced = !u.isFirst()
	return pin
}

// SamplingPin is for a look at the start of one of the unit's files, which gives no rows.
func (u Unit) SamplingPin(path string) storage.Pin {
	return storage.Pin{Version: u.listedPin(path).Version, MayGrow: true, MayBeReplaced: true}
}

func (u Unit) isFirst() bool {
	return u.Range.From == 0 && u.Stripe.From == 0 && u.Portion.Part == 0 && u.Portion.Index == 0 &&
		(u.Piece == nil || u.Piece.Index == 0)
}

func (u Unit) listedPin(path string) storage.Pin {
	for i, version := range u.Versions {
		if i == 0 && path == u.Path || i > 0 && path == u.Joined[i-1] {
			// Of a file's ranges only the last reads to its end, but all its stripes do, and portions count
			// all its records.
			return storage.Pin{Version: version, MayGrow: u.Stripe.IsWhole() && u.Portion == Portion{}}
		}
	}
	return storage.Pin{}
}

// Bytes is about how much of the stored file the unit keeps.
func (u Unit) Bytes() float64 {
	switch {
	case u.Piece != nil:
		return float64(u.Size) / float64(u.Piece.Pieces)
	case u.Portion != Portion{}:
		return float64(u.Size) / float64(u.Portion.Parts*u.Portion.Count)
	case u.Range.To > 0:
		return float64(u.Range.To - u.Range.From)
	default:
		return float64(u.Size-u.Range.From) * u.Stripe.Fraction()
	}
}
