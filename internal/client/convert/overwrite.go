package convert

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// maxOutputDepth leaves room for what Hadoop keeps in _temporary.
const maxOutputDepth = 8

var (
	// outputFile also matches Hadoop's checksums, and files that were being written.
	outputFile   = regexp.MustCompile(`^\.?(part-|_SUCCESS)`)
	arrayFile    = regexp.MustCompile(`(images|labels)-idx\d-ubyte`)
	outputFolder = regexp.MustCompile(`^(train|test|validation|images|labels)$`)
)

// refuseOverlap refuses a destination that contains a source or lies inside one, going by their paths. findOld also
// compares an old output's files with the sources.
func (c *conversion) refuseOverlap(files []storage.Info) error {
	target := locationOf(c.store.Target(c.Destination))
	for _, source := range c.Sources {
		if from := locationOf(c.store.Target(source)); from.contains(target) && !target.contains(from) {
			return fmt.Errorf(
				"%s is inside the source %s, and would be read as a part of it; choose a folder outside it",
				c.Destination, source)
		}
	}
	for _, file := range files {
		if target.contains(locationOf(c.store.Target(file.Path))) {
			return c.overlapError(file.Path)
		}
	}
	return nil
}

func (c *conversion) overlapError(source string) error {
	return fmt.Errorf(
		"the source %s is within %s, and not even --overwrite replaces a source; choose another folder for the output",
		source, c.Destination)
}

// A location is a path without the differences that spelling and links make.
type location struct{ scheme, authority, path string }

func locationOf(name string) location {
	if storage.IsLocal(name) {
		return location{path: withoutLinks(name)}
	}
	scheme, rest, _ := strings.Cut(name, "://")
	authority, inner, _ := strings.Cut(rest, "/")
	if strings.HasPrefix(scheme, "s3") {
		scheme = "s3"
	}
	return location{scheme, authority, "/" + inner}
}

func withoutLinks(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	} else if name == path.Dir(name) {
		return name
	}
	return path.Join(withoutLinks(path.Dir(name)), path.Base(name))
}

// contains says whether other is p or lies below it. The default file system counts as equal to any other, since it
// may be.
func (p location) contains(other location) bool {
	return p.scheme == other.scheme && (p.authority == other.authority || p.authority == "" || other.authority == "") &&
		strings.HasPrefix(other.path+"/", strings.TrimSuffix(p.path, "/")+"/")
}

// findOld returns the destination's entries and, at any depth, its markers of success, if they may be removed.
func (d *destination) findOld(ctx context.Context) (entries, markers []storage.Info, _ error) {
	entries, err := d.store.List(ctx, d.Destination)
	entries = slices.DeleteFunc(entries, func(entry storage.Info) bool { return entry.Name() == path.Base(d.draft) })
	if err != nil || len(entries) == 0 {
		return nil, nil, err
	}
	if !d.Overwrite {
		state := "already exists and is not empty"
		if slices.ContainsFunc(entries, isDraft) {
			state = "already exists, and holds a conversion that is still running or was killed"
		}
		return nil, nil, fmt.Errorf("%s %s; give --overwrite to replace it, or choose another folder",
			d.Destination, state)
	}
	old, err := d.listOutput(ctx, entries, 0, false)
	if err != nil {
		return nil, nil, err
	}
	bySize := map[int64][]storage.Info{}
	for _, source := range d.sources {
		bySize[source.Size] = append(bySize[source.Size], source)
	}
	for _, file := range old {
		if at := slices.IndexFunc(bySize[file.Size], func(source storage.Info) bool {
			return isSameFile(source, file)
		}); at >= 0 {
			return nil, nil, d.overlapError(bySize[file.Size][at].Path)
		}
		if file.Name() == successName {
			markers = append(markers, file)
		}
	}
	return entries, markers, nil
}

func isDraft(entry storage.Info) bool { return strings.HasPrefix(entry.Name(), draftPrefix) }

// listOutput returns the files below a folder's entries, or an error if they are plainly not an earlier output. It
// allows a few foreign files among more parts, and a folder of any name beside a marker or a draft.
func (d *destination) listOutput(
	ctx context.Context, entries []storage.Info, depth int, isInDraft bool,
) (files []storage.Info, _ error) {
	isMarked := slices.ContainsFunc(entries, func(entry storage.Info) bool {
		return entry.Name() == successName || isDraft(entry)
	})
	var foreign []string
	own := 0
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir {
			files = append(files, entry)
			if !isInDraft && !outputFile.MatchString(name) && (!isMarked || !arrayFile.MatchString(name)) {
				foreign = append(foreign, entry.Path)
			} else {
				own++
			}
			continue
		}
		if depth == maxOutputDepth || isLink(entry.Path) || !isInDraft && !isMarked && !outputFolder.MatchString(name) {
			return nil, d.foreignError(entry.Path)
		}
		inner, err := d.store.List(ctx, entry.Path)
		if err == nil {
			inner, err = d.listOutput(ctx, inner, depth+1, isInDraft || isDraft(entry))
		}
		if err != nil {
			return nil, err
		}
		files = append(files, inner...)
	}
	if len(foreign) > 0 && len(foreign) >= own {
		return nil, d.foreignError(foreign[0])
	}
	return files, nil
}

func isLink(name string) bool {
	if !storage.IsLocal(name) {
		return false
	}
	_, err := os.Readlink(strings.TrimPrefix(name, "file://"))
	return err == nil
}

func (c *conversion) foreignError(foreign string) error {
	return fmt.Errorf("%s does not look like an earlier output, since it holds %s, "+
		"so not even --overwrite empties it; remove it yourself, or choose another folder", c.Destination, foreign)
}

// isSameFile compares two files of the same size. A remote file can have several paths, as through viewfs://.
func isSameFile(a, b storage.Info) bool {
	if !a.ModTime.Equal(b.ModTime) || storage.IsLocal(a.Path) != storage.IsLocal(b.Path) {
		return false
	}
	if !storage.IsLocal(a.Path) {
		// A bucket's times are too coarse to tell, and its files have one path.
		return a.Name() == b.Name() && !isInBucket(a.Path) && !isInBucket(b.Path)
	}
	first, err := os.Stat(a.Path)
	second, _ := os.Stat(b.Path)
	return err == nil && os.SameFile(first, second)
}

func isInBucket(name string) bool {
	return slices.Contains([]string{"s3", "gs"}, locationOf(name).scheme)
}
