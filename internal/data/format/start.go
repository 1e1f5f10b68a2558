package format

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/sidefile"
)

// comparedRows is enough rows to tell a side file from data.
const comparedRows = 16

// A Start is the name and the head of a file, by which it is compared with another.
type Start struct {
	Path    string
	Kind    sidefile.Kind
	Head    []byte
	IsWhole bool
	Format  Format
	// Layout is nil if the file could not be opened.
	Layout Layout
}

// IsEmpty says that the file has nothing to compare.
func (s *Start) IsEmpty() bool {
	return len(s.Head) == 0 || s.Layout == nil || s.Layout.Traits().IsEmpty
}

// Rows returns the first few records that lie wholly in the head.
func (s *Start) Rows() (rows [][]byte) {
	records, hasRecords := s.Layout.(Records)
	if !hasRecords {
		return nil
	}
	head := s.Head[min(int(records.Framing().Body), len(s.Head)):]
	head = append(make([]byte, 0, len(head)+batch.Padding), head...)
	spans, _, _ := records.NewFramer().Frame(head, s.IsWhole, nil) // damage is for the file's reader to report
	for _, span := range spans[:min(len(spans), comparedRows)] {
		rows = append(rows, head[span.Start:span.End])
	}
	return rows
}

// Keys returns the names that show a file to be data of some kind. A line of text could have any, so it has none.
func (s *Start) Keys() []string {
	if records, hasRecords := s.Layout.(Records); hasRecords {
		return records.Keys(s)
	}
	return s.Names()
}

// Names returns the names of the columns in lower case or, if there are none, the records' keys. They are sorted.
func (s *Start) Names() (names []string) {
	if s.Layout == nil {
		return nil
	}
	if records, hasRecords := s.Layout.(Records); hasRecords {
		names = records.Keys(s)
	}
	for _, column := range s.Layout.ByName() {
		names = append(names, strings.ToLower(strings.TrimSpace(column.Name)))
	}
	return slices.Sorted(slices.Values(names))
}

// HasHeaderOf shows that a file is data whatever its name is. It takes two columns, since one could match by chance.
func (s *Start) HasHeaderOf(typical *Start) bool {
	return s.Layout != nil && len(s.Layout.ByName()) > 1 && slices.Equal(s.Names(), typical.Names())
}

// IsOtherData spots a file that can be framed, but whose first record is not data. It is cheap enough for every file.
func (s *Start) IsOtherData() bool {
	records, hasRecords := s.Layout.(Records)
	return hasRecords && records.IsOtherData(s.Head)
}

// DifferenceFrom says how a file that could be opened for the features is unlike the typical file. It returns nil
// if they are alike.
func (s *Start) DifferenceFrom(typical *Start, features []batch.Feature) error {
	var difference string
	switch records, hasRecords := s.Layout.(Records); {
	case s.IsEmpty() || typical.IsEmpty():
	case hasRecords:
		difference = records.Difference(s, typical, features)
	case s.Format != typical.Format && len(features) == 0:
		difference = Mixed(s.Format, typical.Format)
	case s.Kind != typical.Kind && CountCommon(s.Names(), typical.Names()) == 0:
		difference = fmt.Sprintf("its columns are %.40q, and not %.40q", FirstFew(s.Names()), FirstFew(typical.Names()))
	}
	if difference == "" {
		return nil
	}
	return fmt.Errorf("this file is unlike %s: %s", typical.Path, difference)
}

// Mixed says that two files have different formats, in the same words whichever comes first.
func Mixed(one, other Format) string {
	a, b := one.Naming().Predicate, other.Naming().Predicate
	return "one " + max(a, b) + " and the other " + min(a, b)
}

// LooksBinary allows text a few control characters. A TFRecord is always binary, since its length has zero bytes in
// a row.
func LooksBinary(head []byte) bool {
	head = head[:min(len(head), 4096)]
	controls := 0
	for _, c := range head {
		if c < ' ' && !strings.ContainsRune("\t\n\r\x01\x02\x03\x1a\x1b\x1f", rune(c)) {
			controls++
		}
	}
	return controls > 2+len(head)/50 || bytes.Contains(head[:min(len(head), 8)], []byte{0, 0})
}

// CountCommon counts the names that are in both lists.
func CountCommon(some, others []string) (count int) {
	for _, name := range some {
		if slices.Contains(others, name) {
			count++
		}
	}
	return count
}

// FirstFew shortens a list for a message.
func FirstFew(names []string) []string { return names[:min(len(names), 8)] }
