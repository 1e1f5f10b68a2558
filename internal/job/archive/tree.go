package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// maxDepth stops the descent into a folder that links to itself.
const maxDepth = 32

// fixedTime is late enough for Python's zipfile, which refuses files from before 1980.
var fixedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A Tree is a local file or folder, and its name in the archive.
type Tree struct {
	Name, Path string
	// Except are files and folders to leave out, wherever they turn up below Path.
	Except []string
}

// A Member is a file or folder of a tree.
type Member struct {
	Name, Path string
	Info       fs.FileInfo
}

// Walk lists the members of trees, without .git and __pycache__. It follows links, since their targets would be
// missing on another machine.
func Walk(trees ...Tree) ([]Member, error) {
	var found walker
	for _, tree := range trees {
		found.except = nil
		for _, name := range tree.Except {
			if info, err := os.Stat(name); err == nil {
				found.except = append(found.except, info)
			}
		}
		if err := found.walk(tree.Name, tree.Path, 0); err != nil {
			return nil, err
		}
	}
	return found.members, nil
}

type walker struct {
	except  []fs.FileInfo
	members []Member
}

func (w *walker) isExcluded(info fs.FileInfo) bool {
	return slices.ContainsFunc(w.except, func(excluded fs.FileInfo) bool { return os.SameFile(info, excluded) })
}

func (w *walker) walk(name, source string, depth int) error {
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist) && depth > 0:
		return nil // a broken link, such as an editor's lock
	case err != nil:
		return err
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil // a socket or a device
	case depth > 0 && w.isExcluded(info):
		return nil
	case depth == maxDepth:
		return fmt.Errorf("%s is more than %d folders deep; does a link form a loop?", source, maxDepth)
	}
	w.members = append(w.members, Member{name, source, info})
	if !info.IsDir() {
		return nil
	}
	children, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, child := range children {
		if base := child.Name(); base != ".git" && base != "__pycache__" {
			if err := w.walk(path.Join(name, base), filepath.Join(source, base), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// OfMembers returns the content of local files. Their times are left out, so that equal trees have equal hashes.
func OfMembers(members []Member) Content {
	return func(visit func(*tar.Header, io.Reader) error) error {
		for _, member := range members {
			header := &tar.Header{
				Typeflag: tar.TypeReg,
				Name:     member.Name,
				Mode:     int64(member.Info.Mode().Perm()),
				Size:     member.Info.Size(),
				ModTime:  fixedTime,
			}
			if member.Info.IsDir() {
				header.Typeflag, header.Size = tar.TypeDir, 0
			}
			if err := visitFile(visit, header, member.open); err != nil {
				return err
			}
		}
		return nil
	}
}

// open leaves out what has been appended since the walk, as to a log.
func (m Member) open() (io.ReadCloser, error) {
	file, err := os.Open(m.Path)
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, m.Info.Size()), file}, err
}
