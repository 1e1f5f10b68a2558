package sidefile

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// maxAlternatives keeps a glob short enough to paste.
const maxAlternatives = 64

// Glob returns a glob that finds the files which are kept and none of those which are left out, or "" if it knows
// of none. Together they are all the files of the path that the glob is to replace, apart from empty ones. Each
// candidate is tried through the screen, so the result is known to work.
func Glob(ctx context.Context, screen *list.Screen, replaced string, kept, leftOut []string) string {
	if len(kept) == 0 {
		return ""
	}
	replaced = storage.Join(replaced)
	base := replaced
	for base != folderOf(base) && !storage.IsWithin(folderOf(leftOut[0]), base) {
		base = folderOf(base)
	}
	var candidates []string
	for _, name := range namePatterns(kept) {
		matches := func(file string) bool { return list.Covers("/"+name, "/"+path.Base(file)) }
		if slices.ContainsFunc(leftOut, matches) {
			continue
		}
		candidates = append(candidates, replaced+"/"+name, replaced+"/**/"+name)
		if base != replaced {
			candidates = append(candidates, replaced+strings.TrimPrefix(name, "*"), folderOf(replaced)+"/"+name)
		}
	}
	if starts := distinctStarts(base, kept, leftOut); starts != "" {
		candidates = append(candidates, base+"/"+starts)
	}
	for _, candidate := range candidates {
		if findsExactly(ctx, screen, candidate, kept) {
			return candidate
		}
	}
	return ""
}

// folderOf is like path.Dir, but keeps the two slashes of a scheme.
func folderOf(file string) string { return storage.Join(file, "..") }

func findsExactly(ctx context.Context, screen *list.Screen, glob string, kept []string) bool {
	files, err := screen.Find(ctx, []string{glob})
	if err != nil {
		return false
	}
	wanted := make(map[string]bool, len(kept))
	for _, file := range kept {
		wanted[storage.Join(file)] = true
	}
	found := 0
	for i := range files.Len() {
		if files.Size(i) == 0 {
			continue
		}
		found++
		if !wanted[storage.Join(files.At(i).Path)] {
			return false
		}
	}
	return found == len(wanted)
}

var (
	special = regexp.MustCompile(`[*?\[\]{},\\]`)
	digits  = regexp.MustCompile(`\d[\da-f-]*\d|\d`)
)

func escape(text string) string { return special.ReplaceAllString(text, `\$0`) }

// namePatterns returns patterns that each match all the files' names, the most natural first.
func namePatterns(files []string) (patterns []string) {
	generalisations := []func(name string) string{
		func(name string) string { return "*" + digits.ReplaceAllString(escape(path.Ext(name)), "*") },
		func(name string) string { return escape(leadingLetters(name)) + "*" },
		func(name string) string { return digits.ReplaceAllString(escape(name), "*") },
		func(name string) string { return digits.ReplaceAllString(escape(name), "*[0-9]") },
	}
	for _, generalise := range generalisations {
		alternatives := map[string]bool{}
		for i := 0; i < len(files) && len(alternatives) <= maxAlternatives; i++ {
			alternatives[generalise(path.Base(files[i]))] = true
		}
		if pattern := anyOf(alternatives); pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	slices.SortStableFunc(patterns, func(a, b string) int { return strings.Count(a, ",") - strings.Count(b, ",") })
	return patterns
}

// distinctStarts returns a pattern of the kept paths below base, each cut to as much as tells it from those that
// are left out.
func distinctStarts(base string, kept, leftOut []string) string {
	below := func(file string) string { return strings.TrimPrefix(storage.Join(file), base+"/") }
	others := make([]string, len(leftOut))
	for i, file := range leftOut {
		others[i] = below(file)
	}
	slices.Sort(others)
	alternatives := map[string]bool{}
	for i := 0; i < len(kept) && len(alternatives) <= maxAlternatives; i++ {
		file, shared := below(kept[i]), 0
		at, _ := slices.BinarySearch(others, file)
		for _, neighbour := range others[max(at-1, 0):min(at+1, len(others))] {
			start, _ := list.SharedEnds(file, neighbour)
			shared = max(shared, start)
		}
		end := shared + 1
		for end < len(file) && !utf8.RuneStart(file[end]) {
			end++
		}
		if end >= len(file) {
			alternatives[escape(file)] = true
		} else {
			alternatives[escape(file[:end])+"*"] = true
		}
	}
	return anyOf(alternatives)
}

func anyOf(alternatives map[string]bool) string {
	sorted := slices.Sorted(maps.Keys(alternatives))
	switch {
	case len(sorted) > maxAlternatives:
		return ""
	case len(sorted) == 1:
		return sorted[0]
	default:
		return "{" + strings.Join(sorted, ",") + "}"
	}
}
