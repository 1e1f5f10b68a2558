package feed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

const versionRows = 40_000

// idsFrom gives a file's content, whose size does not depend on the first id.
func idsFrom(first, rows int) []byte {
	content := []byte("id\n")
	for id := range rows {
		content = fmt.Appendf(content, "%d\n", 1_000_000+first+id)
	}
	return content
}

// replacements give a file the ids that follow its own.
var replacements = map[string]func(name string) error{
	"by a rename": func(name string) error {
		return errors.Join(os.WriteFile(name+".new", idsFrom(versionRows, versionRows), 0o600),
			os.Rename(name+".new", name))
	},
	"by a rename, with the same time": func(name string) error {
		return errors.Join(os.WriteFile(name+".new", idsFrom(versionRows, versionRows), 0o600), setOldTime(name+".new"),
			os.Rename(name+".new", name))
	},
	"in place, longer": func(name string) error {
		return os.WriteFile(name, idsFrom(versionRows, versionRows+9), 0o600)
	},
	"in place, with the same time": func(name string) error {
		// A ctime moves in ticks of some milliseconds.
		for before := statusTime(name); statusTime(name) == before; {
			if err := setOldTime(name); err != nil {
				return err
			}
		}
		return errors.Join(os.WriteFile(name, idsFrom(versionRows, versionRows), 0o600), setOldTime(name))
	},
}

func setOldTime(name string) error { return os.Chtimes(name, time.Time{}, time.Unix(1e9, 123456789)) }

func statusTime(name string) (changed unix.Timespec) {
	var status unix.Stat_t
	_ = unix.Stat(name, &status)
	return status.Ctim
}

func writeIDs(t *testing.T) (spec, string) {
	name := filepath.Join(t.TempDir(), "ids.csv")
	if err := errors.Join(os.WriteFile(name, idsFrom(0, versionRows), 0o600), setOldTime(name)); err != nil {
		t.Fatal(err)
	}
	return spec{
		Inputs: [][]string{{name}}, Features: []batch.Feature{{Name: "id", DType: batch.Int64}},
		BatchSize: 500, Replicas: 1, Epochs: 1, Shard: true, Tail: core.Keep, Object: "the feed",
	}, name
}

func TestAnEpochReadsOneVersionOfAFileOrFails(t *testing.T) {
	t.Parallel()
	small := defaultSizes
	small.block = 4 << 10
	readings := map[string]struct {
		workers int
		change  func(*testing.T, *spec)
	}{
		"in order":  {1, func(*testing.T, *spec) {}},
		"in chunks": {1, func(_ *testing.T, s *spec) { s.Shuffle, s.ShuffleBytes = true, 32<<10 }},
		"in passes": {1, func(_ *testing.T, s *spec) {
			s.Shuffle, s.ShuffleBytes, s.MaxBadRows = true, 128<<10, 9
		}},
		"in leases":               {2, func(*testing.T, *spec) {}},
		"in shares":               {2, func(_ *testing.T, s *spec) { s.Tail = core.Pad }},
		"in pieces":               {2, func(t *testing.T, s *spec) { s.Ledger = t.TempDir() }},
		"in pieces by byte range": {2, func(t *testing.T, s *spec) { s.Ledger, s.SplitFiles = t.TempDir(), new(true) }},
		"joined": {2, func(t *testing.T, s *spec) {
			other, _ := writeIDs(t)
			s.Inputs, s.Joined = [][]string{other.Inputs[0], s.Inputs[0]}, []string{"other", "id"}
			s.Features = append([]batch.Feature{{Name: "other", DType: batch.Int64}}, s.Features...)
		}},
	}
	for how, reading := range readings {
		for replaced, replace := range replacements {
			t.Run(how+"/"+replaced, func(t *testing.T) {
				request, name := writeIDs(t)
				reading.change(t, &request)
				isStream := request.Ledger != ""
				if isStream && replaced == "in place, with the same time" {
					t.Skip("a stream knows a local file by its inode, size and time")
				}
				job := startJob(t, reading.workers, small)
				first := connect(job.services[0], testKey, wire.Iterate, request)
				head, _, err := first.next()
				if err := errors.Join(err, replace(name)); err != nil {
					t.Fatal(err)
				}
				// The other worker starts only now.
				var late [][][]any
				failures := make(chan error, 1)
				go func() {
					var err error
					if reading.workers > 1 {
						late, err = iterate(job.services[1], request)
					}
					failures <- err
				}()
				rest, err := first.rest()
				err = errors.Join(err, <-failures)

				var ids []int64
				for _, tensors := range slices.Concat([][][]any{head}, rest, late) {
					for _, id := range tensors[len(request.Features)-1] {
						ids = append(ids, id.(int64)-1_000_000)
					}
				}
				slices.Sort(ids)
				switch {
				case ids[len(ids)-1] >= versionRows:
					t.Errorf("rows of both versions were delivered, and then %v", err)
				case err != nil:
					if !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "under a new name") {
						t.Errorf("got %v", err)
					}
				case isStream && len(ids) < versionRows:
					if len(job.warnings) == 0 || !strings.Contains(<-job.warnings, name) {
						t.Error("the rest of the file was passed over in silence")
					}
				case !isCounting(ids, versionRows, 1) || len(ids) != versionRows:
					t.Errorf("got %d rows, or the wrong ones", len(ids))
				}
			})
		}
	}
}

func TestAFeedKeepsItsVersionsAndANewFeedReadsTheNewOnes(t *testing.T) {
	t.Parallel()
	for replaced, replace := range replacements {
		request, name := writeIDs(t)
		service := startServices(t, 1)[0]
		_, err := iterate(service, request)
		if err := errors.Join(err, replace(name)); err != nil {
			t.Fatal(err)
		}
		batches, err := iterate(service, request)
		message := fmt.Sprint(err)
		if len(batches) > 0 || !strings.Contains(message, name+": it has") ||
			!strings.Contains(message, "make a new Feed") {
			t.Errorf("%s: got %d batches, %v", replaced, len(batches), err)
		}
		request.Object = "a new feed"
		if batches, err := iterate(service, request); err != nil || batches[0][0][0] != int64(1_000_000+versionRows) {
			t.Errorf("%s: a new feed gave %v", replaced, err)
		}
	}
}
