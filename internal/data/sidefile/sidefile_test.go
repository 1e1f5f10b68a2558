package sidefile

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestFewFilesOfALargeListingArePicked(t *testing.T) {
	const files = 20_000
	for layout, nameOf := range map[string]func(int) string{
		"parts":  func(i int) string { return fmt.Sprintf("part-%05d.csv%s", i, []string{"", ".gz"}[i%2]) },
		"hive":   func(i int) string { return fmt.Sprintf("%06d_0", i) },
		"hashes": func(i int) string { return fmt.Sprintf("%x.tfrecord", sha256.Sum256(fmt.Append(nil, i))) },
	} {
		for _, odd := range []map[int]string{{}, {0: "README", 777: "vocabulary.txt", files - 1: "stats.pb"}} {
			typical, unusual := Pick(files, func(i int) (string, int64) {
				if odd[i] != "" {
					return "/data/" + odd[i], 1 << 30
				}
				return "/data/" + nameOf(i), 1 << 20
			})
			isOdd := func(i int) bool { return odd[i] != "" }
			if typical < 0 || isOdd(typical) || len(unusual) != len(odd) || len(slices.DeleteFunc(unusual, isOdd)) > 0 {
				t.Errorf("%s with %v: picked %d and %v", layout, odd, typical, unusual)
			}
		}
	}
}

func TestGlobs(t *testing.T) {
	for _, each := range []struct{ replaced, kept, leftOut, want string }{
		{"", "a.csv b.csv", "README", "*.csv"},
		{"", "part-0.csv part-1.csv.gz", "README", "part*"},
		{"", "k=1/a.tfr k=[2]/a.tfr", "k=1/a.tfr.idx", "**/*.tfr"},
		{"", "part-0 part-1", "part-0.idx", "part-*[0-9]"},
		{"", "k=1/part-0 k=2/part-0 k=2/part-1", "k=2/part-2", "{k=1*,k=2/part-0,k=2/part-1}"},
		{"", "a,b[1] é", "a,b[2] è", `{a\,b\[1*,é}`},
		{"train*", "train-0.csv train-1.csv", "train.md", "train*.csv"},
	} {
		folder := t.TempDir()
		create := func(names string) (paths []string) {
			for name := range strings.FieldsSeq(names) {
				file := filepath.Join(folder, name)
				if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(file, []byte("1"), 0o600); err != nil {
					t.Fatal(err)
				}
				paths = append(paths, file)
			}
			return paths
		}
		kept, leftOut := create(each.kept), create(each.leftOut)
		if each.replaced != "" {
			create("test-0.csv")
		}
		if got := Glob(t.Context(), list.NewScreen(local.NewStore(), nil), filepath.Join(folder, each.replaced), kept,
			leftOut); got != folder+"/"+each.want {
			t.Errorf("%s without %s: got %q, want %q",
				each.kept, each.leftOut, strings.TrimPrefix(got, folder+"/"), each.want)
		}
	}
}
