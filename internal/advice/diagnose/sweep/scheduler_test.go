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

// A world is a queue and its probes, on a clock of its own. Its zero functions mean that all goes well.
type world struct {
	nodes int
	// room and gpus are what the queue can hold.
	room, gpus int
	// These take a node's index.
	full, refused, neverStarts, freezes, dies func(int) bool
	// twin answers the first ask for a node in its place.
	twin func(int) bool

	elapsed time.Duration
}

type process struct {
	node, age int
	grant     yarn.Container
	state     probe.State
}

func is(trait func(int) bool, node int) bool { return trait != nil && trait(node) }
func only(wanted int) func(int) bool         { return func(node int) bool { return node == wanted } }

func (w *world) run(t *testing.T) (*roster, []Visit) {
	t.Helper()
	plan, indexes := Plan{Wait: wait, Limit: limit}, map[string]int{}
	for i := range w.nodes {
		address := fmt.Sprintf("node%d:1", i)
		indexes[address] = i
		plan.Targets = append(plan.Targets, Target{Node: yarn.Node{Address: address}, Size: yarn.Resources{GPUs: 1}})
	}
	start := time.Unix(0, 0)
	r, open, running := newRoster(plan, start), map[int64]yarn.Ask{}, map[int64]*process{}
	for ; r.count(over) < w.nodes; w.elapsed += time.Second {
		if w.elapsed > 24*time.Hour {
			t.Fatal("the sweep does not end")
		}
		now := start.Add(w.elapsed)
		r.tick(now)
		asks := r.asks
		for _, id := range r.releases {
			delete(running, id.Serial)
		}
		r.asks, r.releases = nil, nil
		for _, ask := range asks {
			delete(open, ask.ID)
			if !ask.Cancel && is(w.refused, indexes[ask.Node.Address]) {
				r.refused(ask.ID, "no such label")
			} else if !ask.Cancel {
				open[ask.ID] = ask
			}
		}
		for _, id := range slices.Sorted(maps.Keys(open)) {
			w.grant(r, open, running, open[id], indexes[open[id].Node.Address], now)
		}
		for _, id := range slices.Sorted(maps.Keys(running)) {
			w.step(r, running[id], now)
		}
	}
	return r, r.results()
}

func (w *world) grant(
	r *roster, open map[int64]yarn.Ask, running map[int64]*process, ask yarn.Ask, node int, now time.Time,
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
	if is(w.twin, node) && ask.ID <= int64(w.nodes) {
		grant.NodeAddress += "0"
	}
	if r.granted(grant, now) {
		running[ask.ID] = &process{
			node: node, grant: grant, state: probe.State{Container: grant.ID.String(), Reached: map[string]string{}},
		}
	}
}

func (w *world) step(r *roster, p *process, now time.Time) {
	const startsAt, endsAt = 2, 8
	p.age++
	switch {
	case p.age < startsAt || is(w.neverStarts, p.node):
	case p.age == startsAt:
		_, _ = r.greet(probe.Greeting{Peer: probe.Peer{Container: p.state.Container}, Clock: now}, now)
	case is(w.freezes, p.node):
	case is(w.dies, p.node):
		r.ended(p.grant.ID, Died, 137, "killed")
	default:
		p.state.Findings = &probe.Findings{Complete: p.age >= endsAt}
		peers, _ := r.sync(p.state, now) // one that is dismissed is about to be released
		for _, peer := range peers {
			p.state.Reached[peer.Container] = ""
		}
	}
}

func wantMishaps(t *testing.T, visits []Visit, want map[int]Mishap) {
	t.Helper()
	for i, visit := range visits {
		if visit.Mishap != want[i] || visit.Findings.Complete != (want[i] == "") {
			t.Errorf("node %d: got %+v, want the mishap %q", i, visit, want[i])
		}
	}
}

func TestCallsGrowAsTheNodesDoAndJoinThemAll(t *testing.T) {
	for _, room := range []int{1000, 30, 5, 2} {
		w := world{nodes: 500, room: room, gpus: 1000}
		_, visits := w.run(t)
		wantMishaps(t, visits, nil)
		joined := map[int]bool{0: true}
		for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
			if calls := len(visits[queue[0]].Reached); calls > 2*fanOut {
				t.Fatalf("room for %d: node %d made %d calls", room, queue[0], calls)
			}
			for peer := range visits[queue[0]].Reached {
				if _, mutual := visits[peer].Reached[queue[0]]; !mutual {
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
	_, visits := (&world{nodes: fanOut + 1, room: 100, gpus: 100}).run(t)
	for i, visit := range visits {
		if len(visit.Reached) != fanOut {
			t.Errorf("node %d called %v", i, visit.Reached)
		}
	}
}

func TestAQueueWithRoomForOneStillVisitsAll(t *testing.T) {
	_, visits := (&world{nodes: 20, room: 1, gpus: 1}).run(t)
	wantMishaps(t, visits, nil)
}

func TestAQueueWithoutGPUsGetsProbesWithout(t *testing.T) {
	r, visits := (&world{nodes: 3, room: 3}).run(t)
	wantMishaps(t, visits, nil)
	if r.visits[0].grant.Resources.GPUs != 0 {
		t.Errorf("got %+v", r.visits[0].grant)
	}
}

func TestNoNodeHoldsUpTheOthersForGood(t *testing.T) {
	w := world{
		nodes:       12,
		room:        100,
		gpus:        100,
		full:        only(1),
		refused:     only(2),
		neverStarts: only(3),
		freezes:     only(4),
		dies:        only(5),
		twin:        only(6),
	}
	r, visits := w.run(t)
	wantMishaps(t, visits, map[int]Mishap{1: NoRoom, 2: Refused, 3: NotStarted, 4: TooSlow, 5: Died})
	if r.visits[6].grant.NodeAddress != "node6:1" {
		t.Errorf("node 6 was visited on %s", r.visits[6].grant.NodeAddress)
	}
	if w.elapsed > limit+slack+wait {
		t.Errorf("it took %s", w.elapsed)
	}
}

func TestAFullNodeIsAwaitedForTheWholeWait(t *testing.T) {
	w := world{nodes: 2, room: 100, gpus: 100, full: only(1)}
	_, visits := w.run(t)
	wantMishaps(t, visits, map[int]Mishap{1: NoRoom})
	if w.elapsed < wait || w.elapsed > wait+15*time.Second {
		t.Errorf("it took %s", w.elapsed)
	}
}
