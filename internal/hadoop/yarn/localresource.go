package yarn

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// LocalResource is a file that a NodeManager copies before it starts a container. The copy is
// read-only and executable.
type LocalResource struct {
	// Name is the link to the copy, in the container's working folder.
	Name string
	// URL is written as Hadoop writes paths: scheme://authority/path, with no percent-encoding.
	URL  string
	Size int64
	// ModTime must be the file's, to the millisecond, or the container fails.
	ModTime time.Time
	// Archive has the file unpacked, and Name link to the folder.
	Archive bool
	// Cached lets the node keep the copy for the same user's later applications.
	Cached bool
}

var (
	hadoopURL = regexp.MustCompile(
		`(?s)^([A-Za-z][\w+.-]*):(?://(?:([^/@]*)@)?(\[[^\]/]*\]|[^/:]*)(?::(\d{1,5}))?)?(/.*)$`)

	// The NodeManager puts a link's name and its file's base name in the script between bare double
	// quotes, and the link's folder with no quotes at all. Hadoop reads a colon as ending a scheme.
	unsafeInName  = regexp.MustCompile("[\"$`\\\\:[:cntrl:]]")
	safeAsFolders = regexp.MustCompile(`^[\w./+@=,-]+$`)

	namesUsedByYARN = []string{
		"container_tokens", "default_container_executor.sh", "default_container_executor_session.sh",
		"launch_container.sh", "tmp",
	}
	archiveSuffix = regexp.MustCompile(`(?i)\.(jar|zip|tar|tar\.gz|tgz)$`)
)

func filesToWire(files []LocalResource) ([]*wire.LaunchContext_File, error) {
	var encoded []*wire.LaunchContext_File
	taken := map[string]bool{}
	for _, file := range files {
		name := path.Clean(file.Name)
		if taken[name] {
			return nil, fmt.Errorf("two files would be named %q in the container; rename one", name)
		}
		taken[name] = true
		resource, err := file.toWire()
		if err == nil {
			err = CheckLinkName(name)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot ship %q as %q: %w", file.URL, file.Name, err)
		}
		encoded = append(encoded, &wire.LaunchContext_File{Name: &name, Resource: resource})
	}
	return encoded, nil
}

// UsesName is true of the names that YARN itself puts in a container's folder, and of those below them.
func UsesName(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return slices.Contains(namesUsedByYARN, first)
}

// CheckLinkName says why a clean path cannot be a LocalResource's Name.
func CheckLinkName(name string) error {
	switch {
	case name == "." || !filepath.IsLocal(name):
		return errors.New("the name must stay inside the container's folder")
	case UsesName(name):
		return errors.New("YARN uses that name itself")
	case !safeAsFolders.MatchString(path.Dir(name)):
		return errors.New("YARN cannot create folders with spaces or special characters")
	}
	return CheckFileName(name)
}

// CheckFileName says why a node cannot fetch a file that has this base name.
func CheckFileName(name string) error {
	if unsafe := unsafeInName.FindString(name); unsafe != "" {
		return fmt.Errorf("YARN cannot handle %q in a file's name", unsafe)
	}
	return checkText(name)
}

func (r LocalResource) toWire() (*wire.LocalResource, error) {
	url, err := urlToWire(r.URL)
	if err != nil {
		return nil, err
	}
	if err := CheckFileName(path.Base(url.GetPath())); err != nil {
		return nil, err
	}
	kind, visibility := wire.LocalResource_FILE, wire.LocalResource_APPLICATION
	if r.Archive {
		if !archiveSuffix.MatchString(url.GetPath()) {
			return nil, errors.New("YARN unpacks only files that end in .zip, .jar, .tar, .tar.gz or .tgz")
		}
		kind = wire.LocalResource_ARCHIVE
	}
	if r.Cached {
		visibility = wire.LocalResource_PRIVATE
	}
	return &wire.LocalResource{
		Url: url, Size: &r.Size, ModifiedMs: new(r.ModTime.UnixMilli()), Type: &kind, Visibility: &visibility,
	}, nil
}

func urlToWire(text string) (*wire.Url, error) {
	match := hadoopURL.FindStringSubmatch(text)
	if match == nil || strings.HasPrefix(match[5], "//") {
		return nil, errors.New("the URL must have the form scheme://authority/path")
	}
	url := &wire.Url{Scheme: &match[1], User: optional(match[2]), Host: optional(match[3]), Path: &match[5]}
	if port, err := strconv.ParseInt(match[4], 10, 32); err == nil {
		url.Port = new(int32(port))
	}
	return url, nil
}

// optional leaves an empty string off the wire, so that YARN applies its default.
func optional(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}
