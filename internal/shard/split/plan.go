package split

import (
	"maps"
	"math"
	"path"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/codec"
)

const (
	// cheapBytes is what a member may read in an epoch only to pass over it, for a better balance.
	cheapBytes = 64 << 20
	// A slow member costs more than a little filler does.
	cheapRationBytes = 4 * cheapBytes
	// Inflation is how many times larger a compressed file is supposed to get.
	Inflation = 8

	minChunk, maxChunk = 4 << 10, 8 << 20
)

// Bytes is about how much of their files the splits keep.
func Bytes(splits []Split) (total float64) {
	for _, split := range splits {
		total += split.Bytes()
	}
	return total
}

func isCompressed(file Split) bool { return codec.HasSuffix(file.Path) }

// cost is the number of bytes that framing files takes.
func cost(files ...Split) (bytes float64) {
	for _, file := range files {
		bytes += float64(file.Size)
		if isCompressed(file) {
			bytes += (Inflation - 1) * float64(file.Size)
		}
	}
	return bytes
}

// chunking is what all stripes of a file must agree on.
type chunking struct {
	Size           float64 `json:"size"`
	OutgrowsWindow bool    `json:"outgrows_window"`
}

func chooseChunking(due float64, window int) chunking {
	// So many chunks keep shares within 1% of each other, and let a window draw on a whole file.
	size := min(due/256, maxChunk)
	if window > 0 {
		size = min(size, float64(window)/32)
	}
	return chunking{max(size, minChunk), window > 0 && due > float64(window)}
}

func (c chunking) prepare(file Split, number int) Split {
	const rootOfTwo = 0x6a09e667
	file.Phase = uint32(number) * rootOfTwo
	if (file.Size > cheapBytes || c.OutgrowsWindow) && float64(file.Size) > 2*c.Size && len(file.Joined) == 0 {
		file.Chunk = int64(c.Size)
	}
	return file
}

// A layout divides a listing among members. It takes four bytes for each file, and never changes.
type layout struct {
	aims
	listing  *Listing
	members  int
	chunking chunking

	// An epoch has so many claims. Either each is a sample of every file, or firsts has each file's first.
	claims int
	firsts []uint32

	shares []*Share
}

// aims are the terms that a layout depends on.
type aims struct {
	isInStep, isRationed, chunkable bool
	window, epochs                  int
}

func (l *Listing) layOut(members int, terms Terms) *layout {
	wanted := aims{terms.Tail != Keep, terms.isRationed(members), terms.Chunkable, terms.Window, terms.Epochs}
	if l.planned == nil || l.planned.aims != wanted || l.planned.members != members {
		l.planned = &layout{
			aims:     wanted,
			listing:  l,
			members:  members,
			chunking: chooseChunking(l.bytes/float64(members), terms.Window),
		}
		if wanted.isInStep {
			l.planned.planShares()
		} else {
			l.planned.planClaims()
		}
	}
	return l.planned
}

func (l *layout) file(number int) Split { return l.chunking.prepare(l.listing.At(number), number) }

// isFewAndCheap says that there are so many files at most, which take no more than a budget to frame.
func (l *layout) isFewAndCheap(files int, budget float64) bool {
	return l.listing.Len() <= files && cost(Collect(l.listing)...) <= budget
}

// planShares gives each member about the same number of rows.
func (l *layout) planShares() {
	for range l.members {
		l.shares = append(l.shares, &Share{listing: l.listing, shareForm: shareForm{Chunking: l.chunking}})
	}
	// A stripe of every file is an exact share, whatever the sizes of rows.
	if l.members == 1 || l.isFewAndCheap(256, cheapBytes) {
		for member, share := range l.shares {
			stripe := Whole("", 0).Part(member, l.members)
			for number := range l.listing.Len() {
				share.add(number, stripe.From, stripe.To)
			}
		}
		return
	}
	// Bytes stand for rows only among files of one codec, and not in one that is mostly its header.
	kinds := map[string][]uint32{}
	for number := range l.listing.Len() {
		file, kind := l.listing.At(number), ""
		if isCompressed(file) {
			kind = path.Ext(file.Path)
		}
		if file.Size < 16<<10 {
			kind += " tiny"
		}
		kinds[kind] = append(kinds[kind], uint32(number))
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		l.dealBytes(kinds[kind])
	}
}

// dealBytes adds the same number of bytes to each share, with at most two files in part.
func (l *layout) dealBytes(numbers []uint32) {
	member, laid, total := 0, 0.0, 0.0
	deal := func(number int, from, to float64) {
		l.shares[member].add(number, uint64(math.Round(from*whole)), uint64(math.Round(to*whole)))
	}
	for _, number := range numbers {
		total += float64(l.listing.size(int(number)))
	}
	shareSize := total / float64(l.members)
	// A sliver of a file is not worth reading all of it for.
	sliver := shareSize / 200
	// Files are taken in strides, so that sorted input gives each member some of everything.
	for first := range l.members {
		for i := first; i < len(numbers); i += l.members {
			number := int(numbers[i])
			size, from := float64(l.listing.size(number)), 0.0
			for ; member < l.members-1; member++ {
				boundary := float64(member+1)*shareSize - laid
				if boundary >= size-sliver {
					break
				}
				if boundary > sliver {
					deal(number, from, boundary/size)
					from = boundary / size
				}
			}
			deal(number, from, 1)
			laid += size
		}
	}
}

// wantedTurns is how many claims make a member's due, so that a slow one can leave most of it.
const wantedTurns = 8

// planClaims lets a few small files that are to be shuffled go in samples, since each file may hold one label.
func (l *layout) planClaims() {
	turns := 1
	if l.isRationed {
		turns = max(wantedTurns/l.epochs, 1)
	}
	if l.window > 0 && l.members > 1 && l.isFewAndCheap(4*MaxOpen, cheapRationBytes/float64(turns)) {
		l.claims = turns * l.members
	} else {
		l.planQueue()
	}
}

// planQueue stripes the files that are more than one member's due, so that no member need idle.
// Where it is cheap it cuts finer, so that a slow member can leave most of its due to the others.
func (l *layout) planQueue() {
	total, members, turns := max(l.listing.bytes, 1), float64(l.members), 1.0
	if l.isRationed {
		// Each turn costs a member one more reading of a typical file.
		typical := 0.0
		for number := range l.listing.Len() {
			if file := l.file(number); !l.chunkable || file.Chunk == 0 || isCompressed(file) {
				typical += cost(file) * float64(file.Size) / total
			}
		}
		wanted := float64(wantedTurns)
		if l.window > 0 {
			wanted *= MaxOpen
		}
		const smallestStripe = 1 << 10
		turns = max(1, min(wanted/float64(l.epochs), cheapRationBytes/typical, total/members/smallestStripe))
	}
	l.firsts = make([]uint32, l.listing.Len()+1)
	for number := range l.listing.Len() {
		// The allowance keeps files of about equal size, one for each turn, in one piece.
		l.claims += max(1, int(math.Ceil(float64(l.listing.size(number))/total*members*turns-0.25)))
		l.firsts[number+1] = uint32(l.claims)
	}
}

// sample is the number of splits in a claim that samples all rows, or 0.
func (l *layout) sample() int {
	if l.isInStep || l.firsts != nil {
		return 0
	}
	return l.listing.Len()
}

// claim gives the splits at a position in an epoch that is not shuffled.
func (l *layout) claim(position int) (splits []Split) {
	if l.firsts == nil {
		for number := range l.listing.Len() {
			splits = append(splits, l.file(number).Part(position, l.claims))
		}
		return splits
	}
	next, _ := slices.BinarySearch(l.firsts, uint32(position+1))
	first := int(l.firsts[next-1])
	return []Split{l.file(next-1).Part(position-first, int(l.firsts[next])-first)}
}
