package format

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A NameIndex finds a file's columns by name.
type NameIndex struct {
	// Exact has the columns of each name as it is written, and loose those of each normalised name.
	Exact, loose map[string][]int
}

// IndexNames indexes the names of some columns, which may be none.
func IndexNames(names []string) NameIndex {
	index := NameIndex{map[string][]int{}, map[string][]int{}}
	for column, name := range names {
		index.Exact[name] = append(index.Exact[name], column)
		index.loose[NormaliseName(name)] = append(index.loose[NormaliseName(name)], column)
	}
	return index
}

// NormaliseName ignores case and spacing, and composes the accents that macOS stores apart from their letters.
func NormaliseName(name string) string {
	return norm.NFC.String(strings.ToLower(strings.Join(strings.Fields(name), " ")))
}

// Matches returns the columns of this name. Exact matches win over those that differ in case or spacing.
func (n NameIndex) Matches(name string) []int {
	if columns := n.Exact[name]; len(columns) > 0 {
		return columns
	}
	return n.loose[NormaliseName(name)]
}

// Has says whether any column has this name, apart from case and spacing.
func (n NameIndex) Has(name string) bool { return len(n.Matches(name)) > 0 }
