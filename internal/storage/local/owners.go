package local

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/storage"
)

func (disk) Ownership(_ context.Context, name string) (storage.Ownership, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return storage.Ownership{}, err
	}
	status := info.Sys().(*syscall.Stat_t)
	found := storage.Ownership{Mode: info.Mode(), Owner: userName(status.Uid)}
	switch {
	case found.Mode&fs.ModeSymlink != 0:
		found.Target, err = os.Readlink(name)
	case found.Mode.IsDir() && found.Mode&0o020 != 0: // with an ACL, the group's bits are its mask
		found.Writers, err = writersOf(name, status.Gid)
	}
	return found, err
}

// writersOf reads a POSIX ACL as Linux stores it: a version, and for each entry a tag, permissions and an id.
func writersOf(folder string, ownGroup uint32) (writers []storage.Principal, _ error) {
	const versionBytes, entryBytes, mostBytes = 4, 8, 64 << 10
	const userTag, ownGroupTag, groupTag = 0x02, 0x04, 0x08
	acl := make([]byte, mostBytes)
	size, err := unix.Getxattr(folder, "system.posix_acl_access", acl)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) || err == nil && size < versionBytes {
		return []storage.Principal{{Name: groupName(ownGroup), IsGroup: true}}, nil
	} else if err != nil {
		return nil, err
	}
	for entry := range slices.Chunk(acl[versionBytes:size], entryBytes) {
		tag := binary.LittleEndian.Uint16(entry)
		bits := binary.LittleEndian.Uint16(entry[2:])
		id := binary.LittleEndian.Uint32(entry[4:])
		switch {
		case bits&0o2 == 0:
		case tag == userTag:
			writers = append(writers, storage.Principal{Name: userName(id), IsGroup: false})
		case tag == ownGroupTag:
			writers = append(writers, storage.Principal{Name: groupName(ownGroup), IsGroup: true})
		case tag == groupTag:
			writers = append(writers, storage.Principal{Name: groupName(id), IsGroup: true})
		}
	}
	return writers, nil
}

// Trust includes the root folder's owner, who is the superuser under another id in a user namespace.
func (d disk) Trust(ctx context.Context) (storage.Trust, error) {
	root, err := d.Ownership(ctx, "/")
	own := userName(uint32(os.Geteuid()))
	// Many systems give each user a group of the same name and id, and then a umask of 002.
	groups := []string{groupName(0), own}
	return storage.Trust{User: own, Superusers: []string{userName(0), root.Owner}, Groups: groups}, err
}

// userName is the number for a user whom /etc/passwd does not list.
func userName(id uint32) string {
	number := strconv.FormatUint(uint64(id), 10)
	if found, err := user.LookupId(number); err == nil {
		return found.Username
	}
	return number
}

func groupName(id uint32) string {
	number := strconv.FormatUint(uint64(id), 10)
	if found, err := user.LookupGroupId(number); err == nil {
		return found.Name
	}
	return number
}
