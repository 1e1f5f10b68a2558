package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"
)

var (
	// ErrIsFolder is for a folder where a file is needed.
	ErrIsFolder = errors.New("it is a folder")
	// ErrNotFolder is for a file where a folder is needed.
	ErrNotFolder = errors.New("it is a file, not a folder")
	// ErrNoNameNode means that a store could not connect to an HDFS cluster.
	ErrNoNameNode = errors.New("cannot reach the NameNode")
)

// IsFull says whether an error is that of a full disk, or of a quota.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// IgnoreMissing returns nil for an error that says that a path, or a folder on the way to it, does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNotFolder) {
		return nil
	}
	return err
}

// SuggestLocal returns a hint to append to the message about a missing path, if a job's script may have meant a
// local path. Otherwise it returns "".
func (s *Store) SuggestLocal(name string) string {
	missing := Parse(name)
	if missing.IsLocal() {
		return ""
	}
	access, _ := s.access() // if it fails, there is no base
	base := Parse(access.Base)
	if base.Scheme != missing.Scheme || base.Authority != missing.Authority {
		return ""
	}
	const rule = "; in a job on YARN a path with no scheme is on the default file system"
	if relative, isInBase := strings.CutPrefix(missing.Path, base.Path+"/"); isInBase {
		// Each container has its own copy, under its own path, so the master cannot share it out.
		return fmt.Sprintf(`%s, so upload it there, or for a file that came with the job `+
			`give "file://" + os.path.abspath(%q) and shard=False, with which each task reads all of it`, rule,
			relative)
	}
	return fmt.Sprintf("%s, so upload it there, or if every node has it locally, give file://%s", rule, missing.Path)
}

// explain adds the operation and the whole path to a back end's error.
func (s *Store) explain(verb, name string, err error) error {
	at := Parse(s.Target(name))
	if at.IsLocal() {
		err = WithoutPath(err, at.Path)
	} else if driver := s.driverOf(at); driver != nil && driver.Explain != nil {
		access, _ := s.access() // it has already served to connect
		err = driver.Explain(access, at.Path, err)
	}
	return &fs.PathError{Op: "cannot " + verb, Path: name, Err: err}
}

// WithoutPath strips an [fs.PathError] about a file or its draft, since the store adds the whole path. An error about
// another file, such as the source of a copy, keeps that file's name.
func WithoutPath(err error, name string) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(pathError.Path, path.Dir(name)) {
		return pathError.Err
	}
	return err
}
