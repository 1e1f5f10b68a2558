package nodecache

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	folderMode = 0o700
	// copyBudget is what a container's whole copies may cost, in bytes. Copying that much takes about a tenth of a
	// second.
	copyBudget = 64 << 20
	// memberCost is how many bytes could be copied in the time that creating a file takes.
	memberCost = 32 << 10
)

// A Copier points a container's links at files that are its own. It keeps the mirrors that it takes
// until the process ends.
type Copier struct {
	folder string
	copies int
	spent  int64
	locks  []int
}

// NewCopier returns a Copier that puts whole copies into a folder.
func NewCopier(folder string) *Copier { return &Copier{folder: folder} }

// Copy replaces a link to an original by a link to a whole copy of it. A path that is not a link is left alone.
func (c *Copier) Copy(ctx context.Context, link string, fetch Fetch) error {
	return c.relink(ctx, link, fetch, c.copyWhole)
}

// CopyOrMirror is like Copy until the budget for copies is spent, and then links to a mirror.
func (c *Copier) CopyOrMirror(ctx context.Context, link string, fetch Fetch) error {
	return c.relink(ctx, link, fetch, func(e *entry) (string, error) {
		var cost int64
		for _, each := range e.index {
			cost += each.Attributes.Size + memberCost
		}
		if c.spent+cost <= copyBudget {
			c.spent += cost
			return c.copyWhole(e)
		}
		mirror, lock, err := e.lockMirror()
		if err != nil {
			return "", err
		}
		c.locks = append(c.locks, lock)
		return mirror, e.resetMirror(mirror)
	})
}

// relink points link into the folder that provide returns, which holds the container's own version of the original.
func (c *Copier) relink(ctx context.Context, link string, fetch Fetch, provide func(*entry) (string, error)) error {
	original := followLinks(link)
	if original == link {
		return nil
	}
	e := entryOf(original)
	var folder string
	var err error
	switch {
	case unix.Access(e.folder, unix.W_OK) == nil:
		err = e.withLock(ctx, fetch, func() (err error) {
			folder, err = provide(e)
			return err
		})
	// YARN mounts its cache read-only in Docker, so this task cannot change the original, though others may have.
	case e.isIntact():
		return nil
	default:
		folder, err = c.newFolder()
		if err == nil {
			err = fetch(filepath.Join(folder, e.name))
		}
	}
	if err != nil {
		return err
	}
	if err := os.Remove(link); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(folder, e.name), link)
}

// followLinks resolves a chain of absolute links. The chain's end may be missing, while a runner replaces it.
func followLinks(name string) string {
	const maxLinks = 40 // as Linux
	for range maxLinks {
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		name = target
	}
	return name
}

func (c *Copier) newFolder() (string, error) {
	c.copies++
	folder := filepath.Join(c.folder, strconv.Itoa(c.copies))
	return folder, os.MkdirAll(folder, folderMode)
}

func (c *Copier) copyWhole(e *entry) (string, error) {
	folder, err := c.newFolder()
	for i := 0; err == nil && i < len(e.index); i++ {
		err = e.index[i].create(e.folder, folder, copyFile)
	}
	return folder, err
}

// create makes the member, which is in the folder from, in the folder to. For a regular file it calls placeFile.
func (m *member) create(from, to string, placeFile func(file *member, from, to string) error) error {
	target := filepath.Join(to, m.Name)
	switch m.Type {
	case fs.ModeDir:
		return os.Mkdir(target, folderMode)
	case fs.ModeSymlink:
		return os.Symlink(m.Target, target)
	}
	return placeFile(m, filepath.Join(from, m.Name), target)
}

func copyFile(file *member, from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // it was only read
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.Attributes.Permissions)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	// Python's bytecode is valid only for a source file of the same time.
	return errors.Join(err, target.Close(), os.Chtimes(to, time.Time{}, time.Unix(0, file.Attributes.Modified)))
}
