package staging

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

func TestWhatAnotherUserHasLeftIsNotUsed(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const stranger = 54321
	inBothModes(t, func(u *user) {
		manifest := u.stage(running("true"))
		entry := filepath.Dir(fileNamed(manifest, jobmanifest.BundleName).Path)
		check(u.T, os.Chown(entry, stranger, -1))
		err := u.plan(running("true")).Stage(u.Context(), io.Discard)
		if !strings.Contains(fmt.Sprint(err), entry+" belongs to another user") ||
			!strings.Contains(fmt.Sprint(err), "remove "+entry+",") {
			u.Errorf("got %v", err)
		}
		check(u.T, os.RemoveAll(entry))
		u.stage(running("true"))

		check(u.T, os.Chown(manifest.Folder, stranger, -1))
		if _, err := jobmanifest.Fetch(u.Context(), u.store, manifest.Folder); !errors.Is(err, fs.ErrPermission) {
			u.Errorf("another user's manifest gave %v", err)
		}
	})
}

func TestADryRunRefusesTheFoldersThatStagingDoes(t *testing.T) {
	for folder, isRefused := range map[string]bool{
		".treadle": true, ".treadle/jobs": true, ".treadle/history": true, ".treadle/cache": false,
	} {
		u := newUser(t)
		check(t, errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o777)))
		plan := u.plan(running("true"))
		for _, err := range []error{plan.CheckFolders(t.Context()), plan.Stage(t.Context(), io.Discard)} {
			if (err != nil) != isRefused ||
				isRefused && !strings.Contains(err.Error(), "chmod +t "+filepath.Join(u.home, folder)+"`") {
				t.Errorf("%s: got %v", folder, err)
			}
		}
	}
}
