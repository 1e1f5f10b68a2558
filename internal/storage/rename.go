package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Rename moves a file or a folder into an existing folder of the same file system or bucket. A file
// replaces a file. A folder needs a name that is free.
//
// Locally and on HDFS it is atomic. In a bucket the server copies each object, which appears whole,
// and the old ones are deleted once all are copied.
func (s *Store) Rename(ctx context.Context, from, to string) error {
	source, target := Parse(s.Target(from)), Parse(s.Target(to))
	return s.Do(ctx, "rename", from, func(system Backend, inner string) error {
		moved, err := system.Stat(ctx, inner)
		if err := cmp.Or(err, s.checkMountsAllowRename(from, to)); err != nil {
			return err
		}
		if err := s.checkPath(target); err != nil {
			return fmt.Errorf("to %s: %w", to, err)
		}
		switch {
		case !s.isOneSystem(source, target):
			return fmt.Errorf("%s is on another file system; copy the file instead: %w", to, errors.ErrUnsupported)
		case inner == target.Path:
			return nil
		case moved.IsDir && strings.HasPrefix(target.Path, strings.TrimSuffix(inner, "/")+"/"):
			return fmt.Errorf("%s is inside it: %w", to, fs.ErrInvalid)
		}
		taken, err := system.Stat(ctx, target.Path)
		switch {
		case err == nil && taken.IsDir:
			return fmt.Errorf("%s is a folder: %w", to, fs.ErrExist)
		case err == nil && moved.IsDir:
			return fmt.Errorf("%s is a file: %w", to, fs.ErrExist)
		}
		if err := system.Move(ctx, inner, target.Path, moved); err != nil {
			if pathError, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathError.Err
			}
			if errors.Is(err, fs.ErrNotExist) {
				if _, missing := system.Stat(ctx, path.Dir(target.Path)); errors.Is(missing, fs.ErrNotExist) {
					return fmt.Errorf("create the folder of %s first: %w", to, err)
				}
			}
			return fmt.Errorf("to %s: %w", to, err)
		}
		return nil
	})
}

// isOneSystem says whether a file can be renamed from one location to the other.
func (s *Store) isOneSystem(a, b Location) bool {
	driver := s.driverOf(a)
	switch {
	case a.IsLocal() || b.IsLocal():
		return a.IsLocal() && b.IsLocal()
	case driver == nil || driver != s.driverOf(b):
		return false
	case driver.IsSameSystem == nil:
		return a.Authority == b.Authority
	}
	access, _ := s.access() // it has already served to connect
	return driver.IsSameSystem(access, a.Authority, b.Authority)
}
