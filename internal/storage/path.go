package storage

import (
	"path"
	"regexp"
	"strings"
)

// A Location is a path taken apart. Paths are not URL-encoded: every character stands for itself.
type Location struct{ Scheme, Authority, Path string }

var schemePattern = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]*):(?://([^/]*))?(/.*)?$`)

// Parse takes a path apart. It cleans the path only if there is a scheme.
func Parse(name string) Location {
	match := schemePattern.FindStringSubmatch(name)
	if match == nil {
		return Location{Path: name}
	}
	parsed := Location{strings.ToLower(match[1]), match[2], path.Clean("/" + match[3])}
	if parsed.Scheme == "file" && parsed.Authority == "localhost" {
		parsed.Authority = ""
	}
	if parsed.Scheme == "hdfs" && parsed.Authority == "default" { // libhdfs's name for fs.defaultFS
		parsed.Authority = ""
	}
	return parsed
}

// IsLocal says whether the location is on this machine's file system.
func (l Location) IsLocal() bool { return l.Scheme == "" || l.Scheme == "file" && l.Authority == "" }

func (l Location) String() string {
	if l.IsLocal() {
		return l.Path
	}
	return l.Scheme + "://" + l.Authority + l.Path
}

// Resolve makes name absolute. Without a scheme it is on the file system of the folder base, and
// if it is relative, below base. A local result has no scheme.
func Resolve(base, name string) string {
	from, to := Parse(base), Parse(name)
	if to.Scheme == "" {
		if !path.IsAbs(to.Path) {
			to.Path = from.Path + "/" + to.Path
		}
		to.Scheme, to.Path = from.Scheme, path.Clean(to.Path)
	}
	if to.Scheme == from.Scheme && to.Authority == "" {
		to.Authority = from.Authority
	}
	return to.String()
}

// Join appends names to a folder's path.
func Join(folder string, names ...string) string {
	joined := Parse(folder)
	joined.Path = path.Join(joined.Path, path.Join(names...))
	return joined.String()
}

// Child appends a name from a listing to its folder. Unlike Join, it keeps the folder as the user wrote it.
func Child(folder, name string) string { return strings.TrimSuffix(folder, "/") + "/" + name }

// IsLocal says whether name is on this machine's file system.
func IsLocal(name string) bool { return Parse(name).IsLocal() }

// URL gives an absolute path its scheme, if it has none.
func URL(name string) string {
	if parsed := Parse(name); parsed.IsLocal() {
		return "file://" + parsed.Path
	}
	return name
}

// SameSystem says whether two locations may be on one file system. One without an authority matches any authority.
func SameSystem(a, b Location) bool {
	kind := func(of Location) string { return strings.TrimRight(of.Scheme, "an") } // s3a and s3n are s3
	return a.IsLocal() && b.IsLocal() ||
		kind(a) == kind(b) && (a.Authority == b.Authority || a.Authority == "" || b.Authority == "")
}

// IsWithin says whether a path is a folder's own, or lies below it. It does not follow links.
func IsWithin(name, folder string) bool {
	inner, outer := Parse(name), Parse(folder)
	return SameSystem(inner, outer) && strings.HasPrefix(inner.Path+"/", strings.TrimSuffix(outer.Path, "/")+"/")
}
