package list

import (
	"fmt"
	"testing"
)

func TestBracesExpand(t *testing.T) {
	for pattern, want := range map[string]string{
		"x{a,b}{1,2}":   "[xa1 xa2 xb1 xb2]",
		"{a,b{1,2}/c}d": "[ad b1/cd b2/cd]",
		"x{,.gz}":       "[x x.gz]",
		"a,b}{c}":       "[a,b}c]",
		`\{a,b\}`:       `[\{a,b\}]`,
		`{a\,b,[,}]}`:   `[a\,b [,}]]`,
	} {
		if got, err := expandBraces(nil, pattern); fmt.Sprint(got) != want || err != nil {
			t.Errorf("%s: got %q, %v", pattern, got, err)
		}
	}
}
