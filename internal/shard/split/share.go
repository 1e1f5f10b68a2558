package split

import (
	"bytes"
	"encoding/json"
)

// A Share is the sequence of a member's splits in lock-step. It travels with its own files only.
type Share struct {
	shareForm
	listing *Listing
	// hasOwnListing says that the listing has a file for each split, and no others.
	hasOwnListing bool
}

type shareForm struct {
	// Numbers are its files' places among all, and Stripes the bounds of those that it has in part, by its own order.
	Numbers  []uint32          `json:"numbers"`
	Stripes  map[int][2]uint64 `json:"stripes,omitempty"`
	Chunking chunking          `json:"chunking"`
	Files    []byte            `json:"files"`
}

// Len implements [Sequence].
func (s *Share) Len() int { return len(s.Numbers) }

// At implements [Sequence].
func (s *Share) At(index int) Split {
	file := s.Chunking.prepare(s.listing.At(s.place(index)), int(s.Numbers[index]))
	if bounds, isPart := s.Stripes[index]; isPart {
		file.From, file.To = bounds[0], bounds[1]
	}
	return file
}

func (s *Share) place(index int) int {
	if s.hasOwnListing {
		return index
	}
	return int(s.Numbers[index])
}

func (s *Share) add(number int, from, to uint64) {
	if from != 0 || to != whole {
		if s.Stripes == nil {
			s.Stripes = map[int][2]uint64{}
		}
		s.Stripes[s.Len()] = [2]uint64{from, to}
	}
	s.Numbers = append(s.Numbers, uint32(number))
}

// MarshalJSON packs the files.
func (s *Share) MarshalJSON() ([]byte, error) {
	var packed bytes.Buffer
	if err := s.listing.packSome(&packed, s.Len(), s.place); err != nil {
		return nil, err
	}
	form := s.shareForm
	form.Files = packed.Bytes()
	return json.Marshal(form)
}

// UnmarshalJSON undoes that.
func (s *Share) UnmarshalJSON(text []byte) (err error) {
	if err := json.Unmarshal(text, &s.shareForm); err != nil {
		return err
	}
	s.listing, err = Unpack(bytes.NewReader(s.Files))
	s.Files, s.hasOwnListing = nil, true
	if err == nil && s.listing.Len() != s.Len() {
		return errDamaged
	}
	return err
}
