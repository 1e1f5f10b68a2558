package split

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/sidefile"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A Sequence is splits that are made as they are needed, since there may be millions.
type Sequence interface {
	Len() int
	At(index int) Split
}

// A Slice is a sequence that is held in memory.
type Slice []Split

// Len implements [Sequence].
func (s Slice) Len() int { return len(s) }

// At implements [Sequence].
func (s Slice) At(index int) Split { return s[index] }

// Collect returns all the splits of a sequence.
func Collect(splits Sequence) []Split {
	all := make([]Split, splits.Len())
	for i := range all {
		all[i] = splits.At(i)
	}
	return all
}

// A Listing is the sequence of a feed's whole files. Several inputs are joined, file by file.
type Listing struct {
	inputs  []*list.Files
	bytes   float64
	largest int
	// overview is worked out once, when it is first needed.
	overview func() Overview
	// lastLayout is a cache, which belongs to the coordinator that made the listing.
	lastLayout *layout
}

// NewListing returns the listing of some inputs, which must have the same number of files.
func NewListing(inputs ...*list.Files) *Listing {
	l := &Listing{inputs: inputs}
	var most int64
	for i := range l.Len() {
		size := l.size(i)
		l.bytes += float64(size)
		if size > most {
			l.largest = i
			most = size
		}
	}
	l.overview = sync.OnceValue(func() Overview {
		typical, unusual := PickUnusual(l)
		return Overview{Files: l.Len(), Largest: l.At(l.largest), Typical: typical, Unusual: unusual}
	})
	return l
}

// PickUnusual finds the files that may not be data, and a typical one to compare them with. It goes by names and
// sizes, and opens no file.
func PickUnusual(files Sequence) (typical Split, unusual []Split) {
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
func (l *Listing) At(index int) Split {
	file := Listed(l.inputs[0].At(index))
	for _, input := range l.inputs[1:] {
		file = file.JoinedWith(input.At(index))
	}
	return file
}

func (l *Listing) size(index int) (size int64) {
	for _, input := range l.inputs {
		size += input.Size(index)
	}
	return size
}

func (l *Listing) footprint() (bytes int) {
	for _, input := range l.inputs {
		bytes += input.Footprint()
	}
	return bytes
}

// A Lister expands each input's paths.
type Lister func(ctx context.Context, inputs [][]string) (*Listing, error)

// ErrUnequalInputs says that inputs cannot be joined.
var ErrUnequalInputs = errors.New("joined inputs need the same number of files, which are paired in name order")

// Listed is the split of all of a file that a store has described.
func Listed(file storage.Info) Split {
	return Split{Path: file.Path, Size: file.Size, Versions: []storage.Version{file.Version()}, To: whole}
}

// JoinedWith returns a listed split with one more file whose rows go beside its own.
func (s Split) JoinedWith(file storage.Info) Split {
	s.Joined = append(s.Joined, file.Path)
	s.Size += file.Size
	s.Versions = append(s.Versions, file.Version())
	return s
}

// ListFrom returns the lister of a store.
func ListFrom(store *storage.Store) Lister {
	return func(ctx context.Context, inputs [][]string) (*Listing, error) {
		found := make([]*list.Files, len(inputs))
		for input, paths := range inputs {
			var err error
			found[input], err = list.FindFiles(ctx, store, paths)
			if err != nil {
				return nil, err
			}
			if found[input].Len() != found[0].Len() {
				return nil, fmt.Errorf("%s has %d files and %s has %d: %w",
					inputs[0][0], found[0].Len(), paths[0], found[input].Len(), ErrUnequalInputs)
			}
		}
		return NewListing(found...), nil
	}
}
