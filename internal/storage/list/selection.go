package list

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A Selection is the set of files that one path or pattern names, whether they exist yet or not. It lets package watch
// apply the rules of [Find] to its own listings. Its methods take paths relative to Base.
type Selection struct {
	// Base is the folder below which all the files are.
	Base  string
	globs []glob
}

// Select parses a path or pattern. It fails with fs.ErrNotExist if the part before any wildcard does not exist.
func Select(ctx context.Context, store *storage.Store, name string) (*Selection, error) {
	system, _, err := store.Locate(ctx, name)
	if err != nil {
		return nil, err
	}
	finder := search{store: store, system: system}
	base, pattern, err := finder.literalPart(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case !base.IsDir:
		return &Selection{storage.Join(base.Path, ".."), []glob{{{text: base.Name()}}}}, nil
	case pattern == "":
		return &Selection{base.Path, []glob{nil}}, nil
	}
	globs, err := parseGlobs(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Selection{base.Path, globs}, nil
}

// Prefix returns text that all the selected paths start with. It may be empty.
func (s *Selection) Prefix() string {
	if len(s.globs) == 1 && len(s.globs[0]) > 0 {
		return s.globs[0][0].prefix()
	}
	return ""
}

// MayHaveFilesIn says whether a folder could hold a selected file, at any depth.
func (s *Selection) MayHaveFilesIn(folder string) bool {
	return slices.ContainsFunc(s.globs, func(g glob) bool { return slices.Contains(g.reach(folder), true) })
}

// Has says whether a file is selected.
func (s *Selection) Has(file string) bool {
	return slices.ContainsFunc(s.globs, func(g glob) bool { return g.selects(file) })
}

// HasByExtension says whether a file is selected by a pattern that spells out the file's extension.
func (s *Selection) HasByExtension(file string) bool {
	return slices.ContainsFunc(s.globs, func(g glob) bool {
		return len(g) > 0 && strings.HasSuffix(g[len(g)-1].text, path.Ext(file)) && g.selects(file)
	})
}

// Covers says whether Find would take a file for a path or pattern, if that file existed.
func Covers(pattern, file string) bool {
	wanted, at := storage.Parse(pattern), storage.Parse(file)
	if !storage.SameSystem(wanted, at) {
		return false
	}
	if below, isBelow := strings.CutPrefix(at.Path, strings.TrimSuffix(wanted.Path, "/")+"/"); isBelow {
		return glob(nil).selects(below)
	}
	globs, _ := parseGlobs(wanted.Path) // one that is not valid covers nothing
	return slices.ContainsFunc(globs, func(g glob) bool { return g.selects(strings.TrimPrefix(at.Path, "/")) })
}
