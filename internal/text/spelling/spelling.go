// Package spelling finds the name that a user is likely to have meant.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is a misspelling of, or "" if none is close.
func Nearest(word string, candidates []string) (found string) {
	best := min(max(len(word)/3, 1), 5) + 1
	if len(word) >= 4 {
		best = max(best, 3) // two letters that are swapped count as two edits
	}
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < best && distance < len(word) {
			found, best = candidate, distance
		}
	}
	return found
}
