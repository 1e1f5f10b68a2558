package list

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// maxDepth stops the descent into a folder that links to itself.
const maxDepth = 32

// Find lists the data files that paths name: files, folders with all below them, or glob patterns.
// Each path's files come once, in name order. A path that names no file is an error.
func (s *Store) Find(ctx context.Context, paths []string) ([]Info, error) {
	packed, err := s.FindFiles(ctx, paths)
	if err != nil {
		return nil, err
	}
	files := make([]Info, packed.Len())
	for i := range files {
		files[i] = packed.At(i)
	}
	return files, nil
}

// FindFiles is Find for any number of files.
func (s *Store) FindFiles(ctx context.Context, paths []string) (*Files, error) {
	files := &Files{}
	for _, name := range paths {
		system, _, err := s.locate(ctx, name)
		if err != nil {
			return nil, err
		}
		finder, earlier := search{store: s, system: system, found: files}, files.Len()
		if err := finder.run(ctx, name); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w%s", err, s.SuggestLocal(name))
		} else if err != nil {
			return nil, err
		}
		if files.Len() == earlier {
			return nil, fmt.Errorf("%s matches no data files (names that start with _ or . are left out)%s",
				name, s.SuggestLocal(name))
		}
		files.tidyFrom(earlier)
	}
	return files, nil
}

// SuggestLocal ends the message about a missing path that a job's script may have meant to be local. For any other it is empty.
func (s *Store) SuggestLocal(name string) string {
	missing := parse(name)
	if missing.isLocal() {
		return ""
	}
	access, _ := s.access() // without it there is no base
	base := parse(access.Base)
	if base.scheme != missing.scheme || base.authority != missing.authority {
		return ""
	}
	const rule = "; in a job on YARN a path with no scheme is on the default file system"
	if relative, isInBase := strings.CutPrefix(missing.path, base.path+"/"); isInBase {
		// Each container has its own copy, under its own path, so the master cannot share it out.
		return fmt.Sprintf(`%s, so upload it there, or for a file that came with the job give "file://" + os.path.abspath(%q) and shard=False, `+
			"with which each task reads all of it", rule, relative)
	}
	return fmt.Sprintf("%s, so upload it there, or if every node has it locally, give file://%s", rule, missing.path)
}

// A search gathers the files of one path.
type search struct {
	store  *Store
	system backend

	mu      sync.Mutex
	found   *Files
	pending []lead
}

// A lead is a folder, and what is left of a glob to match below it. With nothing left, all its data is wanted.
type lead struct {
	folder string
	rest   glob
}

func (s *search) run(ctx context.Context, name string) error {
	base, pattern, err := s.literalPart(ctx, name)
	if err != nil {
		return err
	}
	if pattern == "" {
		s.note(base, nil)
		return s.followAll(ctx)
	}
	globs, err := parseGlobs(pattern)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, steps := range globs {
		s.note(base, steps)
	}
	return s.followAll(ctx)
}

// literalPart splits a name after the longest part that exists as it is written, so that a real
// "data[1]" is not read as a pattern.
func (s *search) literalPart(ctx context.Context, name string) (base Info, pattern string, err error) {
	for at := parse(name); ; name = at.String() {
		base, err = s.store.Stat(ctx, name)
		if err == nil {
			// In a bucket, a file's name can be a folder's too.
			base.IsDir = base.IsDir || pattern != "" && s.isFlat()
			return base, pattern, nil
		}
		if !isPattern(at.path) || ctx.Err() != nil || s.system.isTransient(err) {
			return base, "", err
		}
		at.path = path.Clean(at.path)
		pattern, at.path = path.Join(path.Base(at.path), pattern), path.Dir(at.path)
	}
}

func (s *search) isFlat() bool {
	_, flat := s.system.(bucketBackend)
	return flat
}

// note records something that has matched all of a glob but rest.
func (s *search) note(entry Info, rest glob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.IsDir {
		s.pending = append(s.pending, lead{entry.Path, rest})
	} else if len(rest) == 0 {
		s.found.Add(entry)
	}
}

// followAll goes down a level at a time, and looks into that level's folders side by side.
func (s *search) followAll(ctx context.Context) error {
	for len(s.pending) > 0 {
		level := s.pending
		s.pending = nil
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		for _, next := range level {
			group.Go(func() error { return s.follow(ctx, next.folder, next.rest) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) follow(ctx context.Context, folder string, rest glob) error {
	switch {
	case len(rest) == 0 || rest[0].text == anyDepth:
		return s.walk(ctx, folder, "", rest)
	case isPattern(rest[0].text):
		return s.matchEntries(ctx, folder, rest)
	}
	// A bucket need not be asked about a folder on the way.
	entry := Info{Path: Join(folder, rest[0].text), IsDir: true}
	if len(rest) == 1 || !s.isFlat() {
		var err error
		entry, err = s.store.Stat(ctx, entry.Path)
		if err != nil {
			return unlessMissing(err)
		}
	}
	s.note(entry, rest[1:])
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNotFolder) {
		return nil
	}
	return err
}

func (s *search) matchEntries(ctx context.Context, folder string, rest glob) error {
	var folders []Info
	matchesAll := true
	err := s.store.scan(ctx, folder, rest[0].prefix(), func(entry Info) (err error) {
		if !rest[0].matches(entry.Path) {
			matchesAll = matchesAll && (!entry.IsDir || !isData(entry.Path))
			return nil
		}
		entry.Path, err = address(folder, entry.Path)
		if err == nil && entry.IsDir {
			folders = append(folders, entry)
		} else if err == nil {
			s.note(entry, rest[1:])
		}
		return err
	})
	if err != nil {
		return unlessMissing(err)
	}
	// One listing of everything beats a listing of each folder. Files that it finds again are tidied away.
	if s.isFlat() && len(rest) == 1 && matchesAll && len(folders) > parallelRequests {
		return s.walk(ctx, folder, rest[0].prefix(), rest)
	}
	for _, each := range folders {
		s.note(each, rest[1:])
	}
	return nil
}

// walk notes the files at any depth that a glob selects. They all start with prefix.
func (s *search) walk(ctx context.Context, folder, prefix string, rest glob) error {
	visit := func(file Info) (err error) {
		if rest.selects(file.Path) {
			file.Path, err = address(folder, file.Path)
			if err == nil {
				s.note(file, nil)
			}
		}
		return err
	}
	if bucket, flat := s.system.(bucketBackend); flat {
		return s.store.do(ctx, "list", folder, func(_ backend, inner string) error {
			return bucket.walk(ctx, inner, prefix, visit)
		})
	}
	return s.descend(ctx, folder, "", rest, visit)
}

// descend visits the files below a subfolder, by their paths within the top one.
func (s *search) descend(ctx context.Context, folder, subfolder string, rest glob, visit func(Info) error) error {
	if strings.Count(subfolder, "/") == maxDepth {
		return fmt.Errorf("%s is more than %d folders deep; does a link form a loop?", folder, maxDepth)
	}
	var folders []string
	err := s.store.scan(ctx, folder, "", func(entry Info) error {
		switch {
		case !rest.mayPass(entry.Path):
		case entry.IsDir:
			folders = append(folders, entry.Path)
		default:
			entry.Path = subfolder + entry.Path
			return visit(entry)
		}
		return nil
	})
	for i := 0; i < len(folders) && err == nil; i++ {
		err = s.descend(ctx, child(folder, folders[i]), subfolder+folders[i]+"/", rest, visit)
	}
	return err
}

// address refuses a key with two slashes in a row: its path would be tidied into another file's.
func address(folder, relative string) (string, error) {
	if strings.Contains("/"+relative+"/", "//") {
		return "", fmt.Errorf("%s has two slashes in a row, which no path can name; rename what is there",
			child(folder, cmp.Or(relative, "/")))
	}
	return child(folder, relative), nil
}
