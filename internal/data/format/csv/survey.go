package csv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// A Survey is an Inference over every row of some files. Stretches of rows are surveyed apart, and merged.
type Survey struct {
	in Inference
	// rows counts the good ones. Of those, byteRows hold nothing but integers up to 255.
	rows, byteRows int
	// firstBits and lastBits are those that are ever set in the first and the last cell of a byte row.
	firstBits, lastBits uint

	isDelimiter [256]bool
	cells       [][]byte
}

// NewSurvey starts on rows of this form, which is not empty.
func (f Form) NewSurvey() *Survey {
	s := &Survey{in: Inference{first: f, names: f.names(), columns: make([]evidence, f.columns)}}
	for delimiter := range strings.SplitSeq(cmp.Or(f.all, string(f.delimiter)), separator) {
		if len(delimiter) == 1 && !f.hasNulls {
			s.isDelimiter[delimiter[0]] = true
		}
	}
	return s
}

// Add looks at a row that has the decoders' padding. A bad one is left for the decoder to report.
func (s *Survey) Add(record []byte) {
	if s.addBytes(record) {
		return
	}
	form := &s.in.first
	s.cells = s.cells[:0]
	for start := 0; start <= len(record); {
		cell, next, err := form.cut(record, start)
		if err != nil || len(s.cells) == form.columns {
			return
		}
		s.cells, start = append(s.cells, cell), next
	}
	if len(s.cells) != form.columns {
		return
	}
	s.rows++
	for column, cell := range s.cells {
		s.in.scratch = s.in.scratch[:0]
		s.in.columns[column].addCell(form.unquote(cell, &s.in.scratch), form, &s.in.scratch)
	}
}

// addBytes takes a row of pixels without a look at each column's evidence.
func (s *Survey) addBytes(record []byte) bool {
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
		cells, start, value = cells+1, at+1, 0
	}
	if cells != s.in.first.columns || start == len(record) {
		return false
	}
	s.rows, s.byteRows, s.firstBits, s.lastBits = s.rows+1, s.byteRows+1, s.firstBits|first, s.lastBits|value
	return true
}

// Merge adds later rows, whose file must have the same columns, in any order if they have names.
func (s *Survey) Merge(later *Survey) error {
	form := later.in.first
	if form.columns != s.in.first.columns {
		return fmt.Errorf("this file has %d columns and the first %d; convert them apart",
			form.columns, s.in.first.columns)
	}
	if form != s.in.current {
		if err := s.in.Start(form); err != nil {
			return err
		}
	}
	for column, place := range s.in.order {
		if place < 0 || place != column && strings.TrimSpace(later.in.names[column]) == "" {
			return fmt.Errorf("the first file's header lacks this one's %s; convert them apart",
				columnName(later.in.names, column))
		}
		s.in.columns[place].merge(&later.in.columns[column])
	}
	s.rows, s.byteRows = s.rows+later.rows, s.byteRows+later.byteRows
	s.firstBits, s.lastBits = s.firstBits|later.firstBits, s.lastBits|later.lastBits
	return nil
}

// A Column is a feature that holds every cell of one column. It has a default only for the gaps in lists.
type Column struct {
	batch.Feature
	// HasGaps says that some of its numbers or bools are missing.
	HasGaps bool
}

// Columns gives each column the dtype of the cells that it has, or strings if isText says so.
func (s *Survey) Columns(isText func(name string) bool) (columns []Column, remarks []string, _ error) {
	named, typed := s.in, s.in
	named.columns, typed.columns = slices.Clone(s.in.columns), slices.Clone(s.in.columns)
	for i := range named.columns {
		if seen := &named.columns[i]; s.byteRows > 0 || s.rows == 0 || *seen != (evidence{empties: seen.empties}) {
			*seen = evidence{words: 1}
		}
	}
	features, _, _ := named.Features() // words leave no doubt
	names := indexNames(s.in.names)
	for _, feature := range features {
		feature.Columns = sourcesOf(&feature)
		index := feature.Columns[0].Index
		if feature.Columns[0].Name != "" {
			index, _ = names.find(feature.Name) // or it would go by index
		}
		seen, hasGaps := &typed.columns[index], false
		seen.integers += s.byteRows
		switch {
		case isText(feature.Name):
			*seen = evidence{words: 1}
		case seen.numbers()+seen.bools == 0:
			*seen = evidence{words: 1, lists: seen.lists}
		}
		hasGaps, seen.empties, seen.nulls = seen.lists == 0 && seen.hasGaps(), 0, 0
		columns = append(columns, Column{feature, hasGaps})
	}
	features, remarks, err := typed.Features()
	for i, feature := range features {
		columns[i].DType, columns[i].HasGaps = feature.DType, columns[i].HasGaps && feature.DType != batch.String
		columns[i].Ragged, columns[i].Default = feature.Ragged, feature.Default
	}
	return columns, remarks, err
}

// HasHeader says that the files start with one.
func (s *Survey) HasHeader() bool { return s.in.first.hasHeader }

// IsLabelledList says that the rows are written as label|value,value,….
func (s *Survey) IsLabelledList() bool { return s.in.first.all == "|"+separator+"," }

// HoldsBytes says that every cell is an integer up to 255.
func (s *Survey) HoldsBytes() bool { return s.byteRows == s.rows }

// SeemsLabelledLast says that the cells are bytes, and that the first is always 0 but the last is not.
func (s *Survey) SeemsLabelledLast() bool {
	return s.HoldsBytes() && s.firstBits == 0 && s.lastBits != 0
}
