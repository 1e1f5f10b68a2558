package list_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func naiveSelects(steps, names []string) bool {
	switch {
	case len(steps) == 0:
		return !slices.ContainsFunc(names, func(name string) bool { return !list.IsData(name) })
	case len(names) == 0:
		return false
	case steps[0] == "**":
		return naiveSelects(steps[1:], names) || list.IsData(names[0]) && naiveSelects(steps, names[1:])
	}
	matched, _ := path.Match(steps[0], names[0])
	return (steps[0] == names[0] || matched && list.IsData(names[0])) && naiveSelects(steps[1:], names[1:])
}

func TestFindAgreesWithNaiveMatching(t *testing.T) {
	root := t.TempDir()
	var files []string
	for _, folder := range []string{"", "a", "a/a", "a/_t", "a/a/ab", "ab", "_t/a"} {
		storagetest.Must(t, os.MkdirAll(filepath.Join(root, folder), 0o700))
		for _, name := range []string{"a.x", "b", "_s"} {
			files = append(files, path.Join(folder, name))
			storagetest.Must(t, os.WriteFile(filepath.Join(root, folder, name), nil, 0o600))
		}
	}
	slices.SortFunc(files, func(a, b string) int {
		return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/"))
	})
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{"**", "*", "a*", "?", "*b", "a", "b", "_t", "_s", "_*"}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		first, second := steps.Draw(t, "first"), steps.Draw(t, "second")
		want := slices.DeleteFunc(slices.Clone(files), func(file string) bool {
			names := strings.Split(file, "/")
			return !naiveSelects(first, names) && !naiveSelects(second, names)
		})
		found, err := list.Find(t.Context(), local.NewStore(),
			[]string{fmt.Sprintf("%s/{%s,%s}", root, path.Join(first...), path.Join(second...))})
		if got := storagetest.RelativePaths(root, found, err); got != fmt.Sprint(want) &&
			(len(want) > 0 || !strings.Contains(got, "matches no data files")) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func TestALoopOfLinksIsAnError(t *testing.T) {
	folder := t.TempDir()
	storagetest.Must(t, os.Symlink(".", filepath.Join(folder, "again")))
	for _, name := range []string{folder, folder + "/**/x"} {
		_, err := list.Find(t.Context(), local.NewStore(), []string{name})
		storagetest.WantError(t, err, "does a link form a loop?")
	}
}

func TestCoversAndIsWithin(t *testing.T) {
	for _, each := range []struct {
		pattern, file  string
		covers, within bool
	}{
		{"/in", "/in/out/part", true, true},
		{"/in", "/in/_out/part", false, true},
		{"/in", "/inbox/part", false, false},
		{"/.a/i*/*.csv", "/.a/in/part.csv", true, false},
		{"/in/*.tsv", "/in/part.csv", false, false},
		{"/in[1]", "file:///in[1]/part", true, true},
		{"hdfs:///in", "hdfs://cluster/in/part", true, true},
		{"hdfs:///in", "/in/part", false, false},
		{"s3a://one/in", "s3://one/in/part", true, true},
		{"s3://one/in", "s3://two/in/part", false, false},
	} {
		covers := list.Covers(each.pattern, each.file)
		within := storage.IsWithin(each.file, each.pattern)
		if covers != each.covers || within != each.within {
			t.Errorf("%+v: got %v, %v", each, covers, within)
		}
	}
}
