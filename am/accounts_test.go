package am

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

func TestAccountsAreLiveAndThenDecideTheEnd(t *testing.T) {
	t.Setenv("NM_HOST", "localhost")
	c := newFleet(t, 1)
	c.manifest.Spec.Secrets = []string{"swordfish"}
	var rows atomic.Int64
	m := newMaster(c.manifest, zap.NewNop())
	m.backend = unlimitedCluster{m}
	m.accounts = func(isFinal bool) []account.Feed {
		feed := account.Feed{Name: "/swordfish", Rows: rows.Load(), Progress: 0.5}
		if isFinal {
			feed.UndeliveredRows = 1200
			feed.Undelivered = []account.Cause{{Rows: 1200, Text: "worker:1 failed", IsFailure: true}}
		}
		return []account.Feed{feed}
	}
	ended := make(chan error)
	go func() { ended <- m.run(context.WithoutCancel(t.Context())) }()
	c.awaitAll(history.TaskAllocated)
	c.startRunners(0, 1)
	c.started.Wait()

	store := c.manifest.OpenStore()
	client := must(c.manifest.NewClient(store, "", time.Minute))
	defer client.Close()
	for _, want := range []int64{100, 200} {
		rows.Store(want)
		if diff := cmp.Diff(m.accounts(false), must(control.Call(t.Context(), client, control.Accounts, control.Nothing{}))); diff != "" {
			t.Error(diff)
		}
		if shown := must(m.summarise(t.Context())).Feeds[0]; shown.Rows != want || strings.Contains(shown.Name, "swordfish") {
			t.Errorf("the page has %+v", shown)
		}
	}
	m.viewers.sawAll <- struct{}{} // or the end would wait for the page

	c.end()
	must(0, <-ended)
	c.stopRunners()
	c.left.Wait()
	summary := must(eventlog.Load(t.Context(), store, c.manifest.History))
	want := "about 1,200 rows of " + summary.Feeds[0].Name + " never came, since worker:1 failed"
	if summary.State != "failed" || summary.End.Text != want || strings.Contains(want, "swordfish") {
		t.Errorf("the job has ended with %+v", summary.End)
	}
}
