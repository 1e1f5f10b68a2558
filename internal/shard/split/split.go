package split

import (
	"math/rand/v2"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A Split is a file, or a stripe of one. A stripe keeps an even sample of the file's records. Its reader frames the
// file from the start, because no other place is sure to be a record boundary. If the reader can find record
// boundaries anywhere, the stripe is a sample of chunks instead, and nothing else is read.
type Split struct {
	Path string `json:"path"`
	// Joined are the files whose rows go beside this one's. Size includes them.
	Joined []string `json:"joined,omitempty"`
	Size   int64    `json:"size"`
	// Versions are what the listing found at Path, and then at each of Joined. Without them, any version is read.
	Versions []storage.Version `json:"versions,omitempty"`
	// From and To bound the stripe, in units of 1/2^32.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	// Phase differs from file to file, or one member would get the first record of each.
	Phase uint32 `json:"phase,omitempty"`
	// Chunk is the size of a chunk, or 0 for a file that is best read in one piece.
	Chunk int64 `json:"chunk,omitempty"`
}

const whole = 1 << 32

// Whole is the split of all of a file's records.
func Whole(cursor string, size int64) Split { return Split{Path: cursor, Size: size, To: whole} }

// IsWhole says that the split keeps every record.
func (s Split) IsWhole() bool { return s.From == 0 && s.To == whole }

// Pin holds a read of one of the split's files to its listed version.
func (s Split) Pin(cursor string) storage.Pin {
	for i, version := range s.Versions {
		if i == 0 && cursor == s.Path || i > 0 && cursor == s.Joined[i-1] {
			return storage.Pin{Version: version, MayGrow: s.IsWhole()}
		}
	}
	return storage.Pin{}
}

// Bytes is about how much of the file the split keeps.
func (s Split) Bytes() float64 { return float64(s.Size) * float64(s.To-s.From) / whole }

// Keeps says whether the file's nth record or chunk belongs to the split. Multiples of the golden ratio spread evenly
// over any interval, so a stripe gets its share of every part of the file.
func (s Split) Keeps(n uint64) bool {
	const goldenRatio = 0x9e3779b9
	point := (n*goldenRatio + uint64(s.Phase)) % whole
	return s.From <= point && point < s.To
}

// Stripe returns one of several equal stripes of the split.
func (s Split) Stripe(index, parts int) Split { return s.Stripes(index, index+1, parts) }

// Stripes returns adjacent stripes as one split.
func (s Split) Stripes(from, to, parts int) Split {
	width := s.To - s.From
	s.From, s.To = s.From+width*uint64(from)/uint64(parts), s.From+width*uint64(to)/uint64(parts)
	return s
}

// Shuffled returns splits in the order that seed and epoch give them.
func Shuffled(splits Sequence, seed uint64, epoch int) Sequence {
	return reordered{splits, shuffledOrder(splits.Len(), seed, epoch)}
}

type reordered struct {
	Sequence
	order []uint32
}

func (r reordered) At(index int) Split { return r.Sequence.At(int(r.order[index])) }

func shuffledOrder(count int, seed uint64, epoch int) []uint32 {
	order := make([]uint32, count)
	for i := range order {
		order[i] = uint32(i)
	}
	rand.New(rand.NewPCG(seed, uint64(epoch))).Shuffle(count, func(i, j int) {
		order[i], order[j] = order[j], order[i]
	})
	return order
}
