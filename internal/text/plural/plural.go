// Package plural writes a number with its noun, for messages.
package plural

import "strconv"

// Count returns "1 task" or "2 tasks". The noun must form its plural with an s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
