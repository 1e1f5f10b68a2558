package split

import (
	"maps"
	"math"
	"path"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/codec"
)

const (
	// cheapBytes is how much a member may read in an epoch only to skip it, for the sake of a better balance.
	cheapBytes = 64 << 20
	// cheapRereadBytes is the same for independent members. It is higher, since waiting for a slow member costs more
	// than a little extra reading does.
	cheapRereadBytes = 4 * cheapBytes
	// Inflation is how many times larger a compressed file is supposed to get.
	Inflation = 8

	minChunk, maxChunk = 4 << 10, 8 << 20
)

// Bytes estimates how many bytes of their files the splits keep.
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

func chooseChunking(shareBytes float64, window int) chunking {
	// With 256 chunks in a share, shares stay within 1% of each other, and a shuffle window can draw on a whole file.
	size := min(shareBytes/256, maxChunk)
	if window > 0 {
		size = min(size, float64(window)/32)
	}
	return chunking{max(size, minChunk), window > 0 && shareBytes > float64(window)}
}

// prepare sets the phase and the chunk size of the file that has this number in the listing.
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
	layoutConfig
	listing  *Listing
	members  int
	chunking chunking

	// leases is the number of leases in an epoch. firstLeases has the position of each file's first lease. It is nil
	// if each lease is a stripe of every file.
	leases      int
	firstLeases []uint32

	shares []*Share
}

// layoutConfig is the part of a feed's config that a layout depends on.
type layoutConfig struct {
	isInStep, limitsPrefetch, chunkable bool
	window, epochs                      int
}

func (l *Listing) layOut(members int, config FeedConfig) *layout {
	wanted := layoutConfig{
		isInStep:       config.Tail != Keep,
		limitsPrefetch: config.limitsPrefetch(members),
		chunkable:      config.Chunkable,
		window:         config.Window,
		epochs:         config.Epochs,
	}
	if l.lastLayout == nil || l.lastLayout.layoutConfig != wanted || l.lastLayout.members != members {
		l.lastLayout = &layout{
			layoutConfig: wanted,
			listing:      l,
			members:      members,
			chunking:     chooseChunking(l.bytes/float64(members), config.Window),
		}
		if wanted.isInStep {
			l.lastLayout.planShares()
		} else {
			l.lastLayout.planLeases()
		}
	}
	return l.lastLayout
}

func (l *layout) file(number int) Split { return l.chunking.prepare(l.listing.At(number), number) }

// isFewAndCheap says that the listing has at most this many files, and that framing them takes at most budget bytes.
func (l *layout) isFewAndCheap(files int, budget float64) bool {
	return l.listing.Len() <= files && cost(Collect(l.listing)...) <= budget
}

// planShares gives each member about the same number of rows.
func (l *layout) planShares() {
	for range l.members {
		l.shares = append(l.shares, &Share{listing: l.listing, shareFields: shareFields{Chunking: l.chunking}})
	}
	// A stripe of every file is an exact share, whatever the sizes of rows.
	if l.members == 1 || l.isFewAndCheap(256, cheapBytes) {
		for member, share := range l.shares {
			stripe := Whole("", 0).Stripe(member, l.members)
			for number := range l.listing.Len() {
				share.add(number, stripe.From, stripe.To)
			}
		}
		return
	}
	// Bytes are a fair measure of rows only among files of one codec, and not in a file that is mostly its header. So
	// each kind of file is dealt separately.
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

// wantedLeasesPerMember divides a member's expected share, so that a slow member can leave most of it to the others.
const wantedLeasesPerMember = 8

// planLeases divides an epoch into leases. If a few small files are to be shuffled, each lease is a stripe of every
// file, since each file may hold only one label.
func (l *layout) planLeases() {
	leasesPerMember := 1
	if l.limitsPrefetch {
		leasesPerMember = max(wantedLeasesPerMember/l.epochs, 1)
	}
	if l.window > 0 && l.members > 1 && l.isFewAndCheap(4*MaxOpen, cheapRereadBytes/float64(leasesPerMember)) {
		l.leases = leasesPerMember * l.members
	} else {
		l.planQueue()
	}
}

// planQueue makes a lease of each file, and stripes the files that are larger than one member's expected share, so
// that no member need idle. Where that is cheap it cuts finer, so that a slow member can leave most of its share to
// the others.
func (l *layout) planQueue() {
	total, members, leasesPerMember := max(l.listing.bytes, 1), float64(l.members), 1.0
	if l.limitsPrefetch {
		// Each further lease costs a member one more reading of a typical file.
		typical := 0.0
		for number := range l.listing.Len() {
			if file := l.file(number); !l.chunkable || file.Chunk == 0 || isCompressed(file) {
				typical += cost(file) * float64(file.Size) / total
			}
		}
		wanted := float64(wantedLeasesPerMember)
		if l.window > 0 {
			wanted *= MaxOpen
		}
		const smallestStripe = 1 << 10
		leasesPerMember = max(1, min(wanted/float64(l.epochs), cheapRereadBytes/typical, total/members/smallestStripe))
	}
	l.firstLeases = make([]uint32, l.listing.Len()+1)
	for number := range l.listing.Len() {
		// Subtracting a quarter keeps a file of about one lease's size in one lease.
		l.leases += max(1, int(math.Ceil(float64(l.listing.size(number))/total*members*leasesPerMember-0.25)))
		l.firstLeases[number+1] = uint32(l.leases)
	}
}

// sample is the number of splits in each lease if a lease is a stripe of every file, and otherwise 0.
func (l *layout) sample() int {
	if l.isInStep || l.firstLeases != nil {
		return 0
	}
	return l.listing.Len()
}

// leaseSplits returns the splits of the lease at a position in an epoch that is not shuffled.
func (l *layout) leaseSplits(position int) (splits []Split) {
	if l.firstLeases == nil {
		for number := range l.listing.Len() {
			splits = append(splits, l.file(number).Stripe(position, l.leases))
		}
		return splits
	}
	next, _ := slices.BinarySearch(l.firstLeases, uint32(position+1))
	first := int(l.firstLeases[next-1])
	return []Split{l.file(next-1).Stripe(position-first, int(l.firstLeases[next])-first)}
}
