// Package split shares the rows of a feed among the tasks that read it.
//
// A [Coordinator] holds the state, in the application master or, for a feed that is not shared, in
// the feed's own process. Each member sees it as a [Source].
package split

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A Split is a file, or a stripe of one. A file is always framed from its start, because no other
// place is sure to be a record's. A stripe then keeps a fraction of its records.
type Split struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// From and To bound the stripe, in units of 1/2^32.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

const whole = 1 << 32

// Whole is the split of all of a file's records.
func Whole(path string, size int64) Split { return Split{path, size, 0, whole} }

// IsWhole says that the split keeps every record.
func (s Split) IsWhole() bool { return s.From == 0 && s.To == whole }

// Keeps says whether the file's nth record belongs to the split. Multiples of the golden ratio
// spread evenly over any interval, so a stripe gets its due of every stretch of the file.
func (s Split) Keeps(record uint64) bool {
	const goldenRatio = 0x9e3779b9
	point := record * goldenRatio % whole
	return s.From <= point && point < s.To
}

func (s Split) stripe(from, to float64) Split {
	s.From, s.To = uint64(math.Round(from*whole)), uint64(math.Round(to*whole))
	return s
}

func totalSize(files []Split) (total int64) {
	for _, file := range files {
		total += file.Size
	}
	return total
}

// planShares gives each member the same number of bytes, with at most two files in part.
func planShares(files []Split, members int) [][]Split {
	shares := make([][]Split, members)
	shareSize := float64(totalSize(files)) / float64(members)
	// A sliver of a file is not worth reading all of it for.
	sliver := shareSize / 200
	member, laid := 0, 0.0
	// Files are taken in strides, so that sorted input gives each member some of everything.
	for first := range members {
		for i := first; i < len(files); i += members {
			size, from := float64(files[i].Size), 0.0
			for ; member < members-1; member++ {
				boundary := float64(member+1)*shareSize - laid
				if boundary >= size-sliver {
					break
				}
				if boundary > sliver {
					shares[member] = append(shares[member], files[i].stripe(from, boundary/size))
					from = boundary / size
				}
			}
			shares[member] = append(shares[member], files[i].stripe(from, 1))
			laid += size
		}
	}
	return shares
}

// planQueue stripes the files that are more than one member's due, so that no member need idle.
func planQueue(files []Split, members int) []Split {
	total := float64(max(totalSize(files), 1))
	var queue []Split
	for _, file := range files {
		// The allowance keeps files of about equal size, one for each member, in one piece.
		stripes := max(1, math.Ceil(float64(file.Size)/total*float64(members)-0.25))
		for i := 0.0; i < stripes; i++ {
			queue = append(queue, file.stripe(i/stripes, (i+1)/stripes))
		}
	}
	return queue
}

// Shuffled returns splits in the order that seed and epoch give them.
func Shuffled(splits []Split, seed uint64, epoch int) []Split {
	splits = slices.Clone(splits)
	rand.New(rand.NewPCG(seed, uint64(epoch))).Shuffle(len(splits), func(i, j int) {
		splits[i], splits[j] = splits[j], splits[i]
	})
	return splits
}
