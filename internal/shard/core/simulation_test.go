package core

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

var (
	seeds    = flag.Uint64("seeds", 200, "how many seeds the simulation runs")
	onlySeed = flag.Int64("seed", -1, "run the simulation with this seed alone, and print its calls")
)

// A simulation is a few jobs in a row, each of which carries on where the one before was last saved.
func TestSimulation(t *testing.T) {
	if *onlySeed >= 0 {
		newSimulation(t, uint64(*onlySeed)).run()
		return
	}
	for seed, failures := uint64(0), 0; seed < *seeds && failures < 10; seed++ {
		if !newSimulation(t, seed).run() {
			failures++
		}
	}
}

type fault int

const (
	peek fault = iota
	quit
	loneRestart
	departure
	lostResponse
	newMasterFault
	stopFault
	crash
	faults
)

var faultNames = [faults]string{"peek", "quit", "restart", "depart", "lose", "master", "stop", "crash"}

// splits can be shared by any number of members that a job may have.
const splits, maxMembers = 12, 4

type row struct {
	epoch, split int
	number       int64
}

type simulation struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand

	config                Config
	epochs, epochsPerLoop int
	batchSize, prefetch   int
	splitRows             [splits]int64
	// The script has fetched lookAhead batches more than it has trained on. isUntold says that its feed cannot know.
	lookAhead int
	isUntold  bool
	// isCoupled says that no member gets past a step before all have it, as in all-reduce.
	isCoupled  bool
	savesEvery int
	allows     [faults]bool
	rarity     int

	stored *fakeStorage
	// saved is the latest position, and isRedealt says that the number of members has changed.
	saved     *plan.Position
	isRedealt bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{
		t: t, seed: seed, random: random, epochs: 1, epochsPerLoop: 1, batchSize: 1 + random.IntN(4),
		prefetch: 1 + random.IntN(3), lookAhead: random.IntN(3), isUntold: random.IntN(3) == 0,
		savesEvery: 6, rarity: 1, stored: &fakeStorage{},
	}
	s.config = Config{Inputs: [][]string{{"data"}}, Tail: []Tail{Keep, Keep, Pad, Drop}[random.IntN(4)]}
	switch random.IntN(6) {
	case 0, 1:
		s.config.Ledger, s.config.Window = "ledger", random.IntN(2)
		if s.config.Tail == Drop {
			s.config.Tail = Pad
		}
	case 2:
		s.config.Output.Path, s.config.Tail, s.stored.isFinished = "results", Keep, make([]bool, splits)
	default:
		s.epochs = 1 + random.IntN(3)
		s.epochsPerLoop = []int{1, s.epochs}[random.IntN(2)]
	}
	if s.config.HasPieces() && random.IntN(2) == 0 {
		s.config.Watch = true
		s.config.Ledger = s.config.Ledger[:random.IntN(2)*len(s.config.Ledger)]
		s.stored.isFinished = nil
	}
	s.isCoupled = s.config.isInStep() && (s.config.IsStream() || random.IntN(2) == 0)
	for i, most := 0, 2+random.Int64N(10); i < splits; i++ {
		s.splitRows[i] = random.Int64N(most)
	}
	for each := range faults {
		s.allows[each] = random.IntN(5) < 2
	}
	s.allows[peek] = s.allows[peek] && !s.hasResults()
	return s
}

func (s *simulation) hasResults() bool { return s.config.Output.Path != "" }

// isForgetful says that nothing is stored of the files that a watch has seen.
func (s *simulation) isForgetful() bool {
	return s.config.Watch && s.config.Ledger == "" && !s.hasResults()
}

func (s *simulation) happens(what fault, oneIn int) bool {
	return s.allows[what] && s.random.IntN(oneIn*s.rarity) == 0
}

// A violation ends a simulation. It is a panic, since it may come from a coroutine.
type violation string

func (s *simulation) failf(format string, values ...any) {
	panic(violation(fmt.Sprintf(format, values...)))
}

func (s *simulation) tracef(format string, values ...any) {
	if *onlySeed >= 0 {
		fmt.Printf(format+"\n", values...)
	}
}

func (s *simulation) String() string {
	words := []string{string(s.config.Tail), s.config.Ledger + s.config.Output.Path}
	if s.config.Watch {
		words = append(words, "watch")
	}
	for each, isAllowed := range s.allows {
		if isAllowed {
			words = append(words, faultNames[each])
		}
	}
	return fmt.Sprintf("%s, %d epochs by %d", strings.Join(words, " "), s.epochs, s.epochsPerLoop)
}

func (s *simulation) run() (isRight bool) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case violation:
			s.t.Errorf("-seed=%d (%s): %s", s.seed, s, failure)
		default:
			s.t.Errorf("-seed=%d (%s): %v\n%s", s.seed, s, failure, debug.Stack())
		}
	}()
	var last *job
	for range 3 {
		last = s.newJob(last)
		last.run()
	}
	return true
}

// rowsOf returns the rows of a run, in order.
func (s *simulation) rowsOf(epoch int, run plan.Run) (rows []row) {
	var at int64
	for split := run.First; split < run.End; split++ {
		for number := range s.splitRows[split] {
			if at >= run.Skip && run.Stripe.Keeps(at) {
				rows = append(rows, row{epoch, split, number})
			}
			at++
		}
	}
	return rows
}

// rowsAfter returns how often each row comes after a position, or after none.
func (s *simulation) rowsAfter(at *plan.Position) map[row]int {
	counts := map[row]int{}
	for epoch := range s.epochs {
		runs := []plan.Run{{End: splits}}
		switch {
		case at == nil:
		case at.Stream != nil:
			runs = append(slices.Clone(at.Stream.Runs), plan.Run{First: at.Stream.Next, End: splits})
		case epoch < at.Epoch:
			continue
		default:
			if i := slices.IndexFunc(at.Begun, func(left plan.Remainder) bool { return left.Epoch == epoch }); i >= 0 {
				runs = slices.Concat(at.Begun[i].Shares...)
			}
		}
		for _, run := range runs {
			for _, each := range s.rowsOf(epoch, run) {
				counts[each]++
			}
		}
	}
	return counts
}

// A job is one run of all members, until they end or crash.
type job struct {
	*simulation
	*master
	truth
	loaded *plan.Position
	// Each task has so many of the processes.
	ranks     int
	processes []*process
	loops     []*loop
	// idle counts the turns since anything has moved, which was at movedAt.
	idle    int
	movedAt time.Time
	// hasDeserter says that a member has quit a loop or failed for good.
	hasDeserter, hasCrashed bool
}

// newJob retries a job that has crashed, or submits another.
func (s *simulation) newJob(last *job) *job {
	j := &job{simulation: s, loaded: s.saved}
	if s.config.IsStream() && s.random.IntN(2) == 0 {
		j.loaded = nil // the ledger alone says what is left
	}
	if s.isForgetful() {
		*s.stored = fakeStorage{}
	}
	members := 1 + s.random.IntN(maxMembers)
	if last != nil && s.random.IntN(2) == 0 {
		members = len(last.processes)
	}
	j.ranks = 1
	if count := 1 + s.random.IntN(members); members%count == 0 && s.random.IntN(2) == 0 {
		j.ranks = count
	}
	s.isRedealt = j.loaded != nil && (s.isRedealt || members != len(last.processes))
	j.truth = j.newTruth()
	if last != nil && last.hasCrashed && members == len(last.processes) && j.ranks == last.ranks && !last.state.IsStopping() {
		j.master, j.earlierRows, j.isRetry = last.master, last.earlierRows+last.deliveries, true
		j.change((*State).Reset)
		j.opening = nil
	} else {
		layout := plan.Layout{Method: plan.Sampled, Splits: splits, Lanes: 1, Shares: 1}
		if splits%2 == 0 { // members can choose among these
			layout.Method = plan.Dealt
		}
		layout.Rows = int64(len(s.rowsOf(0, plan.Run{End: splits})))
		j.master = newMaster([]string{"a", "b", "c", "d"}[:members/j.ranks], layout, s.stored)
	}
	s.tracef("\n%d members, %d to a task, load %s; splits have %v rows, and batches %d", members, j.ranks, encoded(j.loaded), s.splitRows, s.batchSize)
	for member := range members {
		j.processes = append(j.processes, j.start(member))
	}
	j.noteMove()
	return j
}

func (j *job) noteMove() { j.idle, j.movedAt = 0, j.now }

func (j *job) run() {
	defer func() {
		for _, each := range j.processes {
			each.kill()
		}
	}()
	for turn := 0; slices.ContainsFunc(j.processes, func(p *process) bool { return !p.isDone }); turn++ {
		j.idle++
		if j.idle%200 == 0 {
			j.wait(5 * time.Second)
		}
		if j.now.Sub(j.movedAt) > 2*peerTimeout || turn > 100_000*j.epochs {
			j.failf("the job is stuck")
		}
		j.moveStorage()
		if p := j.processes[j.random.IntN(len(j.processes))]; !p.isDone {
			j.move(p)
		}
		if j.idle < 20 {
			j.disturb()
		}
	}
	j.checkEnd()
}

func (j *job) move(p *process) {
	l, choice := p.loop, j.random.IntN(8)
	switch {
	case choice < 4 || l == nil || l.Members == 0 || l.hasLeft || l.hasHungUp:
		p.resume()
	case choice < 7:
		l.moveScript()
	default:
		l.moveReport()
	}
}

func (j *job) moveStorage() {
	switch {
	case j.random.IntN(10) > 0:
	case len(j.opening) > 0:
		j.open()
	case j.filling() == nil:
	case j.config.Watch && j.state.IsStopping():
		j.fill(nil)
	case len(j.isFinished) < splits:
		j.arrive(1 + j.random.IntN(splits-len(j.isFinished)))
		j.tracef("there are %d pieces", len(j.isFinished))
	case !j.config.Watch:
		j.fill(nil)
	case j.idle > 50: // only a stop ends a watch
		j.tracef("stop")
		j.stop()
	}
}

func (j *job) disturb() {
	p := j.processes[j.random.IntN(len(j.processes))]
	switch {
	case j.happens(newMasterFault, 100):
		j.tracef("a new master")
		j.replaceMaster()
	case j.happens(newMasterFault, 200):
		j.save()
		j.twin = j.load()
		for number, each := range j.state.Supplies {
			j.twin.Supplies[number].storing = each.storing
		}
	case j.happens(stopFault, 500):
		j.tracef("stop")
		j.stop()
	case j.happens(crash, 500):
		j.hasCrashed = true
		for _, each := range j.processes {
			if !each.isDone {
				j.killTask(each.task)
				j.change(func(s *State) { s.Depart(each.task, true) })
			}
		}
	case p.isDone || len(j.loops) > 200: // a script that keeps restarting would never end
	case j.happens(departure, 400):
		j.killTask(p.task)
		j.hasDeserter, j.mayLackRows = true, true
		j.change(func(s *State) { s.Depart(p.task, true) })
	case !j.config.isInStep() && (len(j.processes) > 1 || j.loaded == nil) && j.happens(loneRestart, 150):
		j.killTask(p.task)
		j.change(func(s *State) { s.Restart(p.task) })
		for _, each := range j.ranksOf(p.task) {
			j.processes[each.member] = j.start(each.member)
		}
	}
}

func (j *job) ranksOf(task int) []*process { return j.processes[task*j.ranks:][:j.ranks] }

// killTask ends all of a task's ranks, as their launcher does when one of them fails.
func (j *job) killTask(task int) {
	for _, each := range j.ranksOf(task) {
		if !each.isDone {
			each.kill()
			each.end()
		}
	}
}

// try sends a request once. It returns ErrNotYet also if the response is lost.
func (j *job) try(from *loop, sent *call) (Response, error) {
	wakes := j.wakes
	response, err := j.serve(from.task, sent.Request)
	if errors.Is(err, ErrNotYet) {
		j.write()
		sent.wakes, sent.time = j.wakes, j.now
		return response, err
	}
	if *onlySeed >= 0 {
		j.tracef("%d %s\n    %s %v", from.member, encoded(sent.Request), encoded(response), err)
	}
	if sent.wakes == wakes && sent.time.Equal(j.now) {
		j.failf("nothing has woken %s, which can now be answered", encoded(sent.Request))
	}
	sent.time = time.Time{}
	if sent != from.report {
		j.noteMove()
	}
	j.noteAnswer(from, sent.Request, response)
	switch {
	case j.happens(newMasterFault, 100):
		j.tracef("a new master, before the writes and the response")
		j.replaceMaster()
		return Response{}, ErrNotYet
	case j.happens(newMasterFault, 30):
		j.tracef("a snapshot, before the entry")
		j.save()
	}
	j.write()
	if j.happens(lostResponse, 8) {
		j.tracef("lost")
		return Response{}, ErrNotYet
	}
	if err == nil {
		j.keep(from.task, sent.Request, response)
		j.noteAcknowledged(from, sent.Progress)
		from.acknowledge(sent.Progress)
	}
	return response, err
}

// isAhead says that a member has to wait for its peers to take so many steps.
func (j *job) isAhead(own *loop, steps int) bool {
	return j.isCoupled && slices.ContainsFunc(j.processes, func(peer *process) bool {
		l := peer.loop
		if peer.isDone || peer.number > own.Iteration {
			return false
		}
		return l == nil || l.Members == 0 || l.Iteration < own.Iteration || l.peeks && !l.isReading() || l.taken < steps
	})
}

// maySave is false once an iteration may have been given up, since a position does not go back to that.
func (j *job) maySave() bool {
	return !j.hasResults() && !j.isForgetful() && (!j.hasDeserter || j.epochs == j.epochsPerLoop)
}
