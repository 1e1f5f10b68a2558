package unit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/filter"
	"github.com/treadle-ml/treadle/internal/data/partition"
	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A Sequence is units that are made as they are needed, since there may be millions.
type Sequence interface {
	Len() int
	At(index int) Unit
}

// A Slice is a sequence that is held in memory.
type Slice []Unit

// Len implements [Sequence].
func (s Slice) Len() int { return len(s) }

// At implements [Sequence].
func (s Slice) At(index int) Unit { return s[index] }

// A Listing is the sequence of a feed's whole files. Several inputs are joined, file by file.
type Listing struct {
	inputs  []*list.Files
	largest int
	// These are worked out once, when they are first needed.
	overview func() Overview
	codecs   func() []uint8
	digest   func() Digest
}

// An Overview describes a listing without sending all of it.
type Overview struct {
	Files   int  `json:"files"`
	Largest Unit `json:"largest"`
	// Unusual are files that may not be data, and Typical is one to compare them with. Its path is empty if there is
	// none.
	Typical Unit   `json:"typical,omitzero"`
	Unusual []Unit `json:"unusual,omitempty"`
}

// NewListing returns the listing of some inputs, which must have the same number of files.
func NewListing(inputs ...*list.Files) *Listing {
	l := &Listing{inputs: inputs}
	var most int64
	for i := range l.Len() {
		if size := l.Size(i); size > most {
			l.largest = i
			most = size
		}
	}
	l.overview = sync.OnceValue(func() Overview {
		typical, unusual := PickUnusual(l)
		return Overview{Files: l.Len(), Largest: l.At(l.largest), Typical: typical, Unusual: unusual}
	})
	l.codecs = sync.OnceValue(func() []uint8 {
		codecs := make([]uint8, l.Len())
		for i := range codecs {
			codecs[i] = uint8(codec.OfName(l.inputs[0].At(i).Path))
		}
		return codecs
	})
	l.digest = sync.OnceValue(func() Digest { return digestOf(l) })
	return l
}

// Overview describes the listing.
func (l *Listing) Overview() Overview { return l.overview() }

// Digest tells the listing from any other.
func (l *Listing) Digest() Digest { return l.digest() }

// Codec is what a file's name says of its compression.
func (l *Listing) Codec(index int) codec.Named { return codec.Named(l.codecs()[index]) }

// PickUnusual finds the files that may not be data, and a typical one to compare them with. It goes by names and
// sizes, and opens no file.
func PickUnusual(files Sequence) (typical Unit, unusual []Unit) {
	usual, others := sidefile.Pick(files.Len(), func(index int) (string, int64) {
		file := files.At(index)
		return file.Path, file.Size
	})
	if usual >= 0 {
		typical = files.At(usual)
	}
	for _, index := range others {
		unusual = append(unusual, files.At(index))
	}
	return typical, unusual
}

// Len implements [Sequence].
func (l *Listing) Len() int { return l.inputs[0].Len() }

// At implements [Sequence].
func (l *Listing) At(index int) Unit {
	file := Listed(l.inputs[0].At(index))
	for _, input := range l.inputs[1:] {
		file = file.JoinedWith(input.At(index))
	}
	return file
}

// Size is the size of a file, with those that are joined to it.
func (l *Listing) Size(index int) (size int64) {
	for _, input := range l.inputs {
		size += input.Size(index)
	}
	return size
}

// Footprint is the memory that the listing takes.
func (l *Listing) Footprint() (bytes int) {
	for _, input := range l.inputs {
		bytes += input.Footprint()
	}
	return bytes
}

// ErrUnequalInputs says that inputs cannot be joined.
var ErrUnequalInputs = errors.New("joined inputs need the same number of files, which are paired in name order")

// Listed is the unit of all of a file that a store has described.
func Listed(file storage.Info) Unit {
	return Unit{Path: file.Path, Size: file.Size, Versions: []storage.Version{file.Version()}}
}

// JoinedWith returns a listed unit with one more file whose rows go beside its own.
func (s Unit) JoinedWith(file storage.Info) Unit {
	s.Joined = append(s.Joined, file.Path)
	s.Size += file.Size
	s.Versions = append(s.Versions, file.Version())
	return s
}

// List expands each input's paths, without the folders that a filter leaves out.
func List(ctx context.Context, store *storage.Store, inputs [][]string, wanted filter.Filter) (*Listing, error) {
	found := make([]*list.Files, len(inputs))
	for input, paths := range inputs {
		var err error
		found[input], err = partition.NewFilteredTable(paths, wanted).List(ctx, store)
		if err != nil {
			return nil, err
		}
		if found[input].Len() != found[0].Len() {
			advice := ""
			if len(wanted) > 0 {
				advice = "; with filters, every input needs the key=value folders that it names"
			}
			return nil, fmt.Errorf("%s has %d files and %s has %d: %w%s",
				inputs[0][0], found[0].Len(), paths[0], found[input].Len(), ErrUnequalInputs, advice)
		}
	}
	return NewListing(found...), nil
}
