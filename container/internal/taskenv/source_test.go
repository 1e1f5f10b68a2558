package taskenv

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSourceIsCopiedWritableAndNeverThroughALink(t *testing.T) {
	source, work, cache := t.TempDir(), t.TempDir(), t.TempDir()
	for _, name := range []string{"pkg/a.py", "venv/b.py"} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o700)
		_ = os.WriteFile(filepath.Join(source, name), []byte(name), 0o500)
	}
	_ = os.Symlink(cache, filepath.Join(work, "venv"))
	var warnings []string
	if err := copySource(source, work, func(message string) { warnings = append(warnings, message) }); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Lstat(filepath.Join(work, "pkg/a.py"))).Mode(); !mode.IsRegular() || mode&0o700 != 0o700 {
		t.Errorf("the copy is %s", mode)
	}
	if len(must(os.ReadDir(cache))) != 0 || len(warnings) != 1 {
		t.Errorf("the shared environment was written to, or nobody was told: %q", warnings)
	}
}
