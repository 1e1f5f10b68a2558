package control

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// reflectReceipt is answered with the receipt that its request holds.
const reflectReceipt RunnerEndpoint[Receipt, int] = "/reflect"

func serveAttempt(t *testing.T, key Key, attempt int) (*Server, <-chan ResyncState) {
	server, _ := serve(t, key, jobspec.PortRange{})
	states := make(chan ResyncState, 9)
	Handle(server, Reregister, func(_ context.Context, state ResyncState) (int, error) {
		states <- state
		return attempt, nil
	})
	HandleRunners(server, attempt, reflectReceipt,
		func(_ context.Context, _ Runner, receipt Receipt) (int, Receipt, error) { return attempt, receipt, nil })
	return server, states
}

func TestTheNextMasterIsToldWhatNoSnapshotHas(t *testing.T) {
	key := NewKey()
	first, _ := serveAttempt(t, key, 1)
	next, states := serveAttempt(t, key, 2)
	runner := Runner{Task: jobspec.TaskID{Type: "worker"}, Container: "c"}
	session := NewSession(connect(t, key, first.Address(), next, time.Minute), runner)
	entry := func(sequence SequenceNumber, compactionKey string) *LogEntry {
		return &LogEntry{sequence, compactionKey, []byte("1")}
	}
	for _, receipt := range []Receipt{
		{Entry: entry(1, "")}, {Entry: entry(3, "step"), Needs: 7},
		{Entry: entry(4, ""), Saved: 2}, {Entry: entry(5, "step")},
	} {
		if attempt, err := CallInSession(t.Context(), session, reflectReceipt, receipt); attempt != 1 {
			t.Fatal(attempt, err)
		}
	}
	first.Close()
	if attempt, err := CallInSession(t.Context(), session, reflectReceipt, Receipt{}); attempt != 2 {
		t.Fatal(attempt, err)
	}
	if diff := cmp.Diff(ResyncState{runner, 7, []LogEntry{*entry(4, ""), *entry(5, "step")}, 0}, <-states); diff != "" {
		t.Error(diff)
	}
	if session.accept(1, 1, Receipt{Entry: entry(6, "")}) {
		t.Error("a late answer of the first master is taken")
	}
}

func TestARunnerDoesNotGoBackToAMasterThatWasReplaced(t *testing.T) {
	t.Parallel() // it waits out a retry delay
	key := NewKey()
	replaced, _ := serveAttempt(t, key, 1)
	second, _ := serveAttempt(t, key, 2)
	third, _ := serveAttempt(t, key, 3)
	var lookUps atomic.Int32
	locate := func(context.Context) (string, error) {
		return []*Server{second, replaced, third}[min(lookUps.Add(1)-1, 2)].Address(), nil
	}
	client, _ := NewClient(ClientConfig{Key: key, RetryTimeout: time.Minute, Locate: locate})
	defer client.Close()
	session := NewSession(client, Runner{Task: jobspec.TaskID{Type: "worker"}})
	for want := 2; want <= 3; want++ {
		if attempt, err := CallInSession(t.Context(), session, reflectReceipt, Receipt{}); attempt != want {
			t.Fatal(attempt, err)
		}
		second.Close()
	}
}

func TestAClusterOfAnySizeUnpacksAsItWas(t *testing.T) {
	for _, size := range []int{1, 5000} {
		addresses := map[string][]string{}
		for i := range size {
			addresses["worker"] = append(addresses["worker"], fmt.Sprint("node", i, ":1"))
		}
		if diff := cmp.Diff(addresses, PackCluster(addresses).Addresses()); diff != "" {
			t.Error(diff)
		}
	}
	if got := Cluster(nil).Addresses(); got != nil {
		t.Errorf("got %v", got)
	}
}
