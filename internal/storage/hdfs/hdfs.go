// Package hdfs is the storage back end for HDFS. It implements [storage.FileSystem] with the clients in hadoop/hdfs:
// namenode for paths, and hdfsfile for the content of files. Start reading at [Driver].
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Driver serves hdfs:// paths. The store itself resolves viewfs:// paths, which mostly lead here.
var Driver = storage.Driver{
	Schemes:      []string{"hdfs"},
	Label:        "hdfs://, viewfs://",
	Connect:      connect,
	CheckPath:    checkPath,
	Explain:      explain,
	IsSameSystem: haveSameNameNodes,
}

func haveSameNameNodes(access storage.Access, a, b string) bool {
	return slices.Equal(access.Hadoop.NameNodes(a), access.Hadoop.NameNodes(b))
}

// leaseTimeout is longer than the minute for which HDFS reserves a file for a writer that has died.
const leaseTimeout = 90 * time.Second

var _ storage.SortedLister = cluster{}

// A cluster implements [storage.FileSystem] for one name service.
type cluster struct {
	*hdfsfile.Cluster
	umask   fs.FileMode
	user    string
	located *locationCache
}

// parseUmask takes an octal mask, or the permissions that it leaves, as in u=rwx,g=rx,o=.
func parseUmask(setting string) fs.FileMode {
	if mask, err := strconv.ParseUint(setting, 8, 9); err == nil {
		return fs.FileMode(mask)
	}
	mask := fs.FileMode(0o022)
	for clause := range strings.SplitSeq(setting, ",") {
		classes, allowed, _ := strings.Cut(strings.TrimSpace(clause), "=")
		for i := range 9 {
			if bit := fs.FileMode(0o400) >> i; strings.ContainsAny(classes, "a"+"ugo"[i/3:i/3+1]) {
				mask |= bit
				if strings.Contains(allowed, "rwx"[i%3:i%3+1]) {
					mask &^= bit
				}
			}
		}
	}
	return mask
}

func (c cluster) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := c.NameNode.Stat(ctx, name)
	// The NameNode denies access to what would be below a file.
	if errors.Is(err, fs.ErrPermission) && name != "/" {
		parent, parentErr := c.Stat(ctx, path.Dir(name))
		if parentErr == nil && !parent.IsDir() || errors.Is(parentErr, fs.ErrNotExist) {
			err = fs.ErrNotExist
		}
	}
	return info, err
}

func (c cluster) ReadDir(ctx context.Context, name string, visit func(fs.FileInfo) error) error {
	return c.NameNode.ListAfter(ctx, name, "", func(entry namenode.Status) error {
		if entry.Name() == "" {
			return storage.ErrNotFolder
		}
		return visit(entry)
	})
}

func (c cluster) ListAfter(ctx context.Context, folder, after string, visit func(fs.FileInfo) error) error {
	return c.NameNode.ListAfter(ctx, folder, after, func(entry namenode.Status) error { return visit(entry) })
}

func (cluster) CountEntries(folder fs.FileInfo) int { return folder.(namenode.Status).Children() }

func (c cluster) IsClosed(ctx context.Context, name string) (isClosed bool, rest time.Duration, err error) {
	isClosed, err = c.NameNode.IsClosed(ctx, name)
	return isClosed, 0, err
}

func (c cluster) Rename(ctx context.Context, from, to string) error {
	return explainBadPath(to, c.NameNode.Rename(ctx, from, to, true))
}

func (c cluster) RenameNew(ctx context.Context, from, to string) error {
	return c.NameNode.Rename(ctx, from, to, false)
}

func (c cluster) Remove(ctx context.Context, name string) error {
	return c.NameNode.Delete(ctx, name, false)
}

func (c cluster) RemoveAll(ctx context.Context, name string) error {
	if err := c.NameNode.Delete(ctx, name, true); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c cluster) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return c.NameNode.SetMode(ctx, name, mode)
}

func (c cluster) Close() error {
	c.NameNode.Close()
	c.Blocks.Close()
	c.Keys.Close()
	return nil
}

func (c cluster) MkdirAll(ctx context.Context, name string, mode fs.FileMode) error {
	// Asking first takes no write lock in the NameNode, and works in safe mode.
	if info, err := c.NameNode.Stat(ctx, name); err == nil && info.IsDir() {
		return nil
	} else if errors.Is(err, namenode.ErrUnreachable) {
		return err
	}
	return c.NameNode.MakeFolder(ctx, name, mode, c.umask)
}

func (c cluster) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	return c.Cluster.Create(ctx, name, c.umask)
}

func (cluster) Fingerprint(_ string, info fs.FileInfo) storage.Fingerprint {
	return storage.Fingerprint{ID: info.(namenode.Status).ID()}
}

func (c cluster) OpenAppend(ctx context.Context, name string) (file io.WriteCloser, err error) {
	if timedOut := namenode.Poll(ctx, leaseTimeout, func() bool {
		file, err = c.Append(ctx, name)
		return !namenode.HasThrown(err, "AlreadyBeingCreatedException", "RecoveryInProgressException")
	}); timedOut != nil {
		return nil, cmp.Or(ctx.Err(),
			fmt.Errorf("another writer has had it open for %v; give each task a file of its own", leaseTimeout))
	}
	return file, err
}
