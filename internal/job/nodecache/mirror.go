package nodecache

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const bytecodeFolder = "__pycache__"

// bytecodeName captures the folder and the module of a file that Python has compiled.
var bytecodeName = regexp.MustCompile(`^(.*/)` + bytecodeFolder + `/([^/.]+)\.[^/]+\.pyc$`)

// lockMirror returns the first mirror that no task has. It is the caller's until lock is closed.
func (e *entry) lockMirror() (mirror string, lock int, err error) {
	for number := 0; ; number++ {
		mirror = e.state(strconv.Itoa(number))
		// An os.File would give the lock up when it is garbage collected.
		lock, err = unix.Open(mirror+".lock", unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return "", 0, &fs.PathError{Op: "open", Path: mirror + ".lock", Err: err}
		}
		err = unix.Flock(lock, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return mirror, lock, nil
		}
		_ = unix.Close(lock) // it holds no data
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return "", 0, os.NewSyscallError("flock", err)
		}
	}
}

// resetMirror undoes whatever earlier tasks did in a mirror, which need not exist yet.
func (e *entry) resetMirror(mirror string) error {
	if err := os.MkdirAll(mirror, folderMode); err != nil {
		return err
	}
	kept, err := e.index.prune(mirror)
	if err != nil {
		return err
	}
	var files statter
	defer files.close()
	link := func(file *member, from, to string) (err error) {
		if err := os.Link(from, to); err != nil {
			return copyFile(file, from, to) // not every file system has hard links
		}
		// The link has changed the file's ctime. Unless the index records that, the next runner must read the file.
		e.isSaved = false
		_, file.Stamp, err = files.stat(to)
		return err
	}
	for i := range e.index {
		if each := &e.index[i]; !kept[each.Name] {
			if err := each.create(e.folder, mirror, link); err != nil {
				return err
			}
		}
	}
	return nil
}

// prune removes from a mirror what the index lacks, and returns the names that are left. Those
// include the bytecode of unchanged modules, which would take each task seconds to compile again.
func (x index) prune(mirror string) (kept map[string]bool, err error) {
	wanted := make(map[string]*member, len(x)+1)
	wanted[mirror] = &member{Type: fs.ModeDir}
	for i := range x {
		wanted[x[i].Name] = &x[i]
	}
	kept = make(map[string]bool, len(x))
	var bytecode, bytecodeFolders []string
	var files statter
	defer files.close()
	err = filepath.WalkDir(mirror, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		attributes, version, err := files.stat(path)
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(path, mirror+"/")
		switch each := wanted[name]; {
		case each != nil && each.Type == found.Type() && each.isAt(path, version):
			kept[name] = true
		case each == nil && found.IsDir() && found.Name() == bytecodeFolder:
			bytecodeFolders = append(bytecodeFolders, path)
		case found.Type().IsRegular() && bytecodeName.MatchString(name):
			bytecode = append(bytecode, name)
		case found.IsDir():
			if err := removeAll(path); err != nil {
				return err
			}
			return fs.SkipDir
		default:
			return os.Remove(path)
		}
		if found.IsDir() && attributes.Permissions != folderMode {
			return os.Chmod(path, folderMode)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, name := range bytecode {
		path := filepath.Join(mirror, name)
		if kept[bytecodeName.ReplaceAllString(name, "${1}${2}.py")] && isCheckedOnImport(path) {
			kept[name] = true
		} else if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	for _, folder := range bytecodeFolders {
		_ = os.Remove(folder) // it stays if it has bytecode left
	}
	return kept, nil
}

// isCheckedOnImport is false of bytecode that Python would run whatever its source holds (PEP 552).
func isCheckedOnImport(path string) bool {
	const uncheckedHash = 1
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it was only read
	var header struct{ Magic, Flags uint32 }
	return binary.Read(file, binary.LittleEndian, &header) == nil && header.Flags != uncheckedHash
}

// isAt says whether the thing at a mirror's path, which is known to have the member's type, is that member.
func (m *member) isAt(path string, found fileVersion) bool {
	switch m.Type {
	case fs.ModeDir:
		return true
	case fs.ModeSymlink:
		target, err := os.Readlink(path)
		return err == nil && target == m.Target
	}
	return found.Inode == m.Stamp.Inode
}
