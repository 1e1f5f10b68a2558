package local_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestLocalConformance(t *testing.T) { storagetest.Run(t, local.NewStore, t.TempDir()) }

func TestOfTwoFirstAppendsOneFails(t *testing.T) {
	storagetest.CheckFirstAppendsRace(t, local.NewStore(), t.TempDir(), 200)
}

func TestLocalPermissionsFollowTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	storagetest.CheckPermissions(t, local.NewStore(), t.TempDir())
}

func TestALocalFileThatIsRewrittenInPlaceIsAnError(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	storagetest.Must(t, os.WriteFile(name, []byte("old rows"), 0o600))
	storagetest.Must(t, os.Chtimes(name, time.Time{}, time.Unix(1, 0)))
	file, err := local.NewStore().Open(t.Context(), name)
	storagetest.Must(t, err)
	_, err = io.ReadFull(file, make([]byte, 3))
	storagetest.Must(t, err)
	storagetest.Must(t, os.WriteFile(name, []byte("new ROWS"), 0o600))
	if rest, err := io.ReadAll(file); len(rest) > 0 || !errors.Is(err, storage.ErrChanged) {
		t.Errorf("got %q, %v", rest, err)
	}
	storagetest.Must(t, file.Close())
}

func TestAFIFOWaitsForItsWriterUntilCancelled(t *testing.T) {
	open := func(ctx context.Context) (string, io.Reader) {
		name := filepath.Join(t.TempDir(), "fifo")
		storagetest.Must(t, unix.Mkfifo(name, 0o600))
		file, err := local.NewStore().Open(ctx, name)
		storagetest.Must(t, err)
		t.Cleanup(func() { storagetest.Must(t, file.Close()) })
		return name, file
	}
	name, file := open(t.Context())
	written := make(chan error)
	go func() { written <- os.WriteFile(name, []byte("rows"), 0) }()
	if got, err := io.ReadAll(file); string(got) != "rows" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	storagetest.Must(t, <-written)

	for _, hasWriter := range []bool{false, true} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		name, file := open(ctx)
		if hasWriter {
			writer, err := os.OpenFile(name, os.O_WRONLY, 0)
			storagetest.Must(t, err)
			t.Cleanup(func() { storagetest.Must(t, writer.Close()) })
			_, err = writer.WriteString("half a row")
			storagetest.Must(t, err)
		}
		if _, err := io.ReadAll(file); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a writer %v: got %v", hasWriter, err)
		}
		cancel()
	}
}

func TestACopyOnAnotherNodeNeedsTheListedSizeAndTime(t *testing.T) {
	store, folder := local.NewStore(), t.TempDir()
	original, copied := filepath.Join(folder, "original"), filepath.Join(folder, "copy")
	written := time.Unix(1e9, 123)
	storagetest.Must(t,
		errors.Join(os.WriteFile(original, []byte("rows"), 0o600), os.Chtimes(original, written, written),
			os.WriteFile(copied, []byte("rows"), 0o600)))
	pin := storagetest.PinOf(t, store, original)
	pin.Host++
	_, err := storagetest.ReadPinned(t.Context(), store, copied, pin, 0)
	storagetest.WantError(t, err, "different copies")
	for _, kept := range []time.Time{written, written.Truncate(time.Second)} {
		storagetest.Must(t, os.Chtimes(copied, kept, kept))
		if got, err := storagetest.ReadPinned(t.Context(), store, copied, pin, 0); string(got) != "rows" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAHardLinkMakesNoNewVersion(t *testing.T) {
	store, folder := local.NewStore(), t.TempDir()
	name := filepath.Join(folder, "rows")
	storagetest.Must(t, os.WriteFile(name, []byte("rows"), 0o600))
	for _, link := range []string{"first", "second"} {
		pin := storagetest.PinOf(t, store, name)
		// A ctime moves in ticks of some milliseconds.
		for before := statusTimeOf(t, name); statusTimeOf(t, name) == before; {
			storagetest.Must(t, errors.Join(os.RemoveAll(name+link), os.Link(name, name+link)))
		}
		if got, err := storagetest.ReadPinned(t.Context(), store, name, pin, 0); string(got) != "rows" || err != nil {
			t.Errorf("after the %s link: got %q, %v", link, got, err)
		}
	}
}

func statusTimeOf(t *testing.T, name string) unix.Timespec {
	t.Helper()
	var status unix.Stat_t
	storagetest.Must(t, unix.Stat(name, &status))
	return status.Ctim
}

func TestACopyWhoseSourceBecomesUnreachableLeavesNoDraft(t *testing.T) {
	folder := t.TempDir()
	err := local.NewStore().Write(t.Context(), filepath.Join(folder, "copy"), func(io.Writer) error {
		return namenode.ErrUnreachable
	})
	if left, _ := os.ReadDir(folder); len(left) > 0 || !errors.Is(err, namenode.ErrUnreachable) {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
