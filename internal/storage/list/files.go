package list

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Files is a list of files that is packed to hold millions, with few pointers for the garbage collector to follow.
// Of each path it keeps only what differs from the first path on its page. It is safe for concurrent reads.
type Files struct {
	pages []filePage
	// places has each file's page in the upper half, and its offset there in the lower.
	places []uint32
}

// A filePage has these varints for each file: its size, how many bytes at the start and at the end its path shares
// with reference, and the length of the middle. The middle follows, and then varints of the file's time and
// fingerprint.
type filePage struct {
	reference string
	// first is the first file's fingerprint. The others' are kept as their differences from it, which are short.
	first   storage.Fingerprint
	entries []byte
}

const (
	offsetBits = 14
	pageBytes  = 1 << offsetBits
)

// Len is the number of files.
func (f *Files) Len() int { return len(f.places) }

// Footprint is about how much memory the list takes.
func (f *Files) Footprint() int { return len(f.pages)*pageBytes + 4*cap(f.places) }

// Add appends a file.
func (f *Files) Add(file storage.Info) {
	const mostVarintBytes = 9 * binary.MaxVarintLen64
	if len(f.pages) == 0 {
		f.pages = append(f.pages, filePage{reference: file.Path, first: file.Fingerprint})
	} else if len(f.pages[len(f.pages)-1].entries)+mostVarintBytes+len(file.Path) > pageBytes {
		f.pages = append(f.pages, filePage{
			reference: file.Path, first: file.Fingerprint, entries: make([]byte, 0, pageBytes),
		})
	}
	page, name := &f.pages[len(f.pages)-1], file.Path
	start, end := SharedEnds(page.reference, name)
	f.places = append(f.places, uint32((len(f.pages)-1)<<offsetBits|len(page.entries)))
	for _, number := range [...]int64{file.Size, int64(start), int64(end), int64(len(name) - start - end)} {
		page.entries = binary.AppendUvarint(page.entries, uint64(number))
	}
	page.entries = append(page.entries, name[start:len(name)-end]...)
	own, first := file.Fingerprint, page.first
	for _, number := range [...]uint64{
		uint64(file.ModTime.Unix()), uint64(file.ModTime.Nanosecond()), own.ID ^ first.ID,
		uint64(own.StatusTime ^ first.StatusTime), uint64(own.Host ^ first.Host),
	} {
		page.entries = binary.AppendUvarint(page.entries, number)
	}
}

// SharedEnds returns how many bytes two paths have in common at their start, and how many of the rest at their
// end.
func SharedEnds(a, b string) (start, end int) {
	shorter := min(len(a), len(b))
	for start < shorter && a[start] == b[start] {
		start++
	}
	for start+end < shorter && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start, end
}

// takeVarints fills numbers, and returns what follows them.
func takeVarints(numbers []uint64, from []byte) []byte {
	for i := range numbers {
		number, width := binary.Uvarint(from)
		numbers[i] = number
		from = from[width:]
	}
	return from
}

// unpack appends the path to name, and also returns what follows it in the page.
func (f *Files) unpack(place uint32, name []byte) (_ []byte, size int64, rest []byte) {
	page := &f.pages[place>>offsetBits]
	var numbers [4]uint64
	rest = takeVarints(numbers[:], page.entries[place%pageBytes:])
	start, end, middle := numbers[1], int(numbers[2]), numbers[3]
	name = append(append(name, page.reference[:start]...), rest[:middle]...)
	return append(name, page.reference[len(page.reference)-end:]...), int64(numbers[0]), rest[middle:]
}

// At describes a file.
func (f *Files) At(index int) storage.Info {
	name, size, rest := f.unpack(f.places[index], make([]byte, 0, 256))
	var numbers [5]uint64
	takeVarints(numbers[:], rest)
	first := f.pages[f.places[index]>>offsetBits].first
	return storage.Info{
		Path: string(name), Size: size, ModTime: time.Unix(int64(numbers[0]), int64(numbers[1])),
		Fingerprint: storage.Fingerprint{
			ID:         numbers[2] ^ first.ID,
			StatusTime: uint32(numbers[3]) ^ first.StatusTime,
			Host:       uint32(numbers[4]) ^ first.Host,
		},
	}
}

// All describes every file. A nil list has none.
func (f *Files) All() (files []storage.Info) {
	for i := 0; f != nil && i < f.Len(); i++ {
		files = append(files, f.At(i))
	}
	return files
}

// Size returns a file's size, more cheaply than At.
func (f *Files) Size(index int) int64 {
	place := f.places[index]
	size, _ := binary.Uvarint(f.pages[place>>offsetBits].entries[place%pageBytes:])
	return int64(size)
}

// sortFrom puts the files from an index on in name order, and drops duplicates.
func (f *Files) sortFrom(first int) {
	var one, other []byte
	compare := func(a, b uint32) int {
		one, _, _ = f.unpack(a, one[:0])
		other, _, _ = f.unpack(b, other[:0])
		return ComparePaths(one, other)
	}
	slices.SortFunc(f.places[first:], compare)
	kept := slices.CompactFunc(f.places[first:], func(a, b uint32) bool { return compare(a, b) == 0 })
	f.places = f.places[:first+len(kept)]
}

// ComparePaths orders paths one name at a time, which keeps a folder's files together.
func ComparePaths[Path string | []byte](a, b Path) int {
	const stride = 16
	for min(len(a), len(b)) >= stride && string(a[:stride]) == string(b[:stride]) {
		a, b = a[stride:], b[stride:]
	}
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}
