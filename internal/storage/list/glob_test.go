package list

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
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

func naiveSelects(steps, names []string) bool {
	switch {
	case len(steps) == 0:
		return !slices.ContainsFunc(names, func(name string) bool { return !isData(name) })
	case len(names) == 0:
		return false
	case steps[0] == "**":
		return naiveSelects(steps[1:], names) || isData(names[0]) && naiveSelects(steps, names[1:])
	}
	matched, _ := path.Match(steps[0], names[0])
	return (steps[0] == names[0] || matched && isData(names[0])) && naiveSelects(steps[1:], names[1:])
}

func TestFindAgreesWithNaiveMatching(t *testing.T) {
	root := t.TempDir()
	var files []string
	for _, folder := range []string{"", "a", "a/a", "a/_t", "a/a/ab", "ab", "_t/a"} {
		must(t, os.MkdirAll(filepath.Join(root, folder), 0o700))
		for _, name := range []string{"a.x", "b", "_s"} {
			files = append(files, path.Join(folder, name))
			must(t, os.WriteFile(filepath.Join(root, folder, name), nil, 0o600))
		}
	}
	slices.SortFunc(files, func(a, b string) int {
		return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/"))
	})
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{"**", "*", "a*", "?", "*b", "a", "b", "_t", "_s", "_*"}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		first, second := steps.Draw(t, "first"), steps.Draw(t, "second")
		want := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
			names := strings.Split(file, "/")
			return !naiveSelects(first, names) && !naiveSelects(second, names)
		})
		found, err := New(nil).Find(t.Context(),
			[]string{fmt.Sprintf("%s/{%s,%s}", root, path.Join(first...), path.Join(second...))})
		if got := relative(root, found, err); got != fmt.Sprint(want) &&
			(len(want) > 0 || !strings.Contains(got, "matches no data files")) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
