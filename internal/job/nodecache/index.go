package nodecache

import (
	"bytes"
	"encoding/gob"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const indexFile = "index"

// An index lists an original's members, each folder before what it holds.
type index []member

// A member is a file, a folder or a symbolic link. The index is saved with gob, which stores the names of these
// fields.
type member struct {
	// Name is relative to the entry.
	Name string
	Type fs.FileMode
	// Target is set for a link, and the other fields for a file.
	Target     string
	Attributes attributes
	Stamp      fileVersion
	Checksum   uint32
}

func indexOf(folder, name string) (index, error) {
	var members index
	var files statter
	defer files.close()
	buffer := make([]byte, bufferBytes)
	err := filepath.WalkDir(filepath.Join(folder, name), func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		each := member{Name: strings.TrimPrefix(path, folder+"/"), Type: found.Type()}
		if each.Type.IsRegular() {
			each.Attributes, each.Stamp, err = files.stat(path)
			if err == nil {
				each.Checksum, err = checksumOf(path, buffer)
			}
		} else if !found.IsDir() {
			each.Target, err = os.Readlink(path)
		}
		members = append(members, each)
		return err
	})
	return members, err
}

const bufferBytes = 256 << 10

func checksumOf(path string, buffer []byte) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	checksum := crc32.NewIEEE()
	// The wrapper hides the file's WriteTo, which would allocate a buffer of its own.
	_, err = io.CopyBuffer(checksum, struct{ io.Reader }{file}, buffer)
	return checksum.Sum32(), err
}

// verify says whether the file at path is as indexed. It reads the file only if its inode or ctime has changed, and
// then remembers the new ones.
func (m *member) verify(path string, files *statter) bool {
	found, version, err := files.stat(path)
	if err != nil || found != m.Attributes {
		return false
	}
	if version == m.Stamp {
		return true
	}
	checksum, err := checksumOf(path, make([]byte, min(found.Size+1, bufferBytes)))
	if err != nil || checksum != m.Checksum {
		return false
	}
	m.Stamp = version
	return true
}

func loadIndex(path string) (index, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var members index
	err = gob.NewDecoder(bytes.NewReader(content)).Decode(&members)
	return members, err
}

func (x index) save(path string) error {
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(x); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", content.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
