package results

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestOfTwoTasksThatFindAFolderEmptyOnlyOneCompletesIt(t *testing.T) {
	store, output := local.NewStore(), Output{Path: t.TempDir(), Format: "csv", Mode: Refuse}
	first, err := Open(t.Context(), store, output, Manifest{Job: "job/worker:0/0"})
	if err != nil {
		t.Fatal(err)
	}
	// The second task lists the folder as it was before the first one's manifest.
	if err := os.Remove(filepath.Join(output.Path, manifestName)); err != nil {
		t.Fatal(err)
	}
	second, err := Open(t.Context(), store, output, Manifest{Job: "job/worker:1/0"})
	if err != nil {
		t.Fatal(err)
	}
	if err := first.MarkComplete(t.Context()); err == nil || !strings.Contains(err.Error(), ownFolderAdvice) {
		t.Errorf("the first task got %v", err)
	}
	if err := second.MarkComplete(t.Context()); err != nil {
		t.Fatal(err)
	}
	for folder, want := range map[*Folder]int{first: 1, second: 0} {
		count := partcount.Count{Shortfall: partcount.Shortfall{Folder: output.Path}, Origin: folder.Origin}
		if got := Shortfalls(t.Context(), store, []partcount.Count{count}); len(got) != want {
			t.Errorf("%s has the shortfalls %v", folder.Origin, got)
		}
	}
	if err := second.Retract(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(output.Path, successName)); err == nil {
		t.Errorf("%s has outlasted a part", successName)
	}
}
