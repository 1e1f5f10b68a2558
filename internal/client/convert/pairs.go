package convert

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	// pairWords are those in which the names of a pair's files differ.
	pairWords = regexp.MustCompile(`(?i)images?|labels?|imgs?|lbls?|idx\d?|ubyte|\bint\b`)
	nameWords = regexp.MustCompile(`[\pL\pN]+`)
)

// stem is what a file's name shares with its partner's, and with a copy that is compressed otherwise.
func (a *array) stem() string {
	return strings.Join(nameWords.FindAllString(strings.ToLower(pairWords.ReplaceAllString(a.name(), "")), -1), "-")
}

// isCopyOf says that two files differ at most in their compression, going by their paths.
func (a *array) isCopyOf(other *array) bool {
	return a.name() == other.name() && folderOf(a.path) == folderOf(other.path)
}

// A pair is images and then labels.
type pair [2]*array

func pairUp(arrays []array) ([]pair, error) {
	pairs := map[string]pair{}
	for i := range arrays {
		each, role := &arrays[i], imageAt
		if len(each.Shape) == 0 {
			role = labelAt
		}
		key := folderOf(each.path) + "/" + each.stem()
		if len(arrays) == 2 {
			key = ""
		}
		found := pairs[key]
		if earlier := found[role]; earlier == nil {
			found[role] = each
		} else if !each.isCopyOf(earlier) {
			return nil,
				fmt.Errorf("%s and %s both hold %s, by their headers; name one file of images and one of labels",
					earlier.path, each.path, []string{"images", "labels"}[role])
		}
		pairs[key] = found
	}
	var ordered []pair
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		switch images, labels := pairs[key][imageAt], pairs[key][labelAt]; {
		case labels == nil:
			return nil, fmt.Errorf("%s holds images, but no file of labels goes with it; name both", images.path)
		case images == nil:
			return nil, fmt.Errorf("%s holds labels, but no file of images goes with it; name both", labels.path)
		case images.Items != labels.Items:
			return nil, fmt.Errorf("%s has %d images but %s has %d labels; they are no pair, or one is damaged",
				images.path, images.Items, labels.path, labels.Items)
		case images.Items == 0:
			return nil, fmt.Errorf("there are no rows in %s", images.path)
		}
		ordered = append(ordered, pairs[key])
	}
	return ordered, nil
}

// nameSets gives train and test where that tells the pairs apart, and otherwise their stems.
func nameSets(pairs []pair) ([]string, error) {
	if len(pairs) == 1 {
		return []string{""}, nil
	}
	var stems, kinds []string
	for _, each := range pairs {
		stem := each[imageAt].stem()
		if at := slices.Index(stems, stem); at >= 0 || stem == "" {
			return nil, fmt.Errorf("%s has no name that tells it from the other sets, such as %s; convert them apart",
				each[imageAt].path, pairs[max(at, 0)][imageAt].path)
		}
		words, kind := strings.Split(stem, "-"), stem
		if slices.Contains(words, "train") {
			kind = "train"
		} else if slices.Contains(words, "t10k") || slices.Contains(words, "test") {
			kind = "test"
		}
		stems, kinds = append(stems, stem), append(kinds, kind)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(kinds)))) < len(kinds) {
		return stems, nil
	}
	return kinds, nil
}
