package spec

import (
	"regexp"
	"slices"
	"strings"
)

// A Suggestion is a way to finish a word on a command line.
type Suggestion struct{ Word, Help string }

// OpenFlag says whether the word that follows args is a flag's value, and whose.
func OpenFlag(args []string, word string) (name, value string, isValue bool) {
	if len(args) > 0 {
		last := args[len(args)-1]
		name = strings.TrimLeft(last, "-")
		if name != last && slices.ContainsFunc(new(Flags).table(), func(f flag) bool {
			return f.name == name && f.argument != ""
		}) {
			return name, word, true
		}
	}
	name, value, isValue = strings.Cut(strings.TrimLeft(word, "-"), "=")
	return name, value, isValue && strings.HasPrefix(word, "-")
}

// SuggestFlags gives the flags of submit that start with prefix, which may have TonY's single dash.
func SuggestFlags(prefix string) (found []Suggestion) {
	dashes := "--"
	if len(prefix) > 1 && prefix[1] != '-' {
		dashes = "-"
	}
	for _, known := range new(Flags).table() {
		if word := dashes + known.name; strings.HasPrefix(word, prefix) {
			found = append(found, Suggestion{word, known.help})
		}
	}
	return found
}

var markdownLink = regexp.MustCompile(`\[([^]]*)]\([^)]*\)`)

// SuggestKeys gives the keys that start with prefix and have an effect, each with its equals sign.
// Those of a task type are given for TensorFlow's types.
func SuggestKeys(prefix string) (found []Suggestion) {
	for _, section := range new(draft).table(&typeDraft{}, &groupDraft{}) {
		for _, known := range section.settings {
			if known.set == nil || strings.Contains(known.key, "GROUP") {
				continue
			}
			help := strings.ReplaceAll(markdownLink.ReplaceAllString(known.help, "$1"), "`", "")
			for _, taskType := range []string{Worker, ParameterServer, Chief, Evaluator} {
				if word := strings.Replace(known.key, "TYPE", taskType, 1) + "="; strings.HasPrefix(word, prefix) {
					found = append(found, Suggestion{word, help})
				}
			}
		}
	}
	return slices.Compact(found)
}
