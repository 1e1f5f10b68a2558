package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

const (
	storageCheck check.Name = "storage"
	readCheck    check.Name = "read"
	writeCheck   check.Name = "write"

	sampleBytes = 1 << 20
	// storageTimeout leaves time for the other checks, even behind a firewall that drops packets.
	storageTimeout = 30 * time.Second
)

func (c *checker) checkStorage(ctx context.Context) {
	store := c.manifest.OpenStore()
	defer store.Close() //nolint:errcheck // every file has been closed
	try := func(name check.Name, path string, trial func(context.Context, *storage.Store, string) (string, error)) {
		ctx, cancel := context.WithTimeoutCause(ctx, storageTimeout, fmt.Errorf("no answer in %s", storageTimeout))
		defer cancel()
		started := time.Now()
		found, err := trial(ctx, store, storage.Resolve(c.manifest.Base, path))
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("%w: %w", context.Cause(ctx), err)
		}
		if err != nil {
			c.add(name.Failf("%v", err).WithFix(c.adviseOnStorage(path, err)))
			return
		}
		c.addFact(string(name)+".time."+path, time.Since(started).Round(time.Millisecond).String())
		c.add(name.Passf("%s", found))
	}
	try(storageCheck, c.manifest.Folder, func(
		ctx context.Context, store *storage.Store, folder string,
	) (string, error) {
		return fmt.Sprintf("wrote %s to the staging folder as %s, and read it back",
			humanize.IBytes(uint64(sampleBytes)), c.manifest.User.Name), roundTrip(ctx, store, folder)
	})
	for _, path := range c.config.Paths.Read {
		try(readCheck, path, readFirst)
	}
	for _, path := range c.config.Paths.Write {
		try(writeCheck, path, writeNear)
	}
}

func (c *checker) adviseOnStorage(path string, err error) string {
	path = storage.Resolve(c.manifest.Base, path)
	switch {
	case errors.Is(err, fs.ErrPermission) && storage.IsLocal(path):
		return "Let the account under which tasks run use that path."
	case errors.Is(err, fs.ErrPermission):
		return "Let " + c.manifest.User.Name + ", or for a bucket the node's role, use that path."
	case errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "matches no data files"):
		return "Check the path. On YARN, one without a scheme is on the default file system, " +
			"and a file:// one must be on every node."
	case strings.HasPrefix(path, "hdfs:") || strings.HasPrefix(path, "viewfs:"):
		return "Check that the node reaches the NameNode and every DataNode; `hdfs dfsadmin -report` shows those."
	case storage.IsLocal(path):
		return "Check that the file system is mounted, and has room."
	}
	return "Check that the node reaches the bucket, and has credentials: its role, or variables given with --shell_env."
}

// roundTrip writes a file in a folder, reads it back and removes it. It looks for the folder first, since in a bucket a
// write would bring back one that has been removed.
func roundTrip(ctx context.Context, store *storage.Store, folder string) error {
	if _, err := store.Stat(ctx, folder); err != nil {
		return err
	}
	file := storage.Join(folder, "_treadle-probe-"+rand.Text())
	content := make([]byte, sampleBytes)
	_, _ = rand.Read(content) // it never fails
	if err := store.WriteFile(ctx, file, content); err != nil {
		// The file's random name is left out, so that the same failure reads the same on every node.
		if failed, named := errors.AsType[*fs.PathError](err); named {
			return fmt.Errorf("cannot write in %s: %w", folder, failed.Err)
		}
		return err
	}
	stored, err := store.ReadFile(ctx, file)
	if err == nil && !bytes.Equal(stored, content) {
		err = fmt.Errorf("%s does not hold what was written to it", file)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), toolTimeout)
	defer cancel()
	return errors.Join(err, store.Remove(ctx, file))
}

// writeNear tests that a folder can be written. For one that is yet to be made, such as a model's, it tests the nearest
// parent that exists.
func writeNear(ctx context.Context, store *storage.Store, wanted string) (string, error) {
	for folder := wanted; ; {
		info, err := store.Stat(ctx, folder)
		switch parent := storage.Join(folder, ".."); {
		case errors.Is(err, fs.ErrNotExist) && parent != folder:
			folder = parent
		case err != nil:
			return "", err
		case !info.IsDir:
			return "", fmt.Errorf("%s is a file, and --write takes a folder", folder)
		case folder != wanted:
			found := fmt.Sprintf("%s does not exist yet, and %s can be written", wanted, folder)
			return found, roundTrip(ctx, store, folder)
		default:
			return wanted + " can be written", roundTrip(ctx, store, folder)
		}
	}
}

// readFirst finds files as a feed does, and reads the start of the first.
func readFirst(ctx context.Context, store *storage.Store, path string) (string, error) {
	files, err := list.FindFiles(ctx, store, []string{path})
	if err != nil {
		return "", err
	}
	first := files.At(0)
	file, err := store.Open(ctx, first.Path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // it was only read
	_, err = io.Copy(io.Discard, io.LimitReader(file, sampleBytes))
	return first.Path + " can be read", err
}
