package kernel

import (
	"math/bits"
	"unsafe"
)

// The kinds of a tf.train.Feature, as their tags.
const (
	FloatList = 0x12
	Int64List = 0x1a
)

// MaxShortKey is the longest name that a KeyTable holds.
const MaxShortKey = 16

// A Key is a name in an Example's map that is wanted.
type Key struct {
	// first and last are the name's ends, and size is one more than its size, or 0 in an empty slot.
	first, last, size uint64
	// Kind is that of a lone number that goes to Out, an array of float32 or of int64. It is 0 for
	// a key whose values are always declined.
	Kind uint64
	Out  unsafe.Pointer
	// *Stamp is set to the caller's number for the record whenever a value is stored, so that the caller can tell which
	// keys a record had.
	Stamp *uint64
	// Index is the caller's own.
	Index int
	_     int // a key fills a cache line
}

// A KeyTable is several times faster than a map for the short names that most keys have.
type KeyTable struct {
	// slots is a hash table with linear probing, and is mostly empty. Its last slots stay empty, to end a search.
	slots             []Key
	multiplier, shift uint64
}

// NewKeyTable returns a table of distinct short names, and the key of each name. It tries several hash functions, in
// search of one under which no name needs a second probe.
func NewKeyTable(names []string) (table KeyTable, keys []*Key) {
	slotBits := bits.Len(uint(4*len(names) + 1))
	fewest := -1
	for try := uint64(1); try <= 32 && fewest != 0; try++ {
		tried := KeyTable{
			slots:      make([]Key, 1<<slotBits+len(names)),
			multiplier: (2*try*try*try + 1) * 0x9e3779b97f4a7c15,
			shift:      uint64(64 - slotBits),
		}
		probes, placed := 0, make([]*Key, len(names))
		for i, name := range names {
			key := keyOf(append(make([]byte, 0, MaxShortKey+Padding), name...))
			at := tried.hash(key)
			for ; tried.slots[at].size != 0; at++ {
				probes++
			}
			tried.slots[at], placed[i] = key, &tried.slots[at]
		}
		if fewest < 0 || probes < fewest {
			table, keys, fewest = tried, placed, probes
		}
	}
	return table, keys
}

func keyOf(name []byte) Key {
	mask := firstBytes(len(name))
	return Key{first: Word(name, 0) & mask, last: Word(name, max(len(name)-8, 0)) & mask, size: uint64(len(name)) + 1}
}

func (t *KeyTable) hash(key Key) uint64 {
	return (key.first + bits.RotateLeft64(key.last, 29)) * t.multiplier >> t.shift
}

// Find returns the key of a short name, which must have padding, or nil if the name is not wanted.
func (t *KeyTable) Find(name []byte) *Key {
	wanted := keyOf(name)
	for at := t.hash(wanted); t.slots[at].size != 0; at++ {
		if key := &t.slots[at]; key.first == wanted.first && key.last == wanted.last && key.size == wanted.size {
			return key
		}
	}
	return nil
}

// Scalars decodes the entries of a Features message from its start, and returns how many bytes it has taken. It takes
// an entry that is a lone number or is not wanted, if it has a short name and a value of up to eight bytes in the one
// encoding that writers use, shown below. It stops at any other. Keys are found by hash, so their order costs nothing.
// The caller must have checked the row.
//
//	0a size | 0a n, name | 12 p+4 | kind p+2 | 0a p, value
func Scalars(entries []byte, keys *KeyTable, row int, stamp uint64) (size int) {
	RequirePadding(entries)
	return best.scalars(entries, keys, row, stamp)
}

// The six bytes after a name are entryTags + p × entrySizes, but for the kind.
const entryTags, entrySizes = 0x0a_02_00_04_12, 0x01_00_01_00_01_00

func scalarsPortable(entries []byte, keys *KeyTable, row int, stamp uint64) (at int) {
	for end := 0; at < len(entries); at = end {
		head := Word(entries, at)
		nameSize := int(head >> 24 & 0xff)
		end = at + 2 + int(head>>8&0xff)
		valueSize := end - at - 10 - nameSize
		if head&0xff00ff != 0x0a000a || nameSize > MaxShortKey || uint(valueSize-1) >= 8 || end > len(entries) {
			break
		}
		tags := Word(entries, at+4+nameSize) & firstBytes(6)
		kind := bits.RotateLeft64(tags^(entryTags+entrySizes*uint64(valueSize)), -16)
		value := Word(entries, end-valueSize)
		switch key := keys.Find(entries[at+4 : at+4+nameSize]); {
		case key == nil && kind <= 0xff:
		case key == nil || kind != key.Kind:
			return at
		case kind == Int64List && VarintSize(value) == valueSize:
			*(*uint64)(unsafe.Add(key.Out, 8*row)) = JoinVarint(value, valueSize)
			*key.Stamp = stamp
		case kind == FloatList && valueSize == 4:
			*(*uint32)(unsafe.Add(key.Out, 4*row)) = uint32(value)
			*key.Stamp = stamp
		default:
			return at
		}
	}
	return at
}

// JoinVarint packs the 7-bit groups of a varint that fills the first size bytes of word.
func JoinVarint(word uint64, size int) uint64 {
	word &= ^uint64(highBits) >> ((64 - 8*size) & 63)
	word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
	word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
	return word&0x000000000fffffff | word&0x0fffffff00000000>>4
}

// VarintSize is 9 for a varint that does not end within word.
func VarintSize(word uint64) int { return bits.TrailingZeros64(^word&highBits)/8 + 1 }
