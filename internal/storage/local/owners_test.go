package local_test

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

const otherUser = 54321

// grant gives a folder an ACL with one named user.
func grant(t *testing.T, folder string, user uint32, bits uint16) {
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][2]uint16{{0x01, 7}, {0x02, bits}, {0x04, 0}, {0x10, 7}, {0x20, 0}} {
		acl = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(acl, entry[0]), entry[1])
		acl = binary.LittleEndian.AppendUint32(acl, user)
	}
	err := unix.Setxattr(folder, "system.posix_acl_access", acl, 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("this file system has no ACLs")
	}
	storagetest.Must(t, err)
}

func giveAway(t *testing.T, name string, owner, group int) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	storagetest.Must(t, os.Lchown(name, owner, group))
}

func TestALocalFolderIsSecuredOnlyIfNobodyElseCouldReplaceIt(t *testing.T) {
	// Each prepares the folder that lies above the one that is secured.
	for name, test := range map[string]struct {
		prepare func(t *testing.T, above string)
		cause   string
	}{
		"private": {func(*testing.T, string) {}, ""},
		"sticky": {func(t *testing.T, above string) {
			storagetest.Must(t, os.Chmod(above, 0o777|fs.ModeSticky))
		}, ""},
		"a reader in its ACL": {func(t *testing.T, above string) { grant(t, above, otherUser, 5) }, ""},
		"the user in its ACL": {func(t *testing.T, above string) { grant(t, above, uint32(os.Geteuid()), 7) }, ""},
		"a writer in its ACL": {func(t *testing.T, above string) {
			grant(t, above, otherUser, 7)
		}, "the user 54321 can write to ABOVE,"},
		"open": {func(t *testing.T, above string) {
			storagetest.Must(t, os.Chmod(above, 0o777))
		}, "every user can write to ABOVE,"},
		"another's": {func(t *testing.T, above string) {
			giveAway(t, above, otherUser, -1)
		}, "ABOVE belongs to another user, 54321,"},
		"a team's": {func(t *testing.T, above string) {
			giveAway(t, above, -1, otherUser)
			storagetest.Must(t, os.Chmod(above, 0o770))
		}, "the group 54321 can write to ABOVE,"},
		"taken first": {func(t *testing.T, above string) {
			storagetest.Must(t, os.MkdirAll(above+"/new/folder", 0o700))
			giveAway(t, above+"/new/folder", otherUser, -1)
		}, "ABOVE/new/folder belongs to another user"},
		"a link": {func(t *testing.T, above string) { storagetest.Must(t, os.Symlink(t.TempDir(), above+"/new")) }, ""},
		"another's link": {func(t *testing.T, above string) {
			storagetest.Must(t, os.Symlink(t.TempDir(), above+"/new"))
			giveAway(t, above+"/new", otherUser, -1)
		}, "ABOVE/new belongs to another user"},
		"a link through an open folder": {func(t *testing.T, above string) {
			storagetest.Must(t, errors.Join(os.MkdirAll(above+"/open/inner", 0o700), os.Chmod(above+"/open", 0o777),
				os.Symlink("../it's/open/inner", above+"/new")))
		}, "every user can write to ABOVE/open,"},
	} {
		t.Run(name, func(t *testing.T) {
			store, above := local.NewStore(), filepath.Join(t.TempDir(), "it's")
			storagetest.Must(t, os.Mkdir(above, 0o700))
			test.prepare(t, above)
			folder := above + "/new/folder"
			if test.cause != "" {
				cause := strings.ReplaceAll(test.cause, "ABOVE", above)
				storagetest.WantError(t, store.CheckOwners(t.Context(), folder), cause)
				err := store.SecureFolder(t.Context(), folder)
				storagetest.WantError(t, err, cause)
				fix := regexp.MustCompile("`(.*)`").FindStringSubmatch(err.Error())[1]
				storagetest.Must(t, exec.CommandContext(t.Context(), "sh", "-c", fix).Run())
			}
			storagetest.Must(t, store.CheckOwners(t.Context(), folder))
			storagetest.Must(t, store.SecureFolder(t.Context(), folder))
			if info, err := os.Stat(folder); err != nil || info.Mode() != fs.ModeDir|0o700 {
				t.Errorf("got %v, %v", info, err)
			}
		})
	}
}

func TestAPathThatIsNotAbsoluteIsNotTakenFromTheRoot(t *testing.T) {
	for _, name := range []string{"", "tmp"} {
		if err := local.NewStore().CheckOwners(t.Context(), name); err == nil {
			t.Errorf("%q has passed", name)
		}
	}
}

func TestALoopOfLinksIsNotSecured(t *testing.T) {
	loop := filepath.Join(t.TempDir(), "loop")
	storagetest.Must(t, os.Symlink("loop", loop))
	if err := local.NewStore().SecureFolder(t.Context(), loop); !errors.Is(err, unix.ELOOP) {
		t.Errorf("got %v", err)
	}
}
