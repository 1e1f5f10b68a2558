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
)

func (localDisk) control(_ context.Context, name string) (control, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return control{}, err
	}
	status := info.Sys().(*syscall.Stat_t)
	found := control{mode: info.Mode(), owner: userName(status.Uid)}
	switch {
	case found.mode&fs.ModeSymlink != 0:
		found.target, err = os.Readlink(name)
	case found.mode.IsDir() && found.mode&0o020 != 0: // with an ACL, the group's bits are its mask
		found.writers, err = localWritersOf(name, status.Gid)
	}
	return found, err
}

// localWritersOf reads a POSIX ACL as Linux stores it: a version, and for each entry a tag, permissions and an id.
func localWritersOf(folder string, ownGroup uint32) (writers []principal, _ error) {
	const versionBytes, entryBytes, mostBytes = 4, 8, 64 << 10
	const userTag, ownGroupTag, groupTag = 0x02, 0x04, 0x08
	acl := make([]byte, mostBytes)
	size, err := unix.Getxattr(folder, "system.posix_acl_access", acl)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) || err == nil && size < versionBytes {
		return []principal{{groupName(ownGroup), true}}, nil
	} else if err != nil {
		return nil, err
	}
	for entry := range slices.Chunk(acl[versionBytes:size], entryBytes) {
		tag, bits, id := binary.LittleEndian.Uint16(entry), binary.LittleEndian.Uint16(entry[2:]),
			binary.LittleEndian.Uint32(entry[4:])
		switch {
		case bits&0o2 == 0:
		case tag == userTag:
			writers = append(writers, principal{userName(id), false})
		case tag == ownGroupTag:
			writers = append(writers, principal{groupName(ownGroup), true})
		case tag == groupTag:
			writers = append(writers, principal{groupName(id), true})
		}
	}
	return writers, nil
}

// trust includes the root folder's owner, who is the superuser under another id in a user namespace.
func (d localDisk) trust(ctx context.Context) (trust, error) {
	root, err := d.control(ctx, "/")
	own := userName(uint32(os.Geteuid()))
	// Many systems give each user a group of the same name and id, and then a umask of 002.
	groups := []string{groupName(0), own}
	return trust{user: own, superusers: []string{userName(0), root.owner}, groups: groups}, err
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
