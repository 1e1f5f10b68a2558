package taskenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyWhatARunHasSavedIsLeftOver(t *testing.T) {
	root, localised, started := t.TempDir(), t.TempDir(), time.Now().Add(-time.Minute)
	createFiles(t, localised, "shipped.keras")
	createFiles(t, root, "copied.h5", "notes.txt", ".keras/models/cached.h5", "s3:/bucket/model.h5",
		"best.keras", "run/ckpt-1.index", "run/ckpt-1.data-00000-of-00002", "run/export/1/saved_model.pb")
	if err := errors.Join(
		os.Chtimes(filepath.Join(root, "copied.h5"), started, started),
		os.Symlink(localised, filepath.Join(root, "archive")),
		os.Symlink(filepath.Join(localised, "shipped.keras"), filepath.Join(root, "file.keras")),
	); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(findLeftovers(root, started))
	if got != "[best.keras run/ckpt-1.data-00000-of-00002 run/export/1/saved_model.pb] [s3:]" {
		t.Errorf("got %s", got)
	}
}
