package list_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

func TestTablesAreRefusedWhereverThePathPoints(t *testing.T) {
	for _, table := range []struct{ title, sign, file string }{
		{"a Delta table", "_delta_log/0.json", "dt=1/shop=2/part"},
		{"a Delta table", "_delta_log/0.json", "Xq/part"},
		{"a Hudi table", ".hoodie/hoodie.properties", "2026/12/01/part"},
		{"the output of Spark structured streaming", "_spark_metadata/0", "dt=1/part"},
		{"an Iceberg table", "metadata/v1.metadata.json", "data/dt=1/part"},
		{
			"an Iceberg table", "metadata/00001-9c12d441-03fe-4693-9a96-a0705ddf69c1.gz.metadata.json",
			"data/0101/0110/1001/10110010/dt=1/part",
		},
		{"part of a Hive ACID table", "_tmp", "base_0000005_v0000123/bucket_00000"},
		{"part of a Hive ACID table", "_tmp", "base_-9223372036854775808/bucket_00000"},
		{"part of a Hive ACID table", "_tmp", "delta_0000001_0000001_0000/part"},
		{"part of a Hive ACID table", "_tmp", "delete_delta_12345678_12345679/bucket_00001_0"},
	} {
		storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
			store.Add("lake/t/"+table.sign, "lake/t/"+table.file, "lake/plain/part")
			file := storage.Join(store.Root, "lake/t", table.file)
			paths := []string{store.Root + "/lake/*/**/[pb]*", store.Root + "/lake/t/", file[:len(file)-1] + "*"}
			for above := file; above != store.Root; above = storage.Join(above, "..") {
				paths = append(paths, above)
			}
			for _, path := range paths {
				_, listed := list.NewScreen(store.Store, nil).Find(t.Context(), []string{path})
				_, watched := watch.New(store.Store, []string{path}, nil, isNeverOld).Poll(t.Context())
				for _, err := range []error{listed, watched} {
					if !list.IsRefusal(err) || !strings.HasPrefix(err.Error(), store.Root+"/lake/t is "+table.title) {
						t.Errorf("%s: got %v", path, err)
					}
				}
			}
			_, err := list.NewScreen(store.Store, nil).Find(t.Context(), []string{store.Root + "/lake/*/part"})
			storagetest.Must(t, err)
			_, err = list.Find(t.Context(), store.Store, []string{file})
			storagetest.Must(t, err)
		})
	}
}

func isNeverOld(storage.Info) bool { return false }

func TestPlainFoldersWithSuchNamesAreRead(t *testing.T) {
	storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
		plain := []string{
			"a/data/part", "a/metadata/part", "a/metadata/columns.metadata.json", "b/base_1/000000_0",
			"b/base_20260101/part", "b/delta_20260101_20260102/part", "c/part", "d/_export/part",
		}
		store.Add(plain...)
		store.Add("c/_delta_log", "c/_delta_log_old/0.json", "d/_delta_log/0.json")
		for _, name := range append(plain, ".") {
			_, err := list.NewScreen(store.Store, nil).Find(t.Context(), []string{storage.Join(store.Root, name)})
			storagetest.Must(t, err)
		}
	})
}

func TestAWatchedFolderThatBecomesATableIsRefused(t *testing.T) {
	storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
		store.Add("part-0")
		watcher, now := watch.New(store.Store, []string{store.Root}, nil, isNeverOld), time.Now()
		watcher.Now = func() time.Time { return now }
		_, err := watcher.Poll(t.Context())
		storagetest.Must(t, err)
		store.Add("_delta_log/0.json", "part-1")
		now = now.Add(time.Minute)
		if files, err := watcher.Poll(t.Context()); len(files) > 0 || !list.IsRefusal(err) {
			t.Errorf("got %v, %v", files, err)
		}
	})
}

func TestLookingForTablesCostsLittle(t *testing.T) {
	storagetest.WithRecorders(t, local.Backend(), func(t *testing.T, store *storagetest.Recorder) {
		table := store.Root + "/t"
		var partitions, files, neighbours []string
		for i := range 300 {
			store.Add(fmt.Sprintf("t/dt=%d/part", i), fmt.Sprintf("t/dt=0/part-%d", i))
			partitions = append(partitions, fmt.Sprintf("%s/dt=%d", table, i))
			files = append(files, partitions[i]+"/part")
			neighbours = append(neighbours, fmt.Sprintf("%s/dt=0/part-%d", table, i))
		}
		for _, each := range []struct {
			paths []string
			most  int
		}{{[]string{table}, 5}, {partitions, 8}, {neighbours, 11}, {files, 104}} {
			_, err := list.FindFiles(t.Context(), store.Store, each.paths)
			storagetest.Must(t, err)
			plain, _ := store.Take()
			_, err = list.NewScreen(store.Store, nil).Find(t.Context(), each.paths)
			storagetest.Must(t, err)
			if screened, _ := store.Take(); screened-plain > each.most {
				t.Errorf("%s and on took %d more requests", each.paths[0], screened-plain)
			}
		}
	})
}

var errBusy = errors.New("the server is busy")

// failingAbove gives an error for all that is outside a folder.
type failingAbove struct {
	storage.Backend
	folder  string
	failure error
}

func (b failingAbove) Stat(ctx context.Context, name string) (storage.Info, error) {
	if !storage.IsWithin(name, b.folder) {
		return storage.Info{}, b.failure
	}
	return b.Backend.Stat(ctx, name)
}

func (failingAbove) IsTransient(err error) bool { return errors.Is(err, errBusy) }

func TestAParentThatMayNotBeReadIsNoErrorButOneThatDoesNotAnswerIs(t *testing.T) {
	root := t.TempDir()
	storagetest.Populate(t, local.NewStore(), root, "part")
	for failure, want := range map[error]error{fs.ErrPermission: nil, errBusy: errBusy} {
		store := storage.New(failingAbove{local.Backend(), root, failure}, nil, nil)
		if _, err := list.NewScreen(store, nil).Find(t.Context(), []string{root}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
