package list

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Each name is matched by path.Match. A library that matches whole paths, such as doublestar, would not replace the
// rest of this file. Listing one level at a time needs the braces expanded and the steps apart, a watcher asks whether
// a folder matches the start of a glob, and wildcards must skip the names that are not data at every level.

const (
	globCharacters  = `*?[{\`
	anyDepth        = "**"
	maxAlternatives = 10_000
)

// IsData is false for the names of markers, checksums and files that are still being copied. As in Spark,
// _bucket=3 is a partition, and so is data.
func IsData(name string) bool {
	isMarker := strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
	return !isMarker && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "._COPYING_")
}

// IsPattern says whether text has a character that is special in a glob.
func IsPattern(text string) bool { return strings.ContainsAny(text, globCharacters) }

// A glob is a pattern without braces: a step for each name in a path.
type glob []step

// A step matches one name.
type step struct {
	text    string // as it was written
	pattern string // as path.Match takes it
}

// parseGlobs returns a glob for each alternative of a pattern's braces.
func parseGlobs(pattern string) ([]glob, error) {
	alternatives, err := expandBraces(nil, pattern)
	if err != nil {
		return nil, err
	}
	globs := make([]glob, len(alternatives))
	for i, alternative := range alternatives {
		for text := range strings.SplitSeq(path.Clean("./"+alternative), "/") {
			parsed, err := parseStep(text)
			if err != nil {
				return nil, err
			}
			globs[i] = append(globs[i], parsed)
		}
	}
	return globs, nil
}

func parseStep(text string) (step, error) {
	pattern := []byte(text)
	for _, i := range unescapedPositions(text) {
		switch {
		case strings.HasPrefix(text[i:], "[!"):
			pattern[i+1] = '^'
		case strings.HasPrefix(text[i:], anyDepth) && text != anyDepth:
			// Some tools cross folders here and others do not, so either reading would surprise someone.
			return step{}, errors.New("** must stand alone between slashes, as in **/*.csv")
		}
	}
	if _, err := path.Match(string(pattern), ""); err != nil {
		return step{},
			fmt.Errorf(`%s is not a valid pattern; close each [ with ], or write \[ for the character itself`, text)
	}
	return step{text, string(pattern)}, nil
}

// unescapedPositions returns the positions of the characters that are neither escaped nor inside brackets.
func unescapedPositions(pattern string) (positions []int) {
	inClass := false
	for i := 0; i < len(pattern); i++ {
		switch {
		case pattern[i] == '\\':
			i++
		case inClass:
			inClass = pattern[i] != ']'
		default:
			inClass = pattern[i] == '['
			positions = append(positions, i)
		}
	}
	return positions
}

// expandBraces appends the patterns that one with {a,b} in it stands for.
func expandBraces(expanded []string, pattern string) ([]string, error) {
	var cuts []int // the first group's braces and commas
	depth := 0
	for _, i := range unescapedPositions(pattern) {
		character := pattern[i]
		if character == '{' {
			depth++
		}
		if depth == 1 && strings.IndexByte("{,}", character) >= 0 {
			cuts = append(cuts, i)
		}
		if character == '}' && depth > 0 {
			depth--
			if depth == 0 {
				break
			}
		}
	}
	switch {
	case depth > 0:
		return nil, errors.New(`a { is not closed; add }, or write \{ for the character itself`)
	case len(expanded) == maxAlternatives:
		return nil, fmt.Errorf("the braces give more than %d alternatives; use * or […] for some", maxAlternatives)
	case len(cuts) == 0:
		return append(expanded, pattern), nil
	}
	before, after := pattern[:cuts[0]], pattern[cuts[len(cuts)-1]+1:]
	for i, end := range cuts[1:] {
		var err error
		expanded, err = expandBraces(expanded, before+pattern[cuts[i]+1:end]+after)
		if err != nil {
			return nil, err
		}
	}
	return expanded, nil
}

// prefix is what every name that matches starts with.
func (s step) prefix() string {
	if end := strings.IndexAny(s.text, globCharacters); end >= 0 {
		return s.text[:end]
	}
	return s.text
}

// matches says whether a name matches the step. A name that is not data matches only if the step spells it out.
func (s step) matches(name string) bool {
	matched, _ := path.Match(s.pattern, name) // parseStep has checked it
	return matched && IsData(name) || name == s.text
}

// mayContainName says whether a name can be part of a path that the glob selects.
func (g glob) mayContainName(name string) bool {
	return IsData(name) || slices.ContainsFunc(g, func(s step) bool { return s.text == name })
}

// selects says whether the glob matches a file, or a folder that has the file among its data.
func (g glob) selects(file string) bool { return g.reach(file)[len(g)] }

// reach returns, for each count i, whether a path matches the first i steps of the glob.
func (g glob) reach(file string) []bool {
	reached, next := make([]bool, len(g)+1), make([]bool, len(g)+1)
	reached[0] = true
	for name := range strings.SplitSeq(file, "/") {
		clear(next)
		for i := range reached {
			switch {
			case !reached[i]:
			case i == len(g):
				next[i] = next[i] || IsData(name)
			case g[i].text == anyDepth:
				reached[i+1] = true
				next[i] = next[i] || IsData(name)
			default:
				next[i+1] = g[i].matches(name)
			}
		}
		reached, next = next, reached
	}
	return reached
}
