package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

var errOutside = errors.New("would be unpacked outside its folder")

// validated passes on only files, folders and links, under clean names, and fills in the listing. A link may point
// anywhere, as an environment's interpreter does, since nothing is written through it.
func (c Content) validated(listing *Listing) Content {
	return func(visit func(*tar.Header, io.Reader) error) error {
		listing.Entries = map[string]Entry{".": {Kind: Folder}}
		return c(func(header *tar.Header, body io.Reader) error {
			listing.Irregular = listing.Irregular || isIrregular(header)
			if header.Typeflag == tar.TypeXGlobalHeader {
				return nil
			}
			// Some zip programs record the top folder like this. A node's tar must not see it.
			if header.Typeflag == tar.TypeDir && header.Name != "" && strings.Trim(header.Name, "/") == "" {
				listing.Irregular = true
				return nil
			}
			clean := *header
			clean.Name = path.Clean(header.Name)
			if header.Typeflag == tar.TypeGNUSparse {
				clean.Typeflag = tar.TypeReg
			}
			if err := listing.add(header.Name, &clean); err != nil {
				return fmt.Errorf("it holds %q, which %w", header.Name, err)
			}
			if clean.Typeflag == tar.TypeLink && path.Clean(clean.Linkname) == clean.Name {
				return nil // tar stores a file that it is given twice like this
			}
			return visit(&clean, body)
		})
	}
}

func leavesFolder(name string) bool {
	return path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..")
}

// add adds an entry and the folders above it, unless the entry could be unpacked outside its folder.
func (l *Listing) add(rawName string, header *tar.Header) error {
	if leavesFolder(rawName) {
		return errOutside
	}
	var entry Entry
	switch header.Typeflag {
	case tar.TypeReg:
		entry.Kind = File
	case tar.TypeDir:
		entry.Kind = Folder
	case tar.TypeSymlink:
		entry = Entry{Kind: Link, Target: header.Linkname}
	case tar.TypeLink:
		// No entry lies below a link, so neither does a target that is listed.
		entry = l.Entries[path.Clean(header.Linkname)]
		if leavesFolder(header.Linkname) || entry.Kind == Missing || entry.Kind == Folder {
			return fmt.Errorf("is a hard link to %q, a file outside its folder", header.Linkname)
		}
	default:
		return errors.New("is a device, a pipe or the like; only files, folders and links can be shipped")
	}
	for folder := path.Dir(header.Name); l.Entries[folder].Kind != Folder; folder = path.Dir(folder) {
		switch l.Entries[folder].Kind {
		case Link:
			return fmt.Errorf("lies below the link %q, and so could be unpacked outside its folder", folder)
		case File:
			return fmt.Errorf("lies below the file %q", folder)
		}
		l.Entries[folder] = Entry{Kind: Folder}
	}
	if earlier := l.Entries[header.Name].Kind; earlier != Missing && earlier != entry.Kind {
		return errors.New("replaces an entry of another kind, and so could be unpacked outside its folder")
	}
	l.Entries[header.Name] = entry
	return nil
}

// isIrregular finds the headers about whose name or length tar programs disagree. Validating such a header says
// nothing about what a node's tar would do, so the archive has to be written anew.
func isIrregular(header *tar.Header) bool {
	for key, value := range header.PAXRecords {
		switch {
		case header.Typeflag == tar.TypeXGlobalHeader && key != "comment",
			key == "path" && value != header.Name,
			key == "linkpath" && value != header.Linkname,
			key == "size" && value == "",
			strings.HasPrefix(key, "GNU."):
			return true
		}
	}
	isFile := header.Typeflag == tar.TypeReg && !strings.HasSuffix(header.Name, "/")
	return !isFile && (header.Size != 0 || header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse) ||
		header.Format == tar.FormatUnknown
}
