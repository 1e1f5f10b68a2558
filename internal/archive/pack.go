// Package archive makes and unpacks the tar.gz files in which folders travel to containers.
// YARN unpacks those with their links intact, which it does not do for a zip.
package archive

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

// maxDepth stops the descent into a folder that links to itself.
const maxDepth = 32

// A Tree is a local file or folder, and its name in the archive.
type Tree struct {
	Name, Path string
	// Except are folders to leave out, wherever they turn up.
	Except []string
}

func (t Tree) excludes(info fs.FileInfo) bool {
	return slices.ContainsFunc(t.Except, func(name string) bool {
		excluded, err := os.Stat(name)
		return err == nil && os.SameFile(info, excluded)
	})
}

// Content writes an archive's entries.
type Content func(*tar.Writer) error

// WriteTar writes the content uncompressed. Equal trees give equal bytes, whatever their times.
func (c Content) WriteTar(to io.Writer) error {
	entries := tar.NewWriter(to)
	if err := c(entries); err != nil {
		return err
	}
	return entries.Close()
}

// WriteTarGz writes the content as YARN unpacks it.
func (c Content) WriteTarGz(to io.Writer) error {
	compressor, err := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := c.WriteTar(compressor); err != nil {
		return err
	}
	return compressor.Close()
}

// OfTrees follows links, whose targets would be missing on another machine. It leaves out .git
// and __pycache__.
func OfTrees(trees ...Tree) Content {
	return func(entries *tar.Writer) error {
		for _, tree := range trees {
			if err := addTree(entries, tree, 0); err != nil {
				return err
			}
		}
		return nil
	}
}

// fixedTime is late enough for Python's zipfile, which refuses files from before 1980.
var fixedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func addTree(entries *tar.Writer, tree Tree, depth int) error {
	info, err := os.Stat(tree.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && depth > 0:
		return nil // a broken link, such as an editor's lock
	case err != nil:
		return err
	case info.Mode().IsRegular():
		header := tar.Header{Typeflag: tar.TypeReg, Name: tree.Name, Mode: int64(info.Mode().Perm()), Size: info.Size(), ModTime: fixedTime}
		return addFile(entries, &header, func() (io.ReadCloser, error) { return os.Open(tree.Path) })
	case !info.IsDir():
		return nil // a socket or a device
	case tree.excludes(info):
		return nil
	case depth == maxDepth:
		return fmt.Errorf("%s is more than %d folders deep; does a link form a loop?", tree.Path, maxDepth)
	}
	if err := entries.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: tree.Name + "/", Mode: 0o755, ModTime: fixedTime}); err != nil {
		return err
	}
	children, err := os.ReadDir(tree.Path)
	if err != nil {
		return err
	}
	for _, child := range children {
		if name := child.Name(); name != ".git" && name != "__pycache__" {
			if err := addTree(entries, Tree{path.Join(tree.Name, name), filepath.Join(tree.Path, name), tree.Except}, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func addFile(entries *tar.Writer, header *tar.Header, open func() (io.ReadCloser, error)) error {
	file, err := open()
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it was only read
	if err = entries.WriteHeader(header); err == nil {
		_, err = io.Copy(entries, file)
	}
	if err != nil {
		return fmt.Errorf("cannot pack %s: %w", header.Name, err)
	}
	return nil
}

// OfZip keeps a zip's links, modes and times. It refuses entries that would land outside the
// folder in which the archive is unpacked.
func OfZip(name string) Content {
	return func(entries *tar.Writer) error {
		zipped, err := zip.OpenReader(name)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", name, err)
		}
		defer zipped.Close() //nolint:errcheck // it was only read
		links := map[string]bool{}
		for _, file := range zipped.File {
			if !filepath.IsLocal(file.Name) || slices.Contains(strings.Split(file.Name, "/"), "..") || passesThrough(links, file.Name) {
				return fmt.Errorf("%s holds %q, which would be unpacked outside its folder", name, file.Name)
			}
			if file.Mode()&fs.ModeSymlink != 0 {
				links[path.Clean(file.Name)] = true
			}
			if err := addZipEntry(entries, file); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	}
}

func passesThrough(links map[string]bool, name string) bool {
	for name = path.Clean(name); name != "."; name = path.Dir(name) {
		if links[name] {
			return true
		}
	}
	return false
}

func addZipEntry(entries *tar.Writer, file *zip.File) error {
	header := tar.Header{Name: file.Name, Mode: int64(file.Mode().Perm() | 0o400), ModTime: file.Modified}
	switch {
	case file.Mode().IsDir():
		header.Typeflag, header.Mode = tar.TypeDir, 0o755
	case file.Mode()&fs.ModeSymlink != 0:
		content, err := file.Open()
		if err != nil {
			return err
		}
		defer content.Close() //nolint:errcheck // it was only read
		const maxPathBytes = 4096
		target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
	default:
		header.Typeflag, header.Size = tar.TypeReg, int64(file.UncompressedSize64)
		return addFile(entries, &header, file.Open)
	}
	return entries.WriteHeader(&header)
}
