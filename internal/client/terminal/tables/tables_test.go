package tables

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUsersTextCannotActOnATerminal(t *testing.T) {
	const name = "é\x1b[2J\tx\n\u009b\u202e"
	const escapedName = `é\x1b[2J\tx\n\u009b\u202e`
	home := t.TempDir()
	for _, variable := range []string{"HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR", "TONY_CONF_DIR"} {
		t.Setenv(variable, home)
	}
	folder := filepath.Join(home, ".treadle", "history", "local_1_1")
	check(t, os.MkdirAll(folder, 0o700))
	check(t, eventlog.WriteEnd(t.Context(), local.NewStore(), folder, history.Position{}, history.Event{
		Result: history.Failed,
		Job:    &history.Job{Name: name},
		Feeds:  []account.Feed{{Name: name, RepeatedRows: 1, Repeated: []account.Cause{{Rows: 1, Text: name}}}},
		Exit:   &history.Exit{Stderr: []string{"\x1b[31mred"}},
	}))
	finder, err := manage.NewFinder(t.Context(), jobspec.Flags{})
	check(t, err)
	defer finder.Close()
	job, err := finder.Find(t.Context(), "local_1_1")
	check(t, err)
	defer job.Close()
	status, err := job.Status(t.Context())
	check(t, err)

	if text := Status(status); !strings.Contains(text, `\x1b[31mred`) {
		t.Errorf("the task's stderr is not in %q", text)
	}
	for _, text := range []string{Jobs([]manage.Overview{status.Overview}), Status(status)} {
		if !strings.Contains(text, escapedName) || strings.Contains(text, "\x1b") {
			t.Errorf("got %q", text)
		}
	}
}

func TestStatusShowsFeeds(t *testing.T) {
	const want = `
FEED   PROGRESS  ROWS    REPEATED  UNDELIVERED
train  99%       61,000  800       about 19,000
test   100%      10      0         0

800 rows of train came again, since worker:1 failed
about 19,000 rows of train never came, since worker:0 left its loop early
`
	got := Status(&manage.Status{Feeds: []account.Feed{
		{
			Name: "train", Rows: 61000, RepeatedRows: 800, UndeliveredRows: 19000, Progress: 0.999,
			Repeated:    []account.Cause{{Rows: 800, Text: "worker:1 failed"}},
			Undelivered: []account.Cause{{Rows: 19000, Text: "worker:0 left its loop early"}},
		},
		{Name: "test", Rows: 10, Progress: 1},
	}})
	if !strings.HasSuffix(got, want) {
		t.Errorf("got %s", got)
	}
}
