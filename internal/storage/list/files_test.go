package list

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/storage"
)

func TestPackedFilesComeBackAsTheyWereInNameOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var files Files
		var want []storage.Info
		for _, name := range rapid.SliceOf(rapid.StringMatching(`[ab/.é]{0,6}`)).Draw(t, "names") {
			// Long names fill pages, and the longest outgrow one.
			name = strings.Repeat(name, rapid.SampledFrom([]int{1, 9, pageBytes / 8, pageBytes}).Draw(t, "repeats"))
			file := storage.Info{
				Path: name, Size: int64(len(name)) << 30, ModTime: time.Unix(int64(len(name))-9, int64(len(name))),
			}
			file.Fingerprint = storage.Fingerprint{
				ID: uint64(len(name)) << 40, StatusTime: uint32(len(name)) << 9, Host: uint32(len(name) % 3),
			}
			files.Add(file)
			want = append(want, file)
		}
		files.sortFrom(0)
		slices.SortFunc(want, func(a, b storage.Info) int {
			return slices.Compare(strings.Split(a.Path, "/"), strings.Split(b.Path, "/"))
		})
		want = slices.Compact(want)
		if files.Len() != len(want) {
			t.Fatalf("there are %d files, not %d", files.Len(), len(want))
		}
		for i, file := range want {
			if files.At(i) != file || files.Size(i) != file.Size {
				t.Fatalf("file %d is %v, not %v", i, files.At(i), file)
			}
		}
	})
}
