// Package bitset keeps sets of small numbers, such as members and pieces, at a bit each.
//
// Unlike bits-and-blooms/bitset it knows its size without counting, which lock-step asks for at each step, and its JSON
// has no header and no padding to 64 bits, which keeps snapshots small.
package bitset

import (
	"encoding/json"
	"math/bits"
)

// Set is empty at first, and knows its size without counting.
type Set struct {
	bits []byte
	size int
}

// Has says whether the number is in the set.
func (s *Set) Has(number int) bool {
	return number/8 < len(s.bits) && s.bits[number/8]&(1<<(number%8)) != 0
}

// Put adds a number or takes it out.
func (s *Set) Put(number int, isIn bool) {
	if s.Has(number) == isIn {
		return
	}
	s.bits = append(s.bits, make([]byte, max(number/8+1-len(s.bits), 0))...)
	s.bits[number/8] ^= 1 << (number % 8)
	if isIn {
		s.size++
	} else {
		s.size--
	}
}

// Len is how many numbers there are.
func (s *Set) Len() int { return s.size }

// All gives the numbers in order.
func (s *Set) All(yield func(int) bool) {
	for at := 0; at < len(s.bits) && s.size > 0; at++ {
		for rest := s.bits[at]; rest != 0; rest &= rest - 1 {
			if !yield(8*at + bits.TrailingZeros8(rest)) {
				return
			}
		}
	}
}

// MarshalJSON gives the bits as a string.
func (s Set) MarshalJSON() ([]byte, error) { return json.Marshal(s.bits) }

// UnmarshalJSON reads what [Set.MarshalJSON] writes.
func (s *Set) UnmarshalJSON(text []byte) error {
	*s = Set{}
	err := json.Unmarshal(text, &s.bits)
	for _, each := range s.bits {
		s.size += bits.OnesCount8(each)
	}
	return err
}
