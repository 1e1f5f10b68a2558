package cache

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/storage"
)

const megabyte, plenty = 1 << 20, 1 << 30

func TestLaterEpochsComeFromTheDisk(t *testing.T) {
	f := newFixture(t)
	cache := f.newCache(plenty, nil)
	size := regionBytes + megabyte + 1
	if testing.Short() {
		size = 2 * megabyte
	}
	files := []listed{f.put("s3://b/large", size), f.put("hdfs:///small", 1), f.put("s3://b/empty", 0)}
	f.expect("the first epoch", f.epoch(cache, "d", files...), size+1)
	f.expect("the second epoch", f.epoch(cache, "d", files...), 0)

	stored := make([]byte, megabyte)
	if _, err := logNamed(cache, "d").file.ReadAt(stored, 0); err != nil || bytes.Contains(stored, files[0].content[:16]) {
		t.Errorf("the log has plain text, or cannot be read: %v", err)
	}
	if entries, err := os.ReadDir(f.folder); err != nil || len(entries)+len(f.warnings) > 0 {
		t.Errorf("the folder has %v, and there are %d warnings: %v", entries, len(f.warnings), err)
	}
}

func TestAnyRangesGiveTheFilesBytes(t *testing.T) {
	f := newFixture(t)
	secret, file := []byte(rand.Text()), f.put("s3://b/file", 6*megabyte)
	// One of the two siblings is soon full.
	caches := []*Cache{f.newCache(plenty, secret), f.newCache(megabyte, secret)}
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			random, view := mathrand.New(mathrand.NewPCG(1, uint64(reader))), caches[reader%2].View(f.store, "d", AddAll)
			defer view.Close()
			upTo := func(bits int) int { return 1 + random.IntN(1<<random.IntN(bits)) }
			for lease := range 80 {
				view.BeginLease(lease / 20)
				length := upTo(22)
				expected := []int{0, length, upTo(22)}[random.IntN(3)]
				f.read(view, file, random.IntN(len(file.content)+1), length, expected, 500+upTo(20))
			}
		})
	}
	readers.Wait()
	f.epoch(caches[1], "d", file)
	f.epoch(caches[0], "d", file)
	f.expect("once all is cached", f.epoch(caches[1], "d", file), 0)
}

func TestOnlyGapsAreFetched(t *testing.T) {
	f := newFixture(t)
	cache, file := f.newCache(plenty, nil), f.put("s3://b/file", 8*megabyte)
	view := cache.View(f.store, "d", AddAll)
	f.read(view, file, megabyte, 100, 100, 100) // this is too short to end a request for
	f.read(view, file, 2*megabyte, 3*megabyte, 3*megabyte, 4096)
	view.Close()
	f.opens.Store(0)
	f.expect("bytes", f.epoch(cache, "d", file), 5*megabyte)
	f.expect("requests", int(f.opens.Load()), 2)
}

func TestOnlyGapsArePrefetched(t *testing.T) {
	f := newFixture(t)
	cache, file := f.newCache(plenty, nil), f.put("s3://b/file", 8*megabyte)
	view := cache.View(f.store, "d", AddAll)
	f.read(view, file, megabyte, 100, 100, 100)
	f.read(view, file, 2*megabyte, 3*megabyte, 3*megabyte, megabyte)
	view.EndEpoch()
	finder := view.newStream(t.Context(), f.store.File(file.path, file.pin))
	for wanted, want := range map[storage.Extent][]storage.Extent{
		{To: 9 * megabyte}:                         {{To: 2 * megabyte}, {From: 5 * megabyte, To: 8 * megabyte}},
		{From: 3 * megabyte, To: 4 * megabyte}:     nil,
		{From: 4 * megabyte, To: 5*megabyte + 999}: nil,
		{From: 10, To: 20, IsKept: true}:           {{From: 10, To: 20, IsKept: true}},
	} {
		if got := finder.lacking(wanted); !slices.Equal(got, want) {
			t.Errorf("of %v, got %v, want %v", wanted, got, want)
		}
	}
}

func TestChangedFilesFailAsWithoutACache(t *testing.T) {
	for _, name := range []string{"s3://b/file", "hdfs:///file"} {
		for change, apply := range map[string]func(*fixture){
			"replaced": func(f *fixture) { f.put(name, 1000) },
			"removed":  func(f *fixture) { clear(f.files) },
		} {
			f := newFixture(t)
			cache, file := f.newCache(plenty, nil), f.put(name, 1000)
			f.epoch(cache, "d", file)
			running := cache.View(f.store, "d", AddAll)
			running.BeginLease(0)
			f.read(running, file, 0, 1000, 0, 1000)
			apply(f)
			running.BeginLease(1)
			_, want := f.open(nil, file, 10, 10)
			for _, view := range []*View{running, cache.View(f.store, "d", AddAll)} {
				if _, got := f.open(view, file, 10, 10); got == nil || got.Error() != want.Error() {
					t.Errorf("%s is %s: got %v, want %v", name, change, got, want)
				}
			}
			f.expect("a new version", f.epoch(cache, "d", f.put(name, 1000)), 1000)
		}
	}
}

func TestAnEpochsLastFileIsCheckedAgainInTheNext(t *testing.T) {
	f := newFixture(t)
	cache, file := f.newCache(plenty, nil), f.put("hdfs:///file", 1000)
	f.epoch(cache, "d", file)
	view := cache.View(f.store, "d", AddAll)
	view.BeginLease(0)
	view.BeginLease(1)
	view.NoteRows(0)
	f.read(view, file, 0, 1000, 0, 1000)
	view.NoteRows(1)
	f.put(file.path, 1000)
	if _, err := f.open(view, file, 0, 0); err == nil {
		t.Error("the replaced file was read")
	}
}

func TestAReadFromDataNodesIsNoCheck(t *testing.T) {
	f := newFixture(t)
	cache, file := f.newCache(plenty, nil), f.put("hdfs:///file", 1000)
	view := cache.View(f.store, "d", AddAll)
	f.read(view, file, 0, 1000, 0, 1000)
	cache.writer.flush()
	f.put(file.path, 1000)
	if _, err := f.open(view, file, 0, 0); err == nil {
		t.Error("the replaced file was read")
	}
}

func TestVersionsAreCheckedSparingly(t *testing.T) {
	for name, want := range map[string]int{"s3://b/file": 6, "hdfs:///file": 2} {
		f := newFixture(t)
		cache, file := f.newCache(plenty, nil), f.put(name, 2*smallFileBytes)
		f.epoch(cache, "d", file)
		view := cache.View(f.store, "d", AddAll)
		for lease := range 6 {
			view.BeginLease(lease / 3)
			for offset := range 10 {
				f.read(view, file, offset, 10, 10, 10)
			}
		}
		f.expect(name, int(f.stats.Load()), want)
	}
}

func TestManySmallFilesAreCheckedByListing(t *testing.T) {
	f := newFixture(t)
	cache := f.newCache(plenty, nil)
	var files []listed
	for i := range 3 * manyFiles {
		files = append(files, f.put(fmt.Sprint("s3://b/folder/", i), 10))
	}
	f.epoch(cache, "d", files...)
	last := files[len(files)-1]
	f.put(last.path, 10)
	view := cache.View(f.store, "d", AddAll)
	for i, each := range files[:len(files)-1] {
		if i == manyFiles {
			<-f.scanned
		}
		f.read(view, each, 0, 10, 0, 10)
	}
	f.expect("files that were asked about", int(f.stats.Load()), manyFiles)
	if _, err := f.open(view, last, 0, 0); err == nil {
		t.Error("the replaced file was read")
	}
}

func TestWhatHasNoFixedContentIsNotKept(t *testing.T) {
	f := newFixture(t)
	cache, open, unnamed := f.newCache(plenty, nil), f.put("hdfs:///open", 100), f.put("s3://b/no-id", 10)
	f.files["/open"] = remoteFile{open.content, open.pin.ID, true}
	unnamed.pin = storage.Pin{Version: storage.Version{Size: 10}}
	for range 2 {
		f.expect("bytes", f.epoch(cache, "d", open, unnamed), 110)
	}
}

func TestFaultsOfTheDiskOnlyTurnItOff(t *testing.T) {
	for want, fault := range map[string]func(*fixture, *Cache){
		"other bytes than were written": func(_ *fixture, c *Cache) {
			_, _ = logNamed(c, "d").file.WriteAt([]byte("damage"), megabyte/2)
		},
		"EOF": func(_ *fixture, c *Cache) { _ = logNamed(c, "d").file.Truncate(megabyte / 2) },
		"no space left on device": func(f *fixture, c *Cache) {
			c.disk.create = func() (*os.File, error) { return os.OpenFile("/dev/full", os.O_RDWR, 0) }
			f.epoch(c, "other", f.put("s3://b/other", 10))
		},
		"no such file or directory": func(f *fixture, c *Cache) {
			_ = os.Remove(f.folder)
			f.epoch(c, "other", f.put("s3://b/other", 10))
		},
		"the disk is 88% full": func(f *fixture, c *Cache) {
			f.used.Store(88)
			f.epoch(c, "other", f.put("s3://b/other", checkedBytes))
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			cache, file := f.newCache(plenty, nil), f.put("s3://b/file", megabyte)
			f.epoch(cache, "d", file)
			fault(f, cache)
			f.epoch(cache, "d", file)
			f.expect("bytes from storage", f.epoch(cache, "d", file), megabyte)
			f.expect("bytes on disk", int(cache.stored), 0)
			f.expectWarning(want)
		})
	}
}

func TestItStopsShortOfTheNodeManagersLimit(t *testing.T) {
	f := newFixture(t)
	cache, kept, other := f.newCache(plenty, nil), f.put("s3://b/kept", checkedBytes), f.put("s3://b/other", 9*megabyte)
	f.epoch(cache, "d", kept)
	f.used.Store(85)
	f.epoch(cache, "d", other)
	f.expect("what was kept", f.epoch(cache, "d", kept), 0)
	if sent := f.epoch(cache, "d", other); sent < megabyte {
		t.Errorf("only %d bytes came from storage", sent)
	}
	f.expectWarning("85% full")
}

func TestCyclicEpochsGainFromASmallCache(t *testing.T) {
	f := newFixture(t)
	cache := f.newCache(megabyte, nil)
	train, validation := f.put("s3://b/train", 3*megabyte), f.put("s3://b/validation", 2*megabyte)
	for epoch := range 5 {
		sent := f.epoch(cache, "train", train) + f.epoch(cache, "validation", validation)
		info, err := logNamed(cache, "train").file.Stat()
		if err != nil || info.Size() > megabyte || epoch > 0 && sent > 4*megabyte+maxExtentBytes {
			t.Fatalf("epoch %d took %d bytes from storage, with a log of %d: %v", epoch, sent, info.Size(), err)
		}
	}
	f.expectWarning("the setting sets its size")
}

func TestWhatIsNoLongerReadGivesWay(t *testing.T) {
	for _, dataset := range []string{"old", "another"} {
		f := newFixture(t)
		cache := f.newCache(megabyte, nil)
		f.epoch(cache, "old", f.put("s3://b/file", 2*megabyte))
		file := f.put("s3://b/file", megabyte/2)
		for range 4 {
			f.epoch(cache, dataset, file)
		}
		f.expect(dataset, f.epoch(cache, dataset, file), 0)
	}
}

func TestSiblingsShare(t *testing.T) {
	f := newFixture(t)
	secret, file := []byte(rand.Text()), f.put("s3://b/file", 2*megabyte)
	first, second := f.newCache(plenty, secret), f.newCache(plenty, secret)
	f.epoch(first, "d", file)
	f.expect("a sibling", f.epoch(second, "d", file), 0)
	f.expect("its own copy", int(second.stored), 0)
	f.expect("another job", f.epoch(f.newCache(plenty, []byte(rand.Text())), "d", file), 2*megabyte)

	view := second.View(f.store, "d", AddAll)
	defer view.Close()
	stream, err := f.open(view, file, 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close() //nolint:errcheck // it was only read
	logNamed(first, "d").discard()
	first.Close()
	if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, file.content) || len(f.warnings) > 0 {
		t.Errorf("after the sibling's end, got %d bytes and %d warnings: %v", len(got), len(f.warnings), err)
	}
}

func TestAStuckDiskHoldsNoReaderUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		cache, file, stuck := f.newCache(plenty, nil), f.put("s3://b/file", 16*megabyte), make(chan struct{})
		defer close(stuck)
		cache.disk.create = func() (*os.File, error) {
			<-stuck
			return nil, os.ErrDeadlineExceeded
		}
		f.expect("bytes", f.epoch(cache, "d", file), 16*megabyte)
		if cache.View(f.store, "d", AddIfFaster).Adds(file.path) {
			t.Error("a slow disk is still written by default")
		}
	})
}

func TestSourcesAreCounted(t *testing.T) {
	f := newFixture(t)
	cache, file := f.newCache(plenty, nil), f.put("hdfs:///file", 1000)
	for i, test := range []struct {
		cache  *Cache
		policy Policy
		want   [3]int64
	}{
		{nil, AddAll, [3]int64{0, 100, 900}},
		{cache, AddNothing, [3]int64{0, 100, 900}},
		{cache, AddIfFaster, [3]int64{0, 100, 900}},
		{cache, AddAll, [3]int64{0, 100, 900}},
		{cache, AddNothing, [3]int64{1000, 0, 0}},
	} {
		view := test.cache.View(f.store, "d", test.policy)
		f.read(view, file, 0, 1000, 0, 64)
		view.Close()
		read := view.Sources()
		if got := [3]int64{read.Cache.Load(), read.SameNode.Load(), read.Elsewhere.Load()}; got != test.want {
			t.Errorf("view %d: got %v, want %v", i, got, test.want)
		}
	}
}

func TestAStuckDiskDoesNotSlowEveryEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		cache, file, stuck := f.newCache(plenty, nil), f.put("s3://b/file", 1000), make(chan struct{})
		defer close(stuck)
		cache.disk.create = func() (*os.File, error) {
			<-stuck
			return nil, os.ErrDeadlineExceeded
		}
		started := time.Now()
		for range 100 {
			f.epoch(cache, "d", file)
		}
		if waited := time.Since(started); waited > 3*firstPatience {
			t.Errorf("the epochs have waited for %v", waited)
		}
	})
}

// The last 3% of a disk of 30 GB last about a second, if a script saves a checkpoint there.
func TestAnIdleCacheSoonGivesWayToOtherWriters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		cache := f.newCache(plenty, nil)
		f.epoch(cache, "d", f.put("s3://b/file", 1000))
		f.used.Store(88)
		<-time.After(time.Second / 2)
		f.expectWarning("the disk is 88% full")
		if cache.isInUse() {
			t.Error("it has kept its space")
		}
	})
}

func TestChildProcessesInheritNoLog(t *testing.T) {
	f := newFixture(t)
	secret, file := []byte(rand.Text()), f.put("s3://b/file", 1000)
	first, second := f.newCache(plenty, secret), f.newCache(plenty, secret)
	f.epoch(first, "d", file)
	view := second.View(f.store, "d", AddAll)
	defer view.Close()
	f.read(view, file, 0, 1000, 0, 1000)
	for _, each := range []*log{logNamed(first, "d"), view.linkedSiblings()[first.server.slot].log} {
		flags, err := unix.FcntlInt(each.file.Fd(), unix.F_GETFD, 0)
		if err != nil || flags&unix.FD_CLOEXEC == 0 {
			t.Errorf("%s stays open in a child: %v", each.file.Name(), err)
		}
	}
}
