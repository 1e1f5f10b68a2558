package manage

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

// homeWithoutHadoop gives the test an empty home folder, and returns the folder of the histories there.
func homeWithoutHadoop(t *testing.T) string {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "TONY_CONF_DIR"} {
		t.Setenv(variable, home)
	}
	return filepath.Join(home, ".treadle", "history")
}

func writeEndedJob(t *testing.T, folder string) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	end := history.Event{Result: history.Succeeded}
	if err := eventlog.WriteEnd(t.Context(), local.NewStore(), folder, history.Position{}, end); err != nil {
		t.Fatal(err)
	}
}

func listAll(t *testing.T, limit int) (ids []string, _ Listing) {
	finder := must(NewFinder(t.Context(), jobspec.Flags{}))
	defer finder.Close()
	listing := must(finder.List(t.Context(), limit))
	for _, job := range listing.Jobs {
		ids = append(ids, job.ID)
	}
	return ids, listing
}

func TestAListReadsOnlyTheNewestJobs(t *testing.T) {
	histories := homeWithoutHadoop(t)
	for i := 8; i <= 11; i++ {
		writeEndedJob(t, filepath.Join(histories, fmt.Sprintf("local_%d_1", i)))
	}
	segment := filepath.Join(histories, "local_8_1", "events-001-000001.jsonl")
	if err := os.WriteFile(segment, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	ids, listing := listAll(t, 2)
	if strings.Join(ids, " ") != "local_11_1 local_10_1" || listing.Older != 2 || listing.Problems != nil {
		t.Errorf("got %+v", listing)
	}
	if ids, listing := listAll(t, 9); len(ids) != 3 || len(listing.Problems) != 1 {
		t.Errorf("got %+v", listing)
	}
}

func TestPointersExpireAndNewerOnesAreIgnored(t *testing.T) {
	homeWithoutHadoop(t)
	remember := func(id string) string {
		folder := filepath.Join(t.TempDir(), id)
		writeEndedJob(t, folder)
		Remember(&jobmanifest.Manifest{
			ID: id, Spec: &jobspec.Spec{HistoryDir: "elsewhere"}, Folder: folder + "-staged", History: folder,
		})
		return filepath.Join(pointerFolder(), id)
	}
	old := remember("local_1_1")
	longAgo := time.Now().Add(-pointerLife - time.Hour)
	if err := os.Chtimes(old, longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	newer := remember("local_2_1")
	if _, err := os.Stat(old); err == nil {
		t.Error("an expired pointer is left")
	}
	p, _ := readPointer("local_2_1")
	p.Version++
	if err := os.WriteFile(newer, must(json.Marshal(p)), 0o600); err != nil {
		t.Fatal(err)
	}
	remember("local_3_1")
	if ids, listing := listAll(t, 9); strings.Join(ids, " ") != "local_3_1" || listing.Problems != nil {
		t.Errorf("got %+v", listing)
	}
}
