package detect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
)

// A FullInference is an Inference over every row of some files, as converting them needs. Slices of the rows can be
// given to separate ones, which are then merged.
type FullInference struct {
	in Inference
	// rows counts the good rows. Of those, byteRows hold nothing but integers up to 255.
	rows, byteRows int
	// firstBits and lastBits are the bits that are ever set in the first and in the last cell of such a row.
	firstBits, lastBits uint

	isDelimiter [256]bool
	cells       [][]byte
}

// NewFullInference starts on rows of a format that is not empty.
func NewFullInference(f csv.Format) *FullInference {
	s := &FullInference{in: Inference{first: f, names: f.Names(), columns: make([]csv.Evidence, f.Columns)}}
	for delimiter := range strings.SplitSeq(cmp.Or(f.AllDelimiters, string(f.Delimiter)), csv.ListSeparator) {
		if len(delimiter) == 1 && !f.HasNulls {
			s.isDelimiter[delimiter[0]] = true
		}
	}
	return s
}

// Add counts the cells of a row, which must have batch.Padding bytes of spare capacity. It ignores a bad row, which is
// left for the decoder to report.
func (s *FullInference) Add(record []byte) {
	if s.addBytes(record) {
		return
	}
	format := &s.in.first
	s.cells = s.cells[:0]
	for start := 0; start <= len(record); {
		cell, next, err := format.CutCell(record, start)
		if err != nil || len(s.cells) == format.Columns {
			return
		}
		s.cells = append(s.cells, cell)
		start = next
	}
	if len(s.cells) != format.Columns {
		return
	}
	s.rows++
	for column, cell := range s.cells {
		s.in.scratch = s.in.scratch[:0]
		s.in.columns[column].AddCell(format.Unquote(cell, &s.in.scratch), format, &s.in.scratch)
	}
}

// addBytes is the fast path for a row of pixels, which it counts without touching each column's evidence.
func (s *FullInference) addBytes(record []byte) bool {
	var value, first uint
	cells, start := 1, 0
	for at, c := range record {
		if c-'0' < 10 {
			if value == 0 && at > start {
				return false // a code such as 007
			}
			value = 10*value + uint(c-'0')
			if value > 255 {
				return false
			}
			continue
		}
		if !s.isDelimiter[c] || at == start {
			return false
		}
		if cells == 1 {
			first = value
		}
		cells++
		start, value = at+1, 0
	}
	if cells != s.in.first.Columns || start == len(record) {
		return false
	}
	s.rows++
	s.byteRows++
	s.firstBits |= first
	s.lastBits |= value
	return true
}

// Merge adds later rows, whose file must have the same columns, in any order if they have names.
func (s *FullInference) Merge(later *FullInference) error {
	format := later.in.first
	if format.Columns != s.in.first.Columns {
		return fmt.Errorf("this file has %d columns and the first %d; convert them apart",
			format.Columns, s.in.first.Columns)
	}
	if format != s.in.current {
		if err := s.in.Start(format); err != nil {
			return err
		}
	}
	for column, place := range s.in.order {
		if place < 0 || place != column && strings.TrimSpace(later.in.names[column]) == "" {
			return fmt.Errorf("the first file's header lacks this one's %s; convert them apart",
				csv.DescribeColumn(later.in.names, column))
		}
		s.in.columns[place].Merge(&later.in.columns[column])
	}
	s.rows += later.rows
	s.byteRows += later.byteRows
	s.firstBits |= later.firstBits
	s.lastBits |= later.lastBits
	return nil
}

// A Column is a feature that holds every cell of one column. It has a default only for the gaps in lists.
type Column struct {
	batch.Feature
	// HasGaps says that some of its numbers or bools are missing.
	HasGaps bool
}

// Columns gives each column the dtype of the cells that it has, or strings if isText says so.
func (s *FullInference) Columns(isText func(name string) bool) (columns []Column, remarks []string, _ error) {
	// The names come first, from a copy in which every column is of words, since isText needs them.
	named, typed := s.in, s.in
	named.columns, typed.columns = slices.Clone(s.in.columns), slices.Clone(s.in.columns)
	for i := range named.columns {
		if seen := &named.columns[i]; s.byteRows > 0 || s.rows == 0 || *seen != (csv.Evidence{Empties: seen.Empties}) {
			*seen = csv.Evidence{Words: 1}
		}
	}
	features, _, _ := named.Features() // columns of words cannot fail
	names := csv.IndexNames(s.in.names)
	for _, feature := range features {
		feature.Columns = csv.SourcesOf(&feature)
		index := feature.Columns[0].Index
		if feature.Columns[0].Name != "" {
			index, _ = names.Find(feature.Name) // a feature that has kept its name has one column of that name
		}
		seen := &typed.columns[index]
		seen.Integers += s.byteRows
		switch {
		case isText(feature.Name):
			*seen = csv.Evidence{Words: 1}
		case seen.Numbers()+seen.Bools == 0:
			*seen = csv.Evidence{Words: 1, Lists: seen.Lists}
		}
		hasGaps := seen.Lists == 0 && seen.HasGaps()
		seen.Empties, seen.Nulls = 0, 0
		columns = append(columns, Column{feature, hasGaps})
	}
	features, remarks, err := typed.Features()
	for i, feature := range features {
		columns[i].DType = feature.DType
		columns[i].HasGaps = columns[i].HasGaps && feature.DType != batch.String
		columns[i].Ragged, columns[i].Default = feature.Ragged, feature.Default
	}
	return columns, remarks, err
}

// HasHeader says whether the files start with a header.
func (s *FullInference) HasHeader() bool { return s.in.first.HasHeader }

// IsLabelledList says that the rows are written as label|value,value,….
func (s *FullInference) IsLabelledList() bool {
	return s.in.first.AllDelimiters == "|"+csv.ListSeparator+","
}

// HoldsBytes says that every cell is an integer up to 255.
func (s *FullInference) HoldsBytes() bool { return s.byteRows == s.rows }

// SeemsLabelledLast says that the cells are bytes, and that the first is always 0 but the last is not.
func (s *FullInference) SeemsLabelledLast() bool {
	return s.HoldsBytes() && s.firstBits == 0 && s.lastBits != 0
}
