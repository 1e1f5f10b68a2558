package filter

import (
	"strings"
	"time"
)

// ParseTime reads a date, or a date and a time, as ISO 8601, Python and Spark write them. Without an offset it is UTC.
func ParseTime(text string) (_ time.Time, isTime bool) {
	text = strings.Replace(text, " ", "T", 1)
	layouts := []string{time.DateOnly, "2006-01-02T15", "2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339}
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}
