// Package list finds the data files that paths, folders and globs name. Start reading at [FindFiles].
//
// A search lists as little as it can: it goes down one level of a glob at a time, and asks only for the names that
// start with that level's literal prefix. [Files] holds the result compactly, since there may be millions of files.
//
// A feed lists through a [Screen], which prunes folders, and refuses tables whose folders hold more than their rows.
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
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/storage"
)

// maxDepth stops the descent into a folder that links to itself.
const maxDepth = 32

// Find lists the data files that paths name: files, folders with all below them, or glob patterns.
// Each path's files come once, in name order. A path that names no file is an error.
func Find(ctx context.Context, store *storage.Store, paths []string) ([]storage.Info, error) {
	packed, err := FindFiles(ctx, store, paths)
	return packed.All(), err
}

// FindFiles is like Find, but returns a packed list, and so suits any number of files.
func FindFiles(ctx context.Context, store *storage.Store, paths []string) (*Files, error) {
	return findFiles(ctx, store, paths, nil)
}

func findFiles(ctx context.Context, store *storage.Store, paths []string, screen *Screen) (*Files, error) {
	files := &Files{}
	for _, name := range paths {
		system, _, err := store.Locate(ctx, name)
		if err != nil {
			return nil, err
		}
		earlier := files.Len()
		finder := search{store: store, system: system, screen: screen, found: files}
		if err := finder.run(ctx, name); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%w%s", err, store.SuggestLocal(name))
		} else if err != nil {
			return nil, err
		}
		if files.Len() == earlier && !finder.hasPruned.Load() {
			return nil, fmt.Errorf("%s matches no data files (names that start with _ or . are left out)%s",
				name, store.SuggestLocal(name))
		}
		files.sortFrom(earlier)
	}
	return files, nil
}

// A search gathers the files of one path or pattern.
type search struct {
	store  *storage.Store
	system storage.Backend
	// screen is nil unless the files are for a feed.
	screen    *Screen
	hasPruned atomic.Bool

	mu      sync.Mutex
	found   *Files
	pending []pendingFolder
}

// A pendingFolder has yet to be searched. Rest is what is left of a glob to match below it; if nothing is left,
// all of the folder's data is wanted.
type pendingFolder struct {
	folder string
	rest   glob
	// subfolder is set if the glob starts further up. It is the folder's path from there, and ends in a slash.
	subfolder string
}

func (s *search) run(ctx context.Context, name string) error {
	base, pattern, err := s.literalPart(ctx, name)
	if err != nil {
		return err
	}
	if pattern == "" {
		if !base.IsDir {
			if verdict, err := s.judge(storage.Join(base.Path, "..")); verdict == Unwanted {
				return err
			}
		}
		s.record(base, nil)
		return s.followAll(ctx)
	}
	globs, err := parseGlobs(pattern)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, steps := range globs {
		s.record(base, steps)
	}
	return s.followAll(ctx)
}

// literalPart splits a name after the longest part that exists as it is written, so that a real
// "data[1]" is not read as a pattern.
func (s *search) literalPart(ctx context.Context, name string) (base storage.Info, pattern string, err error) {
	for at := storage.Parse(name); ; name = at.String() {
		base, err = s.store.Stat(ctx, name)
		if err == nil {
			// In a bucket, a file's name can be a folder's too.
			base.IsDir = base.IsDir || pattern != "" && s.isFlat()
			return base, pattern, nil
		}
		if !IsPattern(at.Path) || ctx.Err() != nil || s.system.IsTransient(err) {
			return base, "", err
		}
		at.Path = path.Clean(at.Path)
		pattern = path.Join(path.Base(at.Path), pattern)
		at.Path = path.Dir(at.Path)
	}
}

func (s *search) isFlat() bool {
	_, flat := s.system.(storage.FlatBackend)
	return flat
}

// record adds an entry that has matched a glob up to rest: a file to the result, and a folder to those that are
// pending.
func (s *search) record(entry storage.Info, rest glob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry.IsDir {
		s.pending = append(s.pending, pendingFolder{folder: entry.Path, rest: rest})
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
		group.SetLimit(storage.ParallelRequests)
		for _, next := range level {
			group.Go(func() error { return s.follow(ctx, next) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) judge(folder string) (Verdict, error) {
	verdict, err := s.screen.Judge(folder)
	if verdict == Unwanted {
		s.hasPruned.Store(true)
	}
	return verdict, err
}

func (s *search) follow(ctx context.Context, next pendingFolder) error {
	folder, rest := next.folder, next.rest
	verdict, err := s.judge(folder)
	isAnyDepth := len(rest) == 0 || rest[0].text == anyDepth
	switch {
	case verdict == Unwanted:
		return err
	case isAnyDepth && verdict == Wanted && s.isFlat():
		return s.walk(ctx, next, "")
	case isAnyDepth:
		return s.descend(ctx, next)
	case IsPattern(rest[0].text):
		return s.matchEntries(ctx, folder, rest, verdict)
	}
	// A bucket need not be asked about a folder on the way.
	entry := storage.Info{Path: storage.Join(folder, rest[0].text), IsDir: true}
	if len(rest) == 1 || !s.isFlat() {
		entry, err = s.store.Stat(ctx, entry.Path)
		if err != nil {
			return storage.IgnoreMissing(err)
		}
	}
	s.record(entry, rest[1:])
	return nil
}

func (s *search) matchEntries(ctx context.Context, folder string, rest glob, verdict Verdict) error {
	var folders []storage.Info
	matchesAll, prefix := true, ""
	if s.isFlat() { // elsewhere a prefix saves nothing, and would hide the markers of tables
		prefix = rest[0].prefix()
	}
	err := s.scan(ctx, folder, prefix, func(entry storage.Info) (err error) {
		if !rest[0].matches(entry.Path) {
			matchesAll = matchesAll && (!entry.IsDir || !IsData(entry.Path))
			return nil
		}
		entry.Path, err = EntryPath(folder, entry.Path)
		if err == nil && entry.IsDir {
			folders = append(folders, entry)
		} else if err == nil {
			s.record(entry, rest[1:])
		}
		return err
	})
	if err != nil {
		return storage.IgnoreMissing(err)
	}
	// One listing of everything beats a listing of each folder. sortFrom drops the files found twice.
	if s.isFlat() && len(rest) == 1 && matchesAll && len(folders) > storage.ParallelRequests && verdict == Wanted {
		return s.walk(ctx, pendingFolder{folder: folder, rest: rest}, prefix)
	}
	for _, each := range folders {
		s.record(each, rest[1:])
	}
	return nil
}

// walk notes the files at any depth of a bucket's folder that a glob selects. They all start with prefix.
func (s *search) walk(ctx context.Context, in pendingFolder, prefix string) error {
	err := s.store.Do(ctx, "list", in.folder, func(_ storage.Backend, inner string) error {
		return s.system.(storage.FlatBackend).Walk(ctx, inner, prefix, func(file storage.Info) error {
			s.screen.NoteEntry(in.folder, file)
			return s.recordIfSelected(in, file)
		})
	})
	if err == nil {
		s.screen.NoteListing(in.folder, prefix, true)
	}
	return err
}

// scan lists one level of a folder, and shows that to the screen.
func (s *search) scan(ctx context.Context, folder, prefix string, visit func(storage.Info) error) error {
	err := s.store.ScanPrefix(ctx, folder, prefix, func(entry storage.Info) error {
		s.screen.NoteEntry(folder, entry)
		return visit(entry)
	})
	if err == nil {
		s.screen.NoteListing(folder, prefix, false)
	}
	return err
}

// descend notes the files of one folder that a glob selects, and goes on to its subfolders.
func (s *search) descend(ctx context.Context, in pendingFolder) error {
	if err := CheckDepth(in.folder, in.subfolder); err != nil {
		return err
	}
	var folders []pendingFolder
	err := s.scan(ctx, in.folder, "", func(entry storage.Info) error {
		switch {
		case !in.rest.mayContainName(entry.Path):
			return nil
		case !entry.IsDir:
			return s.recordIfSelected(in, entry)
		}
		below, err := EntryPath(in.folder, entry.Path)
		folders = append(folders, pendingFolder{below, in.rest, in.subfolder + entry.Path + "/"})
		return err
	})
	if s.isFlat() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending = append(s.pending, folders...)
		return err
	}
	// Going deep first meets a loop of links before it has fanned out.
	for i := 0; i < len(folders) && err == nil; i++ {
		err = s.follow(ctx, folders[i])
	}
	return err
}

// recordIfSelected takes a file by its path within a folder.
func (s *search) recordIfSelected(in pendingFolder, file storage.Info) (err error) {
	if in.rest.selects(in.subfolder + file.Path) {
		file.Path, err = EntryPath(in.folder, file.Path)
		if err == nil {
			s.record(file, nil)
		}
	}
	return err
}

// EntryPath returns the path of a listed entry. It refuses a key with two slashes in a row, because cleaning that
// path would turn it into another file's.
func EntryPath(folder, relative string) (string, error) {
	if strings.Contains("/"+relative+"/", "//") {
		return "", fmt.Errorf("%s has two slashes in a row, which no path can name; rename what is there",
			storage.Child(folder, cmp.Or(relative, "/")))
	}
	return storage.Child(folder, relative), nil
}

// CheckDepth refuses to descend into a folder whose path, relative to the top of a search, is too deep.
func CheckDepth(folder, relative string) error {
	if strings.Count(relative, "/") == maxDepth {
		return fmt.Errorf("%s is more than %d folders deep; does a link form a loop?", folder, maxDepth)
	}
	return nil
}
