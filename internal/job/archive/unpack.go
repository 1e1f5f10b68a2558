package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// Unpack unpacks into a new folder, and can write nowhere else. As under YARN, every file comes out
// read-only and executable.
func (c Content) Unpack(folder string) error {
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it holds no data
	return c.validated(&Listing{})(func(header *tar.Header, body io.Reader) error {
		err := root.MkdirAll(path.Dir(header.Name), 0o700)
		if err == nil {
			err = unpackEntry(root, header, body)
		}
		// Of two entries with one name, the later counts.
		if errors.Is(err, fs.ErrExist) {
			if removeErr := root.Remove(header.Name); removeErr == nil {
				err = unpackEntry(root, header, body)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot unpack %q: %w", header.Name, err)
		}
		return nil
	})
}

func unpackEntry(root *os.Root, header *tar.Header, body io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	case tar.TypeLink:
		return root.Link(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, body)
	// Python's cached bytecode is valid only for a source file of the same time.
	return errors.Join(err, file.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}
