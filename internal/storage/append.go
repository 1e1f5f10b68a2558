package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// leasePatience outlasts the minute for which HDFS keeps a file for a writer that has died.
const leasePatience = 90 * time.Second

// ErrRivalWriter ends an append that would otherwise wipe out what another writer has stored.
var ErrRivalWriter = errors.New("another writer has changed it meanwhile; give each task a file of its own")

// Append is Extend, but creates a missing file in an existing folder.
func (s *Store) Append(ctx context.Context, name string, content func(io.Writer) error) error {
	if _, err := s.Stat(ctx, name); err == nil {
		return s.Extend(ctx, name, content)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.do(ctx, "append to", name, func(system backend, inner string) error {
		if tree, isTree := system.(treeBackend); isTree {
			return tree.writeBy(ctx, tree.renameUnrivalled, inner, content)
		}
		// Not every server obeys the condition of writeNew.
		return blameRival(system.writeNew(ctx, inner, func(file io.Writer) error {
			if err := content(file); err != nil {
				return err
			}
			if _, err := system.stat(ctx, inner); err != nil {
				return unlessMissing(err)
			}
			return ErrRivalWriter
		}))
	})
}

func (t treeBackend) renameUnrivalled(ctx context.Context, from, to string) error {
	err := t.renameNew(ctx, from, to)
	if errors.Is(err, fs.ErrExist) {
		return ErrRivalWriter
	}
	return err
}

// Extend adds to the end of a file. If it fails, part of the addition may stay. A bucket's object is
// read and written again as a whole.
func (s *Store) Extend(ctx context.Context, name string, content func(io.Writer) error) error {
	return s.do(ctx, "append to", name, func(system backend, inner string) error {
		if info, err := system.stat(ctx, inner); err != nil {
			return err
		} else if info.IsDir {
			return ErrIsFolder
		}
		if objects, isBucket := system.(bucketBackend); isBucket {
			return blameRival(s.rewrite(ctx, objects, name, inner, content))
		}
		closing, done := lingering(ctx)
		defer done()
		file, err := system.(treeBackend).extend(closing, inner)
		if err != nil {
			return err
		}
		return fillAndClose(ctx, file, content)
	})
}

func (s *Store) rewrite(
	ctx context.Context, objects bucketBackend, name, inner string, addition func(io.Writer) error,
) error {
	version, err := objects.version(ctx, keyOf(inner))
	if err != nil {
		return err
	}
	return objects.upload(ctx, inner, func(whole io.Writer) error {
		earlier, err := s.Open(ctx, name)
		if err != nil {
			return err
		}
		_, err = io.Copy(whole, earlier)
		if err := errors.Join(err, earlier.Close()); err != nil {
			return err
		}
		if err := addition(whole); err != nil {
			return err
		}
		// Not every server obeys the condition.
		current, err := objects.version(ctx, keyOf(inner))
		if err == nil && current != version {
			return ErrRivalWriter
		}
		return err
	}, condition{version: version})
}

func blameRival(err error) error {
	if hasStatus(err, http.StatusPreconditionFailed) || errors.Is(err, ErrChanged) {
		return ErrRivalWriter
	}
	return err
}

func (localDisk) extend(_ context.Context, name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
}

func (h hdfsCluster) extend(ctx context.Context, name string) (file io.WriteCloser, err error) {
	if gaveUp := namenode.Poll(ctx, leasePatience, func() bool {
		file, err = h.Append(ctx, name)
		return !namenode.HasThrown(err, "AlreadyBeingCreatedException", "RecoveryInProgressException")
	}); gaveUp != nil {
		return nil, cmp.Or(ctx.Err(),
			fmt.Errorf("another writer has had it open for %v; give each task a file of its own", leasePatience))
	}
	return file, err
}
