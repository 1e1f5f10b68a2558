package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// maxDepth stops the descent into a folder that links to itself.
const maxDepth = 32

// Find lists the data files that paths name: files, folders with all below them, or glob patterns.
// Each path's files come in name order. A path that names no file is an error.
func (s *Store) Find(ctx context.Context, paths []string) ([]Info, error) {
	var files []Info
	for _, name := range paths {
		matches, err := s.match(ctx, name)
		if err != nil {
			return nil, err
		}
		before := len(files)
		if files, err = s.descend(ctx, files, matches, 0); err != nil {
			return nil, err
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s matches no data files (names that start with _ or . are left out)", name)
		}
	}
	return files, nil
}

// isData leaves out markers, checksums and files that are still being copied.
func isData(name string) bool {
	return !strings.HasPrefix(name, "_") && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "._COPYING_")
}

func (s *Store) descend(ctx context.Context, files, entries []Info, depth int) ([]Info, error) {
	for _, entry := range entries {
		if depth > 0 && !isData(entry.Name()) {
			continue
		}
		if !entry.IsDir {
			files = append(files, entry)
			continue
		}
		if depth == maxDepth {
			return nil, fmt.Errorf("%s is more than %d folders deep; does a link form a loop?", entry.Path, maxDepth)
		}
		children, err := s.List(ctx, entry.Path)
		if err == nil {
			files, err = s.descend(ctx, files, children, depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// match takes a name literally if it exists, so that a real "data[1]" is not read as a pattern.
func (s *Store) match(ctx context.Context, pattern string) ([]Info, error) {
	info, err := s.Stat(ctx, pattern)
	if err == nil {
		return []Info{info}, nil
	}
	parent := parse(pattern)
	if !errors.Is(err, fs.ErrNotExist) || !strings.ContainsAny(parent.path, "*?[") {
		return nil, err
	}
	last := path.Base(parent.path)
	if last == "**" {
		return nil, fmt.Errorf("%s: ** is not supported; a folder stands for all files below it", pattern)
	}
	parent.path = path.Dir(path.Clean(parent.path))
	folders, err := s.match(ctx, parent.String())
	if err != nil {
		return nil, err
	}
	var matches []Info
	for _, folder := range folders {
		if !folder.IsDir {
			continue
		}
		entries, err := s.List(ctx, folder.Path)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			matched, err := path.Match(strings.ReplaceAll(last, "[!", "[^"), entry.Name())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", pattern, err)
			}
			if matched && isData(entry.Name()) || last == entry.Name() {
				matches = append(matches, entry)
			}
		}
	}
	return matches, nil
}
