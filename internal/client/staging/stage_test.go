package staging

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFoldersThatWereThereAlreadyAreMadePrivate(t *testing.T) {
	u := newUser(t)
	folders := []string{"cache", "jobs/local_1_1", "history/local_1_1"}
	for _, folder := range folders {
		check(t, os.MkdirAll(filepath.Join(".treadle", folder), 0o755))
	}
	u.stage(running("true"))
	for _, folder := range folders {
		info, err := os.Stat(filepath.Join(".treadle", folder))
		check(t, err)
		if info.Mode().Perm() != 0o700 {
			t.Errorf("%s has the mode %v", folder, info.Mode())
		}
	}
}
