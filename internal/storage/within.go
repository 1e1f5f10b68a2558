package storage

import (
	"slices"
	"strings"
)

// sameSystem takes a path without a host to be on any.
func sameSystem(a, b location) bool {
	kind := func(of location) string { return strings.TrimRight(of.scheme, "an") } // s3a and s3n are s3
	return a.isLocal() && b.isLocal() ||
		kind(a) == kind(b) && (a.authority == b.authority || a.authority == "" || b.authority == "")
}

// IsWithin says whether a path is a folder's own, or lies below it. It does not follow links.
func IsWithin(name, folder string) bool {
	inner, outer := parse(name), parse(folder)
	return sameSystem(inner, outer) && strings.HasPrefix(inner.path+"/", strings.TrimSuffix(outer.path, "/")+"/")
}

// Covers says whether Find would take a file for a path or pattern, if that file existed.
func Covers(pattern, file string) bool {
	wanted, at := parse(pattern), parse(file)
	if !sameSystem(wanted, at) {
		return false
	}
	if below, isBelow := strings.CutPrefix(at.path, strings.TrimSuffix(wanted.path, "/")+"/"); isBelow {
		return glob(nil).selects(below)
	}
	globs, _ := parseGlobs(wanted.path) // one that is not valid covers nothing
	return slices.ContainsFunc(globs, func(g glob) bool { return g.selects(strings.TrimPrefix(at.path, "/")) })
}
