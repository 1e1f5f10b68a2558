// Package escape makes users' text safe to print on a terminal.
package escape

import (
	"strconv"
	"strings"
	"unicode"
)

// Controls writes the characters that would act on a terminal, or break a line, as Go's escapes.
func Controls(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
