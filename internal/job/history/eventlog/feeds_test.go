package eventlog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

func TestOnlyTheLatestAccountsAreStoredAndTheirSecretsAreMasked(t *testing.T) {
	folder := t.TempDir()
	named := func(secret string, rows int64) []account.Feed {
		causes := []account.Cause{{Rows: 1, Text: secret}}
		return []account.Feed{{Name: secret, Rows: rows, Repeated: causes, Undelivered: causes}}
	}
	// The second master has no accounts of its own, and keeps those of the first.
	for attempt, sequence := range [][][]account.Feed{{named("secret", 1), named("secret", 2)}, {nil}} {
		log, series := NewLog(attempt+1), new(history.Series)
		log.Hide(strings.NewReplacer("secret", "***"))
		archiver := NewArchiver(log, series, store, folder, 1<<20)
		must(archiver.LoadEarlier(t.Context()))
		series.Add(history.RunID{Task: worker(attempt)}, history.Usage{}, steadyPoint(1))
		for _, feeds := range sequence {
			archiver.Accounts = func() []account.Feed { return feeds }
			must(0, archiver.Flush(t.Context()))
			if feeds != nil && feeds[0].Name+feeds[0].Repeated[0].Text != "secretsecret" {
				t.Errorf("masking has changed the master's own %+v", feeds)
			}
		}
		if diff := cmp.Diff(named("***", 2), must(Load(t.Context(), store, folder)).Feeds); diff != "" {
			t.Error(diff)
		}
		if files := must(os.ReadDir(folder)); len(files) != 1 {
			t.Errorf("there are %v", files)
		}
	}
}

// testdata/feeds-v1 must open whole in every release.
func TestAccountsOfVersion1OpenWhole(t *testing.T) {
	folder := must(filepath.Abs("../testdata/feeds-v1"))
	checkNothingIsLost(t, folder, string(must(encodeSeries(nil, must(LoadFeeds(t.Context(), store, folder)))))+
		string(must(encodeLines(eventFormat, readNew(t, NewReader(store, folder))))))

	summary := must(Load(t.Context(), store, folder))
	if summary.Feeds[0].Rows != 9600 || len(summary.FeedNotes) != 2 || summary.FirstFailure.Task != worker(1) {
		t.Errorf("got %+v", summary)
	}
}
