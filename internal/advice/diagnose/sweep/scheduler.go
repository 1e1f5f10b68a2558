package sweep

import (
	"errors"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

const (
	// fanOut is with how many of those before it a probe exchanges calls. So the calls grow only as the
	// nodes do, no moment needs room for all probes, and yet a split in the network crosses some call.
	fanOut = 8
	// slack lets a probe report its own timeout, and its peers', before the master does.
	slack = 30 * time.Second
)

type stage int

const (
	asked stage = iota
	starting
	checking
	// resting has finished its checks, and stays for its peers.
	resting
	over
)

type visit struct {
	Visit
	Target
	index int
	stage stage
	since time.Time
	ask   int64
	grant yarn.Container
	// peers are those that it tries, and that try it.
	peers []*visit
}

// A roster makes the master's decisions. It does no I/O, and is told the time.
type roster struct {
	plan        Plan
	visits      []*visit
	byAsk       map[int64]*visit
	byContainer map[string]*visit
	lastAsk     int64
	// listening are the probes that take calls, oldest first. The last few, window many, stay for those to come.
	listening []*visit
	window    int
	// progressed is when a probe last got a container or finished its checks.
	progressed time.Time

	// These are for the master to take, and send to YARN.
	asks     []yarn.Ask
	releases []yarn.ContainerID
}

func newRoster(plan Plan, now time.Time) *roster {
	r := &roster{
		plan: plan, byAsk: map[int64]*visit{}, byContainer: map[string]*visit{}, window: fanOut, progressed: now,
	}
	for index, target := range plan.Targets {
		v := &visit{Target: target, index: index}
		r.visits = append(r.visits, v)
		r.ask(v)
	}
	return r
}

func (r *roster) ask(v *visit) {
	r.lastAsk++
	v.ask, r.byAsk[r.lastAsk] = r.lastAsk, v
	r.asks = append(r.asks, yarn.Ask{ID: v.ask, Resources: v.Size, Label: v.Label, Node: &v.Node})
}

func (r *roster) withdraw(v *visit) {
	delete(r.byAsk, v.ask)
	r.asks = append(r.asks, yarn.Ask{ID: v.ask, Cancel: true})
}

// granted says whether the container is to be started.
func (r *roster) granted(container yarn.Container, now time.Time) bool {
	v := r.byAsk[container.AskID]
	delete(r.byAsk, container.AskID)
	if v == nil || container.NodeAddress != v.Node.Address {
		r.releases = append(r.releases, container.ID)
		if v != nil {
			r.ask(v) // another NodeManager of that host has answered
		}
		return false
	}
	v.stage, v.since, v.grant, v.Container, r.progressed = starting, now, container, container.ID.String(), now
	r.byContainer[v.Container] = v
	return true
}

// refused takes the ResourceManager's reason. It may be the GPU that the queue does not allow.
func (r *roster) refused(ask int64, reason string) {
	v := r.byAsk[ask]
	delete(r.byAsk, ask)
	switch {
	case v == nil:
	case v.Size.GPUs > 0:
		v.Size.GPUs = 0
		r.ask(v)
	default:
		v.stage, v.Mishap, v.Cause = over, Refused, reason
	}
}

func (r *roster) ended(container yarn.ContainerID, mishap Mishap, exitStatus int, cause string) {
	if v := r.byContainer[container.String()]; v != nil && v.stage != over {
		v.Mishap, v.ExitStatus, v.Cause = mishap, exitStatus, cause
		r.dismiss(v)
	}
}

func (r *roster) dismiss(v *visit) {
	v.stage, r.releases = over, append(r.releases, v.grant.ID)
	r.listening = slices.DeleteFunc(r.listening, func(other *visit) bool { return other == v })
}

var errDismissed = errors.New("this probe is no longer wanted")

func (r *roster) greet(greeting probe.Greeting, now time.Time) (probe.Brief, error) {
	v := r.byContainer[greeting.Container]
	if v == nil || v.stage == over {
		return probe.Brief{}, errDismissed
	}
	if v.stage == starting {
		v.stage, v.since, v.Address, v.ClockAhead, v.Reached = checking, now, greeting.Address, greeting.Clock.Sub(now),
			map[int]string{}
		for _, peer := range r.listening[max(0, len(r.listening)-fanOut):] {
			v.peers, peer.peers = append(v.peers, peer), append(peer.peers, v)
			if peer.stage == resting {
				peer.since = now
			}
		}
		r.listening = append(r.listening, v)
	}
	return probe.Brief{Offered: v.Node.Total, Granted: v.grant.Resources, Paths: r.plan.Paths, Limit: r.plan.Limit}, nil
}

func (r *roster) sync(state probe.State, now time.Time) (peers []probe.Peer, _ error) {
	v := r.byContainer[state.Container]
	if v == nil || v.stage == starting || v.stage == over {
		return nil, errDismissed
	}
	if state.Findings != nil && v.stage == checking {
		v.Findings = *state.Findings
		if v.Findings.Complete {
			v.stage, v.since, r.progressed = resting, now, now
		}
	}
	for _, peer := range v.peers {
		if peer.stage == over {
			continue
		}
		if outcome, tried := state.Reached[peer.Container]; tried {
			v.Reached[peer.index] = outcome
		}
		peers = append(peers, probe.Peer{Container: peer.Container, Address: peer.Address})
	}
	return peers, nil
}

// awaits says whether a call from one probe to another is still to be reported.
func (v *visit) awaits(peer *visit) bool {
	_, tried := v.Reached[peer.index]
	return !tried && peer.stage != over
}

func (r *roster) count(stages ...stage) (count int) {
	for _, v := range r.visits {
		if slices.Contains(stages, v.stage) {
			count++
		}
	}
	return count
}

// tick enforces the limits, and lets go of the probes that are done.
func (r *roster) tick(now time.Time) {
	r.makeRoom(now.Sub(r.progressed))
	for _, v := range r.visits {
		switch waited := now.Sub(v.since); {
		case v.stage == starting && waited > r.plan.Limit:
			r.ended(v.grant.ID, NotStarted, 0, "")
		case v.stage == checking && waited > r.plan.Limit+slack,
			v.stage == resting && waited > slack && slices.ContainsFunc(v.peers, v.awaits):
			r.ended(v.grant.ID, TooSlow, 0, "")
		}
	}
	kept := 0
	if r.count(starting) > 0 {
		kept = max(r.window, 1)
	} else if r.count(asked) > 0 {
		kept = r.window
	}
	for _, v := range slices.Clone(r.listening[:max(0, len(r.listening)-kept)]) {
		if v.stage == resting && !slices.ContainsFunc(v.peers, func(peer *visit) bool {
			return peer.stage != over && (v.awaits(peer) || peer.awaits(v))
		}) {
			r.dismiss(v)
		}
	}
}

// makeRoom gives up ever more while nothing is granted, since what the queue lacks may be what the
// resting probes hold, or GPUs. At last it gives up the nodes.
func (r *roster) makeRoom(stalled time.Duration) {
	if r.count(asked) == 0 {
		return
	}
	if stalled >= r.plan.Wait/6 {
		r.window = min(r.window, 1)
	}
	if r.count(starting, checking) > 0 {
		return
	}
	if stalled >= r.plan.Wait/2 {
		r.window = 0
	}
	for _, v := range r.visits {
		switch {
		case v.stage != asked:
		case stalled >= r.plan.Wait:
			r.withdraw(v)
			v.stage, v.Mishap = over, NoRoom
		case stalled >= r.plan.Wait/3 && v.Size.GPUs > 0:
			r.withdraw(v)
			v.Size.GPUs = 0
			r.ask(v)
		}
	}
}

func (r *roster) results() (visits []Visit) {
	for _, v := range r.visits {
		visits = append(visits, v.Visit)
	}
	return visits
}
