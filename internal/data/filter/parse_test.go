package filter

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseTakesPythonAndJSON(t *testing.T) {
	for text, want := range map[string]string{
		`[("dt", ">=", "2026-12-01")]`:                      `[[{dt >= ["2026-12-01"]}]]`,
		` [ ['a', '==', -1.5e3], ('b', '!=', True,), ] `:    `[[{a = [-1.5e3]} {b != [true]}]]`,
		`[[["a", "in", [1, null]]], [["b", "<", false]]]`:   `[[{a in [1 None]}] [{b < [false]}]]`,
		`[("a", "not in", {'x', None}), ("b", "in", ())]`:   `[[{a not in ["x" None]} {b in []}]]`,
		`[("a", "in", ['it\'s \"\xe9', "\ud83d\ude00\/"])]`: `[[{a in ["it's \"é" "😀/"]}]]`,
	} {
		if got, err := Parse(text); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v, want %s", text, got, err, want)
		}
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``:                                 "ends before",
		`[]`:                               "must be a list of conditions",
		`[[]]`:                             "must be a list of conditions",
		`("a", "=", 1)`:                    "must be a list of conditions",
		`[("a", "=", 1), [("b", "=", 1)]]`: "must be a list of conditions",
		`[("a", "=", 1)`:                   "ends before",
		`[("a", "=", 1)] x`:                `from "x" on`,
		`[("a" "=" 1)]`:                    "cannot be read",
		`dt >= 1`:                          "in quotes",
		`[("dt", "=", 2026-12-01)]`:        "in quotes",
		`[("a", "=", 1e999999999)]`:        "cannot be read",
		`[("a", "like", "x")]`:             `the operator "like"`,
		`[("a", "in", "xy")]`:              `needs a list, such as ["xy"]`,
		`[("a", "=", [1])]`:                "a list in place of a value",
		`[("a", "=", None)]`:               "compares with a null",
		`[("a", "=", '\q')]`:               "unknown escape",
		`[("", "=", 1)]`:                   "names no column",
		strings.Repeat("[", 1000):          "cannot be read",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestDigestsStayAsLedgersHaveThem(t *testing.T) {
	wanted := Filter{{{"dt", GreaterOrEqual, []Value{{String, "2026-12-01"}}}}}
	if got := wanted.Digest(); got != "63eb8a08de514940" || Filter(nil).Digest() != "" {
		t.Errorf("got %s", got)
	}
}
