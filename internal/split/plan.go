package split

import (
	"maps"
	"math"
	"path"
	"slices"

	"github.com/treadle-ml/treadle/internal/codec"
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
		if bytes += float64(file.Size); isCompressed(file) {
			bytes += (Inflation - 1) * float64(file.Size)
		}
	}
	return bytes
}

// prepare gives files what all their stripes must agree on.
func prepare(files []Split, members int, terms Terms) []Split {
	due := Bytes(files) / float64(members)
	// So many chunks keep shares within 1% of each other, and let a window draw on a whole file.
	chunk := min(due/256, maxChunk)
	outgrowsWindow := terms.Window > 0 && due > float64(terms.Window)
	if terms.Window > 0 {
		chunk = min(chunk, float64(terms.Window)/32)
	}
	chunk = max(chunk, minChunk)
	files = slices.Clone(files)
	for i := range files {
		const rootOfTwo = 0x6a09e667
		file := &files[i]
		file.Phase = uint32(i) * rootOfTwo
		if (file.Size > cheapBytes || outgrowsWindow) && float64(file.Size) > 2*chunk && len(file.Joined) == 0 {
			file.Chunk = int64(chunk)
		}
	}
	return files
}

// samples divides the rows into parts that each have a stripe of every file.
func samples(files []Split, count int) [][]Split {
	parts := make([][]Split, count)
	for part := range parts {
		for _, file := range files {
			parts[part] = append(parts[part], file.Part(part, count))
		}
	}
	return parts
}

// planShares gives each member about the same number of rows.
func planShares(files []Split, members int) [][]Split {
	// A stripe of every file is an exact share, whatever the sizes of rows.
	if members == 1 || cost(files...) <= cheapBytes && len(files) <= 256 {
		return samples(files, members)
	}
	shares := make([][]Split, members)
	// Bytes stand for rows only among files of one codec, and not in one that is mostly its header.
	kinds := map[string][]Split{}
	for _, file := range files {
		kind := ""
		if isCompressed(file) {
			kind = path.Ext(file.Path)
		}
		if file.Size < 16<<10 {
			kind += " tiny"
		}
		kinds[kind] = append(kinds[kind], file)
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		dealBytes(shares, kinds[kind])
	}
	return shares
}

// dealBytes adds the same number of bytes to each share, with at most two files in part.
func dealBytes(shares [][]Split, files []Split) {
	stripe := func(file Split, from, to float64) Split {
		file.From, file.To = uint64(math.Round(from*whole)), uint64(math.Round(to*whole))
		return file
	}
	members := len(shares)
	shareSize := Bytes(files) / float64(members)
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
					shares[member] = append(shares[member], stripe(files[i], from, boundary/size))
					from = boundary / size
				}
			}
			shares[member] = append(shares[member], stripe(files[i], from, 1))
			laid += size
		}
	}
}

// wantedTurns is how many claims make a member's due, so that a slow one can leave most of it.
const wantedTurns = 8

// planClaims gives what members claim in an epoch. A few small files that are to be shuffled go in
// samples, since each file may hold one label. It then also returns a sample's number of splits.
func planClaims(files []Split, members int, terms Terms) (claims [][]Split, sample int) {
	turns := 1
	if terms.isRationed(members) {
		turns = max(wantedTurns/terms.Epochs, 1)
	}
	if terms.Window > 0 && members > 1 && len(files) <= 4*MaxOpen && float64(turns)*cost(files...) <= cheapRationBytes {
		return samples(files, turns*members), len(files)
	}
	return slices.Collect(slices.Chunk(planQueue(files, members, terms), 1)), 0
}

// planQueue stripes the files that are more than one member's due, so that no member need idle.
// Where it is cheap it cuts finer, so that a slow member can leave most of its due to the others.
func planQueue(files []Split, members int, terms Terms) []Split {
	total := max(Bytes(files), 1)
	turns := 1.0
	if terms.isRationed(members) {
		// Each turn costs a member one more reading of a typical file.
		typical := 0.0
		for _, file := range files {
			if !terms.Chunkable || file.Chunk == 0 || isCompressed(file) {
				typical += cost(file) * float64(file.Size) / total
			}
		}
		wanted := float64(wantedTurns)
		if terms.Window > 0 {
			wanted *= MaxOpen
		}
		const smallestStripe = 1 << 10
		turns = max(1, min(wanted/float64(terms.Epochs), cheapRationBytes/typical, total/float64(members)/smallestStripe))
	}
	var queue []Split
	for _, file := range files {
		// The allowance keeps files of about equal size, one for each turn, in one piece.
		stripes := max(1, int(math.Ceil(float64(file.Size)/total*float64(members)*turns-0.25)))
		for i := range stripes {
			queue = append(queue, file.Part(i, stripes))
		}
	}
	return queue
}
