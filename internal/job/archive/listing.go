package archive

import (
	"archive/tar"
	"io"
	"path"
	"strings"
)

// Kind is what a name in an archive stands for.
type Kind uint8

// The kinds of names. Link is a symbolic link; a hard link has the kind of its target.
const (
	Missing Kind = iota
	File
	Folder
	Link
)

// An Entry is a name in an archive.
type Entry struct {
	Kind Kind
	// Target is set for a link.
	Target string
	// Python is set for a script in a bin folder whose #! line has the absolute path of an
	// environment's interpreter. It is that path's last element.
	Python string
}

// A Listing is what an archive holds.
type Listing struct {
	// Entries are by clean path, and include the folders that are only implied.
	Entries map[string]Entry
	// Irregular says that another tar program might read some header differently.
	Irregular bool
}

// List lists the content, and fails for an archive that could write outside its folder.
func (c Content) List() (*Listing, error) {
	listing := &Listing{}
	return listing, c.validated(listing)(func(header *tar.Header, body io.Reader) error {
		if header.Typeflag != tar.TypeReg || !mayBeScript(header) {
			return nil
		}
		head, err := io.ReadAll(io.LimitReader(body, maxShebangBytes))
		python, _ := pinnedPython(head)
		listing.Entries[header.Name] = Entry{Kind: File, Python: python}
		return err
	})
}

// A Destination is where a path in an archive leads.
type Destination struct {
	// Kind is Link if the path leads out of the archive, to an absolute path.
	Kind Kind
	// Path is the last place reached.
	Path string
	// Linked says that a link was followed on the way.
	Linked bool
}

// Resolve follows a relative path through the archive's links.
func (l *Listing) Resolve(name string) Destination {
	const maxLinks = 40 // as Linux
	at, links := ".", 0
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		switch entry := l.Entries[next]; {
		case entry.Kind == Missing || links > maxLinks:
			return Destination{Missing, path.Join(next, path.Join(rest...)), links > 0}
		case entry.Kind != Link:
			at = next
		case path.IsAbs(entry.Target):
			return Destination{Link, path.Join(entry.Target, path.Join(rest...)), true}
		default:
			rest = append(strings.Split(entry.Target, "/"), rest...)
			links++
		}
	}
	return Destination{l.Entries[at].Kind, at, links > 0}
}
