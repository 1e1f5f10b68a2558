//go:build hadoop

package yarn_test

import (
	"errors"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

func (s sandbox) nodes() []yarn.Node {
	s.t.Helper()
	nodes, err := s.Nodes(s.ctx)
	s.check(err)
	if len(nodes) != 2 {
		s.t.Fatalf("the nodes are %+v, want two", nodes)
	}
	return nodes
}

func (s sandbox) awaitGPUsInUse(count int) {
	s.t.Helper()
	for nodes := s.nodes(); nodes[0].Used.GPUs+nodes[1].Used.GPUs != count; nodes = s.nodes() {
		time.Sleep(50 * time.Millisecond)
	}
}

func (s sandbox) wantQueue(name, label string, limit yarn.Resources, share float64) yarn.Queue {
	s.t.Helper()
	queue, err := s.Queue(s.ctx, name, label)
	s.check(err)
	if !queue.Running || queue.Limit == nil || *queue.Limit != limit || queue.Share != share {
		s.t.Errorf("the queue %q is %+v, want a limit of %v and a share of %v", name, queue, limit, share)
	}
	return queue
}

func TestHadoopDescribesItsNodes(t *testing.T) {
	for _, node := range connect(t).nodes() {
		if !node.Usable || node.State != "RUNNING" ||
			node.Total != (yarn.Resources{MemoryMB: 8192, VCores: 8, GPUs: 2}) {
			t.Errorf("got %+v", node)
		}
	}
}

func TestHadoopDescribesItsQueues(t *testing.T) {
	s := connect(t)
	whole := s.wantQueue("", "", yarn.Resources{MemoryMB: 16384, VCores: 16, GPUs: 4}, 1)
	small := s.wantQueue("root.small", "", yarn.Resources{MemoryMB: 4096, VCores: 4, GPUs: 1}, 0.25)
	if !slices.Equal(whole.Labels, []string{"fast"}) || len(small.Labels) != 0 {
		t.Errorf("the queues' labels are %q and %q", whole.Labels, small.Labels)
	}
	if _, err := s.Queue(s.ctx, "nowhere", ""); !errors.Is(err, yarn.ErrUnknownQueue) {
		t.Errorf("got %v, want ErrUnknownQueue", err)
	}
}

func TestHadoopListsARunningAndAWaitingApplication(t *testing.T) {
	s, began := connect(t), time.Now().Truncate(time.Millisecond)
	first, second := s.master("idle"), s.master("idle")
	tag := "Pair-" + first.ID.String()
	first.Queue, first.Tags = "small", []string{tag}
	second.Queue, second.Tags = first.Queue, first.Tags
	s.await(s.submit(first), func(state yarn.State) bool { return state == yarn.StateRunning })
	s.submit(second)
	for report := (yarn.Report{}); !strings.Contains(report.Diagnostics, "AM resource limit exceeded"); {
		report = s.await(second.ID, func(yarn.State) bool { return true })
		if report.State != yarn.StateAccepted {
			t.Fatalf("the second application is %+v", report)
		}
	}
	s.check(s.Kill(s.ctx, second.ID))

	reports, err := s.Applications(s.ctx, "trainer", tag)
	s.check(err)
	if len(reports) != 2 || reports[0].ID != first.ID || reports[1].ID != second.ID {
		t.Fatalf("got %+v", reports)
	}
	running, killed := reports[0], reports[1]
	if running.Name != t.Name() || running.User != "trainer" || running.Type != "TEST" ||
		!strings.HasSuffix(running.Queue, "small") ||
		!slices.Equal(running.Tags, []string{strings.ToLower(tag)}) || running.State != yarn.StateRunning ||
		running.Started.Before(began) || !running.Finished.IsZero() || killed.Finished.Before(killed.Started) {
		t.Errorf("got %+v", reports)
	}
	if reports, err := s.Applications(s.ctx, "stranger", tag); len(reports) != 0 || err != nil {
		t.Errorf("another user has %+v, %v", reports, err)
	}
}

func TestHadoopPreemptsABorrowingQueue(t *testing.T) {
	s := connect(t)
	s.awaitGPUsInUse(0)
	submission := s.master("borrow")
	submission.Queue = "spare"
	borrower := s.submit(submission)
	s.awaitGPUsInUse(4)
	s.runRole("reclaim")
	s.awaitSuccess(borrower, "borrow")
}

func (m *testMaster) borrowGPUs() {
	m.obtain(0, wholeNode)
	m.obtain(1, wholeNode)
	m.heartbeatUntil(func() bool { return len(m.completed) > 0 })
	for _, completion := range m.completed {
		if completion.ExitStatus != yarn.ExitPreempted {
			log.Panicf("got %+v, want a preemption", completion)
		}
	}
}

func (m *testMaster) reclaimGPUs() {
	if headroom := must(m.Allocate(m.ctx, nil, nil)).Headroom; headroom == nil || headroom.GPUs != 0 ||
		headroom.MemoryMB == 0 {
		log.Panicf("the headroom is %v, want memory and no GPUs", headroom)
	}
	m.obtain(0, wholeNode)
}
