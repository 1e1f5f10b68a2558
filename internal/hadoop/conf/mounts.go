package conf

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

const mountTablePrefix = "fs.viewfs.mounttable."

// A MountTable lays out one tree of paths over several file systems, as Hadoop's viewfs does.
type MountTable struct {
	Name string
	// mounts are keyed by their mount points. The one at "/" takes the paths that no other does.
	mounts map[string]Mount
	// patterns have the keys of linkRegex entries, which Hadoop tries before any other.
	patterns map[*regexp.Regexp]string
}

// A Mount says where the paths at and below its point are.
type Mount struct {
	Point string
	// Scheme, Authority and Path are the target's.
	Scheme, Authority, Path string
	// Refusal is set instead of the target for a kind of link that is not supported.
	Refusal error
}

// MountTable returns the table behind the start of a URL, or nil if that names a file system itself.
// Besides viewfs://, it serves a scheme that ViewFileSystemOverloadScheme has taken over.
func (c Conf) MountTable(scheme, authority string) (*MountTable, error) {
	class := c.Get("fs." + scheme + ".impl")
	isOverloaded := strings.HasSuffix(class, ".ViewFileSystemOverloadScheme") ||
		strings.HasSuffix(class, ".ViewDistributedFileSystem")
	if scheme != "viewfs" && !isOverloaded {
		return nil, nil
	}
	if isOverloaded && c.Get(mountTablePrefix+"path") != "" {
		return nil, errors.New("a mount table that is loaded from " + mountTablePrefix +
			"path is not supported; include it in core-site.xml instead")
	}
	if defaultScheme, defaultAuthority := splitRoot(c.DefaultFS()); authority == "" && scheme == defaultScheme {
		authority = defaultAuthority
	}
	ignoresPort := cmp.Or(c.Get("fs.viewfs.ignore.port.in.mount.table.name"), fmt.Sprint(isOverloaded))
	if host, _, err := net.SplitHostPort(authority); err == nil && strings.EqualFold(ignoresPort, "true") {
		authority = host
	}
	table := &MountTable{
		Name:   cmp.Or(authority, c.Get(mountTablePrefix+"default.name.key"), "default"),
		mounts: map[string]Mount{}, patterns: map[*regexp.Regexp]string{},
	}
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if entry, ok := strings.CutPrefix(key, mountTablePrefix+table.Name+"."); ok {
			table.add(c, key, entry)
		}
	}
	switch {
	case len(table.mounts)+len(table.patterns) > 0:
		return table, nil
	case scheme == "viewfs":
		return nil, fmt.Errorf("the mount table %q is not configured; "+
			"set HADOOP_CONF_DIR to a folder whose core-site.xml has %s%s.link.* keys",
			table.Name, mountTablePrefix, table.Name)
	}
	return nil, nil
}

func (t *MountTable) add(c Conf, key, entry string) {
	kind, point, _ := strings.Cut(entry, ".")
	mount := Mount{Refusal: unsupportedLink(key)}
	switch kind {
	case "link", "linkFallback", "linkMergeSlash":
		mount = c.mountOf(key)
	case "linkMerge":
	case "linkNfly":
		_, point, _ = strings.Cut(point, ".") // after its settings
	case "linkRegex":
		if _, expression, hasSettings := strings.Cut(point, "#."); hasSettings {
			point = expression
		}
		pattern, err := regexp.Compile(point)
		if err != nil { // Java's syntax is wider than Go's, so it may match anything
			pattern = regexp.MustCompile("")
		}
		t.patterns[pattern] = key
		return
	default: // the home folder, or a table whose name goes on after a dot
		return
	}
	mount.Point = path.Clean("/" + point)
	t.mounts[mount.Point] = mount
}

func (c Conf) mountOf(key string) Mount {
	target, err := url.Parse(c.Get(key))
	if err != nil || target.Opaque != "" {
		return Mount{Refusal: fmt.Errorf("%s is %q, which is not a URL; correct it", key, c.Get(key))}
	}
	mount := Mount{Scheme: target.Scheme, Authority: target.Host, Path: path.Clean("/" + target.Path)}
	scheme, authority := splitRoot(c.DefaultFS())
	if mount.Scheme == "" || mount.Scheme == scheme && mount.Authority == "" {
		mount.Scheme, mount.Authority = scheme, authority
	}
	if mount.Scheme == "viewfs" {
		return Mount{Refusal: unsupportedLink(key)}
	}
	return mount
}

func unsupportedLink(key string) error {
	return fmt.Errorf(
		"it is mounted by %s, a kind of link that Treadle does not follow; give the path that it leads to: %w",
		key, errors.ErrUnsupported)
}

func splitRoot(address string) (scheme, authority string) {
	scheme, rest, _ := strings.Cut(address, ":")
	if rest, hasAuthority := strings.CutPrefix(rest, "//"); hasAuthority {
		authority, _, _ = strings.Cut(rest, "/")
	}
	return strings.ToLower(scheme), authority
}

// Find returns the mount with the longest point that is at or above a clean, absolute path.
func (t *MountTable) Find(name string) (_ Mount, isMounted bool) {
	for pattern, key := range t.patterns {
		if name != "/" && pattern.MatchString(name) {
			return Mount{Point: name, Refusal: unsupportedLink(key)}, true
		}
	}
	for ; ; name = path.Dir(name) {
		if mount, ok := t.mounts[name]; ok || name == "/" {
			return mount, ok
		}
	}
}

// NamesIn returns the entries of a folder that are mount points or lead to some, in order.
func (t *MountTable) NamesIn(folder string) (names []string) {
	for point := range t.mounts {
		if below, ok := strings.CutPrefix(point, strings.TrimSuffix(folder, "/")+"/"); ok && below != "" {
			name, _, _ := strings.Cut(below, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HDFSBehind returns the authority of each HDFS that a URL may lead to: its own, or all those of its
// mount table. The default file system's is spelled out.
func (c Conf) HDFSBehind(address string) (authorities []string) {
	scheme, authority := splitRoot(address)
	table, _ := c.MountTable(scheme, authority) // whoever opens the path reports it
	if table == nil {
		defaultScheme, defaultAuthority := splitRoot(c.DefaultFS())
		if scheme == defaultScheme && (authority == "" || authority == "default") {
			authority = defaultAuthority
		}
		table = &MountTable{mounts: map[string]Mount{"/": {Scheme: scheme, Authority: authority}}}
	}
	for _, mount := range table.mounts {
		if mount.Scheme == "hdfs" && mount.Authority != "" {
			authorities = append(authorities, mount.Authority)
		}
	}
	slices.Sort(authorities)
	return slices.Compact(authorities)
}

// HomesFolder returns the path that holds the users' home folders on the default file system.
func (c Conf) HomesFolder() string {
	if table, _ := c.MountTable(splitRoot(c.DefaultFS())); table != nil {
		return cmp.Or(c.Get(mountTablePrefix+table.Name+".homedir"), "/user")
	}
	return cmp.Or(c.Get("dfs.user.home.dir.prefix"), "/user")
}
