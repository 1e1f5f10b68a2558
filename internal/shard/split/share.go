package split

import (
	"bytes"
	"encoding/json"
)

// A Share is the sequence of a member's splits in lock-step. It travels with its own files only.
type Share struct {
	shareFields
	listing *Listing
	// hasOwnListing says that the listing has a file for each split, and no others.
	hasOwnListing bool
}

type shareFields struct {
	// Numbers are the indexes of the share's files in the feed's listing. Stripes has the bounds of the files that
	// the share has only in part, by their index in Numbers.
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
	fields := s.shareFields
	fields.Files = packed.Bytes()
	return json.Marshal(fields)
}

// UnmarshalJSON reads what [Share.MarshalJSON] writes.
func (s *Share) UnmarshalJSON(text []byte) (err error) {
	if err := json.Unmarshal(text, &s.shareFields); err != nil {
		return err
	}
	s.listing, err = Unpack(bytes.NewReader(s.Files))
	s.Files, s.hasOwnListing = nil, true
	if err == nil && s.listing.Len() != s.Len() {
		return errDamaged
	}
	return err
}
