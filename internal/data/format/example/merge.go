package example

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Merge adds what another inference has seen of later records. That one must not be used again.
func (in *Inference) Merge(later *Inference) error {
	if in.records == 0 {
		*in = *later
		return nil
	}
	in.records += later.records
	return cmp.Or(merge(in.context, later.context), merge(in.lists, later.lists))
}

func merge(known, later map[string]*evidence) error {
	for _, name := range slices.Sorted(maps.Keys(later)) {
		seen, more := known[name], later[name]
		switch {
		case seen == nil || seen.messages == 0:
			known[name] = more
			if len(known) > maxKeys {
				return errTooManyKeys
			}
			continue
		case more.messages == 0:
			continue
		case seen.most == 0:
			seen.kind = cmp.Or(more.kind, seen.kind)
		case more.most > 0 && more.kind != seen.kind:
			return fmt.Errorf("feature %q: it holds %s here but %s earlier, so it has no one dtype",
				name, kindNames[more.kind], kindNames[seen.kind])
		}
		seen.messages += more.messages
		seen.least = min(seen.least, more.least)
		seen.most = max(seen.most, more.most)
	}
	return nil
}

// HoldsAtMostOne says that no record has had several values, or a feature list, under a key.
func (in *Inference) HoldsAtMostOne(key string) bool {
	return in.lists[key] == nil && in.context[key] != nil && in.context[key].most <= 1
}
