package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// ErrConcurrentWriter ends an append that would otherwise overwrite what another writer has stored.
var ErrConcurrentWriter = errors.New("another writer has changed it meanwhile; give each task a file of its own")

// Append is like Extend, but if the file is missing it creates it, in an existing folder.
func (s *Store) Append(ctx context.Context, name string, content func(io.Writer) error) error {
	_, err := s.Stat(ctx, name)
	if err == nil {
		return s.Extend(ctx, name, content)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.Do(ctx, "append to", name, func(system Backend, inner string) error {
		return system.AppendNew(ctx, inner, content)
	})
}

// Extend adds to the end of a file. If it fails, part of the addition may stay. A bucket's object is
// read and written again as a whole.
func (s *Store) Extend(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.Do(ctx, "append to", name, func(system Backend, inner string) error {
		if info, err := system.Stat(ctx, inner); err != nil {
			return err
		} else if info.IsDir {
			return ErrIsFolder
		}
		reopen := func() (io.ReadCloser, error) { return s.Open(ctx, name) }
		return system.Extend(ctx, inner, reopen, content)
	})
}
