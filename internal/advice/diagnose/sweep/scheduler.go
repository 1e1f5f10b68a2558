package sweep

import (
	"errors"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

const (
	// fanOut is the number of earlier probes with which each probe exchanges calls. So the number of calls grows only
	// as the number of nodes does, and the probes need not all run at once. Yet the calls connect all nodes, so a
	// partition of the network fails at least one.
	fanOut = 8
	// gracePeriod lets a probe report its own timeout, and its peers', before the master gives up on it.
	gracePeriod = 30 * time.Second
)

type stage int

const (
	asked stage = iota
	starting
	checking
	// A probe that is waitingForPeers has finished its checks, and stays to answer its peers' calls.
	waitingForPeers
	finished
)

// A nodeProbe is the scheduler's state of one target.
type nodeProbe struct {
	Outcome
	Target
	index int
	stage stage
	since time.Time // when it entered its stage or, while waitingForPeers, last got a new peer
	ask   int64
	grant yarn.Container
	// peers are the probes that it calls, and that call it.
	peers []*nodeProbe
}

// A scheduler makes the master's decisions. It does no I/O, and is told the time.
type scheduler struct {
	config      Config
	probes      []*nodeProbe
	byAsk       map[int64]*nodeProbe
	byContainer map[string]*nodeProbe
	lastAsk     int64
	// listening are the probes that take calls, oldest first. The last window of them are kept running, as peers for
	// the probes that have yet to start.
	listening []*nodeProbe
	window    int
	// progressed is when a probe last got a container or finished its checks.
	progressed time.Time

	// These are for the master to take, and send to YARN.
	asks     []yarn.Ask
	releases []yarn.ContainerID
}

func newScheduler(config Config, now time.Time) *scheduler {
	s := &scheduler{
		config: config, byAsk: map[int64]*nodeProbe{}, byContainer: map[string]*nodeProbe{}, window: fanOut,
		progressed: now,
	}
	for index, target := range config.Targets {
		n := &nodeProbe{Target: target, index: index}
		s.probes = append(s.probes, n)
		s.ask(n)
	}
	return s
}

func (s *scheduler) ask(n *nodeProbe) {
	s.lastAsk++
	n.ask = s.lastAsk
	s.byAsk[n.ask] = n
	s.asks = append(s.asks, yarn.Ask{ID: n.ask, Resources: n.Size, Label: n.Label, Node: &n.Node})
}

func (s *scheduler) cancelAsk(n *nodeProbe) {
	delete(s.byAsk, n.ask)
	s.asks = append(s.asks, yarn.Ask{ID: n.ask, Cancel: true})
}

// granted says whether the container is to be started.
func (s *scheduler) granted(container yarn.Container, now time.Time) bool {
	n := s.byAsk[container.AskID]
	delete(s.byAsk, container.AskID)
	if n == nil || container.NodeAddress != n.Node.Address {
		s.releases = append(s.releases, container.ID)
		if n != nil {
			s.ask(n) // another NodeManager of that host has answered
		}
		return false
	}
	n.stage, n.since = starting, now
	n.grant = container
	n.Container = container.ID.String()
	s.progressed = now
	s.byContainer[n.Container] = n
	return true
}

// refused handles an ask that the ResourceManager has rejected. An ask with a GPU is made again without, since the
// queue may only lack GPUs.
func (s *scheduler) refused(ask int64, reason string) {
	n := s.byAsk[ask]
	delete(s.byAsk, ask)
	switch {
	case n == nil:
	case n.Size.GPUs > 0:
		n.Size.GPUs = 0
		s.ask(n)
	default:
		n.stage = finished
		n.Failure, n.Cause = Refused, reason
	}
}

func (s *scheduler) ended(container yarn.ContainerID, reason FailureReason, exitStatus int, cause string) {
	if n := s.byContainer[container.String()]; n != nil && n.stage != finished {
		n.Failure, n.ExitStatus, n.Cause = reason, exitStatus, cause
		s.release(n)
	}
}

func (s *scheduler) release(n *nodeProbe) {
	n.stage = finished
	s.releases = append(s.releases, n.grant.ID)
	s.listening = slices.DeleteFunc(s.listening, func(other *nodeProbe) bool { return other == n })
}

var errReleased = errors.New("this probe is no longer wanted")

// register answers a probe's first call, and pairs it with the latest probes that are listening.
func (s *scheduler) register(registration probe.Registration, now time.Time) (probe.Config, error) {
	n := s.byContainer[registration.Container]
	if n == nil || n.stage == finished {
		return probe.Config{}, errReleased
	}
	if n.stage == starting {
		n.stage, n.since = checking, now
		n.Address = registration.Address
		n.ClockAhead = registration.Clock.Sub(now)
		n.Reached = map[int]string{}
		for _, peer := range s.listening[max(0, len(s.listening)-fanOut):] {
			n.peers = append(n.peers, peer)
			peer.peers = append(peer.peers, n)
			if peer.stage == waitingForPeers {
				peer.since = now
			}
		}
		s.listening = append(s.listening, n)
	}
	return probe.Config{
		Offered: n.Node.Total, Granted: n.grant.Resources, Paths: s.config.Paths, Limit: s.config.Limit,
	}, nil
}

// sync records a probe's findings and calls, and returns the peers that it is to call.
func (s *scheduler) sync(state probe.State, now time.Time) (peers []probe.Peer, _ error) {
	n := s.byContainer[state.Container]
	if n == nil || n.stage == starting || n.stage == finished {
		return nil, errReleased
	}
	if state.Findings != nil && n.stage == checking {
		n.Findings = *state.Findings
		if n.Findings.Complete {
			n.stage, n.since = waitingForPeers, now
			s.progressed = now
		}
	}
	for _, peer := range n.peers {
		if peer.stage == finished {
			continue
		}
		if problem, tried := state.Reached[peer.Container]; tried {
			n.Reached[peer.index] = problem
		}
		peers = append(peers, probe.Peer{Container: peer.Container, Address: peer.Address})
	}
	return peers, nil
}

// awaits says whether a call from one probe to another is still to be reported.
func (n *nodeProbe) awaits(peer *nodeProbe) bool {
	_, tried := n.Reached[peer.index]
	return !tried && peer.stage != finished
}

func (s *scheduler) count(stages ...stage) (count int) {
	for _, n := range s.probes {
		if slices.Contains(stages, n.stage) {
			count++
		}
	}
	return count
}

// tick enforces the time limits, and releases the probes that are no longer needed.
func (s *scheduler) tick(now time.Time) {
	s.makeRoom(now.Sub(s.progressed))
	for _, n := range s.probes {
		switch waited := now.Sub(n.since); {
		case n.stage == starting && waited > s.config.Limit:
			s.ended(n.grant.ID, NotStarted, 0, "")
		case n.stage == checking && waited > s.config.Limit+gracePeriod,
			n.stage == waitingForPeers && waited > gracePeriod && slices.ContainsFunc(n.peers, n.awaits):
			s.ended(n.grant.ID, TooSlow, 0, "")
		}
	}
	kept := 0
	if s.count(starting) > 0 {
		kept = max(s.window, 1)
	} else if s.count(asked) > 0 {
		kept = s.window
	}
	for _, n := range slices.Clone(s.listening[:max(0, len(s.listening)-kept)]) {
		hasCallsLeft := func(peer *nodeProbe) bool {
			return peer.stage != finished && (n.awaits(peer) || peer.awaits(n))
		}
		if n.stage == waitingForPeers && !slices.ContainsFunc(n.peers, hasCallsLeft) {
			s.release(n)
		}
	}
}

// makeRoom asks for less and less while nothing is granted. The queue may lack what the waiting probes hold, so fewer
// of those are kept, or it may lack GPUs, so the asks drop them. After the whole Wait it gives up on the nodes.
func (s *scheduler) makeRoom(stalled time.Duration) {
	if s.count(asked) == 0 {
		return
	}
	if stalled >= s.config.Wait/6 {
		s.window = min(s.window, 1)
	}
	if s.count(starting, checking) > 0 {
		return
	}
	if stalled >= s.config.Wait/2 {
		s.window = 0
	}
	for _, n := range s.probes {
		switch {
		case n.stage != asked:
		case stalled >= s.config.Wait:
			s.cancelAsk(n)
			n.stage, n.Failure = finished, NoRoom
		case stalled >= s.config.Wait/3 && n.Size.GPUs > 0:
			s.cancelAsk(n)
			n.Size.GPUs = 0
			s.ask(n)
		}
	}
}

func (s *scheduler) outcomes() (outcomes []Outcome) {
	for _, n := range s.probes {
		outcomes = append(outcomes, n.Outcome)
	}
	return outcomes
}
