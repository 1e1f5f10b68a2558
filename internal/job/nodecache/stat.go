package nodecache

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// attributes are what a task can see of a file without reading it.
type attributes struct {
	Permissions    fs.FileMode
	Size, Modified int64
}

// A fileVersion changes whenever its file does. It also changes when a hard link to the file is made or removed.
type fileVersion struct {
	Inode uint64
	// Changed is the ctime, which nobody can set.
	Changed int64
}

// A statter keeps the last file's folder open. An environment has tens of thousands of files, and
// resolving the whole path of each would take most of a task's start.
type statter struct {
	folder     string
	descriptor int
}

// stat takes an absolute path, and does not follow a link.
func (s *statter) stat(path string) (attributes, fileVersion, error) {
	folder, name := filepath.Split(path)
	if folder != s.folder {
		s.close()
		descriptor, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return attributes{}, fileVersion{}, &fs.PathError{Op: "open", Path: folder, Err: err}
		}
		s.folder, s.descriptor = folder, descriptor
	}
	var status unix.Stat_t
	if err := unix.Fstatat(s.descriptor, name, &status, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return attributes{}, fileVersion{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	found := attributes{Permissions: fs.FileMode(status.Mode).Perm(), Size: status.Size, Modified: status.Mtim.Nano()}
	return found, fileVersion{Inode: status.Ino, Changed: status.Ctim.Nano()}, nil
}

func (s *statter) close() {
	if s.folder != "" {
		_ = unix.Close(s.descriptor) // it holds no data
		s.folder = ""
	}
}
