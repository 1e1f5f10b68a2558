package sweep

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

const wait, limit = time.Minute, 5 * time.Minute

// A simulation is a queue and its probes, on a clock of its own. Where its functions are nil, all goes well.
type simulation struct {
	nodes int
	// room and gpus are what the queue can hold.
	room, gpus int
	// These take a node's index.
	full, refused, neverStarts, freezes, dies func(int) bool
	// hasTwin says that another NodeManager on the node's host answers the first ask for it.
	hasTwin func(int) bool

	elapsed time.Duration
}

type process struct {
	node, age int
	grant     yarn.Container
	state     probe.State
}

func is(trait func(int) bool, node int) bool { return trait != nil && trait(node) }
func only(wanted int) func(int) bool         { return func(node int) bool { return node == wanted } }

func (w *simulation) run(t *testing.T) (*scheduler, []Outcome) {
	t.Helper()
	config, indexes := Config{Wait: wait, Limit: limit}, map[string]int{}
	for i := range w.nodes {
		address := fmt.Sprintf("node%d:1", i)
		indexes[address] = i
		config.Targets = append(config.Targets,
			Target{Node: yarn.Node{Address: address}, Size: yarn.Resources{GPUs: 1}})
	}
	start := time.Unix(0, 0)
	s, open, running := newScheduler(config, start), map[int64]yarn.Ask{}, map[int64]*process{}
	for ; s.count(finished) < w.nodes; w.elapsed += time.Second {
		if w.elapsed > 24*time.Hour {
			t.Fatal("the sweep does not end")
		}
		now := start.Add(w.elapsed)
		s.tick(now)
		asks := s.asks
		for _, id := range s.releases {
			delete(running, id.Serial)
		}
		s.asks, s.releases = nil, nil
		for _, ask := range asks {
			delete(open, ask.ID)
			if !ask.Cancel && is(w.refused, indexes[ask.Node.Address]) {
				s.refused(ask.ID, "no such label")
			} else if !ask.Cancel {
				open[ask.ID] = ask
			}
		}
		for _, id := range slices.Sorted(maps.Keys(open)) {
			w.grant(s, open, running, open[id], indexes[open[id].Node.Address], now)
		}
		for _, id := range slices.Sorted(maps.Keys(running)) {
			w.step(s, running[id], now)
		}
	}
	return s, s.outcomes()
}

func (w *simulation) grant(
	s *scheduler, open map[int64]yarn.Ask, running map[int64]*process, ask yarn.Ask, node int, now time.Time,
) {
	gpus := ask.Resources.GPUs
	for _, each := range running {
		gpus += each.grant.Resources.GPUs
	}
	if is(w.full, node) || len(running) >= w.room || gpus > w.gpus {
		return
	}
	delete(open, ask.ID)
	grant := yarn.Container{
		ID: yarn.ContainerID{Serial: ask.ID}, AskID: ask.ID, NodeAddress: ask.Node.Address, Resources: ask.Resources,
	}
	if is(w.hasTwin, node) && ask.ID <= int64(w.nodes) {
		grant.NodeAddress += "0"
	}
	if s.granted(grant, now) {
		running[ask.ID] = &process{
			node: node, grant: grant, state: probe.State{Container: grant.ID.String(), Reached: map[string]string{}},
		}
	}
}

func (w *simulation) step(s *scheduler, p *process, now time.Time) {
	const startsAt, endsAt = 2, 8
	p.age++
	switch {
	case p.age < startsAt || is(w.neverStarts, p.node):
	case p.age == startsAt:
		_, _ = s.register(probe.Registration{Peer: probe.Peer{Container: p.state.Container}, Clock: now}, now)
	case is(w.freezes, p.node):
	case is(w.dies, p.node):
		s.ended(p.grant.ID, Died, 137, "killed")
	default:
		p.state.Findings = &probe.Findings{Complete: p.age >= endsAt}
		peers, _ := s.sync(p.state, now) // a probe that gets an error is about to be released
		for _, peer := range peers {
			p.state.Reached[peer.Container] = ""
		}
	}
}

func wantFailures(t *testing.T, outcomes []Outcome, want map[int]FailureReason) {
	t.Helper()
	for i, outcome := range outcomes {
		if outcome.Failure != want[i] || outcome.Findings.Complete != (want[i] == "") {
			t.Errorf("node %d: got %+v, want the failure %q", i, outcome, want[i])
		}
	}
}

func TestCallsGrowAsTheNodesDoAndJoinThemAll(t *testing.T) {
	for _, room := range []int{1000, 30, 5, 2} {
		w := simulation{nodes: 500, room: room, gpus: 1000}
		_, outcomes := w.run(t)
		wantFailures(t, outcomes, nil)
		joined := map[int]bool{0: true}
		for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
			if calls := len(outcomes[queue[0]].Reached); calls > 2*fanOut {
				t.Fatalf("room for %d: node %d made %d calls", room, queue[0], calls)
			}
			for peer := range outcomes[queue[0]].Reached {
				if _, mutual := outcomes[peer].Reached[queue[0]]; !mutual {
					t.Fatalf("room for %d: node %d did not call %d back", room, peer, queue[0])
				}
				if !joined[peer] {
					joined[peer], queue = true, append(queue, peer)
				}
			}
		}
		if len(joined) != w.nodes {
			t.Errorf("room for %d: the calls join only %d nodes", room, len(joined))
		}
	}
}

func TestFewNodesAllCallEachOther(t *testing.T) {
	_, outcomes := (&simulation{nodes: fanOut + 1, room: 100, gpus: 100}).run(t)
	for i, outcome := range outcomes {
		if len(outcome.Reached) != fanOut {
			t.Errorf("node %d called %v", i, outcome.Reached)
		}
	}
}

func TestAQueueWithRoomForOneStillProbesAll(t *testing.T) {
	_, outcomes := (&simulation{nodes: 20, room: 1, gpus: 1}).run(t)
	wantFailures(t, outcomes, nil)
}

func TestAQueueWithoutGPUsGetsProbesWithout(t *testing.T) {
	s, outcomes := (&simulation{nodes: 3, room: 3}).run(t)
	wantFailures(t, outcomes, nil)
	if s.probes[0].grant.Resources.GPUs != 0 {
		t.Errorf("got %+v", s.probes[0].grant)
	}
}

func TestNoNodeHoldsUpTheOthersForGood(t *testing.T) {
	w := simulation{
		nodes:       12,
		room:        100,
		gpus:        100,
		full:        only(1),
		refused:     only(2),
		neverStarts: only(3),
		freezes:     only(4),
		dies:        only(5),
		hasTwin:     only(6),
	}
	s, outcomes := w.run(t)
	wantFailures(t, outcomes, map[int]FailureReason{1: NoRoom, 2: Refused, 3: NotStarted, 4: TooSlow, 5: Died})
	if s.probes[6].grant.NodeAddress != "node6:1" {
		t.Errorf("node 6 was probed on %s", s.probes[6].grant.NodeAddress)
	}
	if w.elapsed > limit+gracePeriod+wait {
		t.Errorf("it took %s", w.elapsed)
	}
}

func TestAFullNodeIsAwaitedForTheWholeWait(t *testing.T) {
	w := simulation{nodes: 2, room: 100, gpus: 100, full: only(1)}
	_, outcomes := w.run(t)
	wantFailures(t, outcomes, map[int]FailureReason{1: NoRoom})
	if w.elapsed < wait || w.elapsed > wait+15*time.Second {
		t.Errorf("it took %s", w.elapsed)
	}
}
