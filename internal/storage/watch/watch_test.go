package watch_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
	"github.com/treadle-ml/treadle/internal/storage/watch"
)

func TestALocalFileMustRest(t *testing.T) {
	root := t.TempDir()
	growing := filepath.Join(root, "growing")
	v := storagetest.NewWatcher(t, local.NewStore(), root, ".")
	moment := time.Now().Add(time.Hour)
	v.Now = func() time.Time { return moment }
	for size := 1; size < 4; size++ {
		storagetest.Must(t, os.WriteFile(growing, make([]byte, size), 0o644))
		storagetest.Must(t, os.Chtimes(growing, moment, moment))
		if files, err := v.Poll(t.Context()); len(files) > 0 || err != nil {
			t.Fatalf("took a file that was just written: %v, %v", files, err)
		}
		moment = moment.Add(150 * time.Millisecond) // half of the time for which a closed file must rest
	}
	moment = moment.Add(storage.RestTime)
	if files, err := v.Poll(t.Context()); len(files) != 1 || files[0].Size != 3 || err != nil {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestAFileThatIsWrittenInPlaceIsFoundAgain(t *testing.T) {
	root, store := t.TempDir(), local.NewStore()
	storagetest.Populate(t, store, root, "a")
	v := storagetest.NewWatcher(t, store, root, ".")
	v.Expect("[a]")
	storagetest.Must(t, os.WriteFile(filepath.Join(root, "a"), []byte("more"), 0o644))
	v.Expect("[a]")
}

func TestQuietFoldersAmongManyArePolledLessOften(t *testing.T) {
	root, store := t.TempDir(), local.NewStore()
	for i := range 10 * watch.FewFolders {
		folder := filepath.Join(root, strconv.Itoa(i))
		storagetest.Must(t, os.Mkdir(folder, 0o755))
		storagetest.Must(t, os.Chtimes(folder, time.Time{}, time.Now().Add(-24*time.Hour)))
	}
	storagetest.Populate(t, store, root, "1/a")
	v := storagetest.NewWatcher(t, store, root, ".")
	moment := time.Now().Add(time.Minute)
	v.Now = func() time.Time { return moment }
	v.Expect("[1/a]")
	storagetest.Populate(t, store, root, "1/b", "2/c", "new/d")
	for _, folder := range []string{".", "1"} { // the writes may have fallen within one tick
		storagetest.Must(t, os.Chtimes(filepath.Join(root, folder), moment, moment))
	}
	v.Expect("[1/b new/d]")
	moment = moment.Add(11 * watch.FewFolders * watch.DelayPerFolder)
	v.Expect("[2/c]")
}
