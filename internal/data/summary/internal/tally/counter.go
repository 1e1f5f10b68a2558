package tally

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

const (
	slotBytes, countBytes = 16, 8
	firstSlots            = 64
)

// A Counter counts keys for one goroutine. Unlike a Go map, it knows its size, allocates nothing for a key, and is
// sorted in place.
type Counter struct {
	tally *Tally
	// The slots and the entries may each take half of the memory.
	half int
	seed maphash.Seed
	// slots is a hash table with linear probing, of which used are not empty.
	slots []slot
	used  int
	// entries has each key after its count.
	entries []byte
}

type slot struct {
	// word is the key's hash or, during a sort, some of its bytes.
	word uint64
	// start is where the key is in the entries, or 0 if the slot is empty.
	start, size uint32
}

// NewCounter returns a counter that takes about so many bytes at most, or else what one key needs.
func (t *Tally) NewCounter(memory int) *Counter {
	return &Counter{tally: t, half: memory / 2, seed: maphash.MakeSeed(), slots: make([]slot, firstSlots)}
}

func (c *Counter) keyOf(of slot) []byte { return c.entries[of.start:][:of.size] }

func (c *Counter) countOf(of slot) []byte { return c.entries[of.start-countBytes:] }

// Add raises a key's count by a positive number. It does not keep the key.
func (c *Counter) Add(ctx context.Context, key []byte, count int64) error {
	hash, mask := maphash.Bytes(c.seed, key), uint64(len(c.slots)-1)
	at := hash & mask
	for ; c.slots[at].start != 0; at = (at + 1) & mask {
		if found := c.slots[at]; found.word == hash && bytes.Equal(c.keyOf(found), key) {
			stored := c.countOf(found)
			binary.LittleEndian.PutUint64(stored, binary.LittleEndian.Uint64(stored)+uint64(count))
			return nil
		}
	}
	size := len(c.entries) + countBytes + len(key)
	isCrowded := c.used >= len(c.slots)/4*3
	switch {
	case c.used > 0 && size > c.half, isCrowded && 2*len(c.slots)*slotBytes > c.half:
		if err := c.Flush(ctx); err != nil {
			return err
		}
		return c.Add(ctx, key, count)
	case isCrowded:
		c.growSlots()
		return c.Add(ctx, key, count)
	case size > cap(c.entries):
		c.entries = append(make([]byte, 0, max(min(4*size, c.half), size)), c.entries...)
	}
	c.entries = binary.LittleEndian.AppendUint64(c.entries, uint64(count))
	c.slots[at] = slot{word: hash, start: uint32(len(c.entries)), size: uint32(len(key))}
	c.entries = append(c.entries, key...)
	c.used++
	return nil
}

func (c *Counter) growSlots() {
	grown := make([]slot, 2*len(c.slots))
	mask := uint64(len(grown) - 1)
	for _, each := range c.slots {
		if each.start == 0 {
			continue
		}
		at := each.word & mask
		for grown[at].start != 0 {
			at = (at + 1) & mask
		}
		grown[at] = each
	}
	c.slots = grown
}

// Flush moves the counts to the tally.
func (c *Counter) Flush(ctx context.Context) error {
	if c.used == 0 {
		return nil
	}
	sorted := slices.DeleteFunc(c.slots, func(each slot) bool { return each.start == 0 })
	c.sort(sorted, 0)
	err := c.tally.addRun(ctx, 0, func(visit Visitor) error {
		for _, each := range sorted {
			if err := visit(c.keyOf(each), int64(binary.LittleEndian.Uint64(c.countOf(each)))); err != nil {
				return err
			}
		}
		return nil
	})
	clear(c.slots)
	c.used, c.entries = 0, c.entries[:0]
	return err
}

// sort puts keys whose first bytes are equal into falling order. It copies their next bytes into the slots and sorts by
// those, since comparing the keys themselves would miss the cache each time.
func (c *Counter) sort(slots []slot, equal int) {
	const fewSlots, mostEqual, step = 8, 256, 7
	if len(slots) <= fewSlots || equal > mostEqual {
		slices.SortFunc(slots, func(a, b slot) int { return bytes.Compare(c.keyOf(b)[equal:], c.keyOf(a)[equal:]) })
		return
	}
	for i := range slots {
		// The last byte puts a key that ends here below one that goes on with zeros.
		var word [step + 1]byte
		word[step] = byte(copy(word[:step], c.keyOf(slots[i])[equal:]))
		slots[i].word = binary.BigEndian.Uint64(word[:])
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(b.word, a.word) })
	for len(slots) > 0 {
		alike := 1
		for alike < len(slots) && slots[alike].word == slots[0].word {
			alike++
		}
		if alike > 1 {
			c.sort(slots[:alike], equal+step)
		}
		slots = slots[alike:]
	}
}
