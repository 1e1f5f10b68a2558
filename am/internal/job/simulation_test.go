package job

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const step = 500 * time.Millisecond

// A simulatedCluster has room for some equal containers, and runners that follow the protocol. Messages are late,
// repeated or lost. At faultRate, commands fail, hang and lose their containers.
type simulatedCluster struct {
	t         *testing.T
	seed      uint64
	random    *rand.Rand
	now       time.Time
	free      int
	faultRate float64
	// crashRate is the rate at which masters are replaced.
	crashRate float64
	jobs      []*simulatedJob
	serial    int
}

type simulatedJob struct {
	*simulatedCluster
	spec     *jobspec.Spec
	machine  *Machine
	asks     []Request
	runners  []*simulatedRunner
	inFlight []message
	// results are those of each task's latest run.
	results map[jobspec.TaskID]history.Result
	finish  *Finish
	// A job that streams has workers that wait for files until they are drained, from stopAt on.
	stopAt  time.Time
	drained bool
}

type message struct {
	due   time.Time
	event Event
}

type simulatedRunner struct {
	report           control.Report
	mailbox, desired control.DesiredState
	launched, frozen bool
	// busyUntil is zero for a command that hangs.
	busyUntil, started time.Time
	// known says that the machine has heard of the grant, and lastUsed is when it last had a task in the container.
	known    bool
	lastUsed time.Time
}

func newSimulatedCluster(
	t *testing.T, seed uint64, containers int, faultRate float64, specs ...*jobspec.Spec,
) *simulatedCluster {
	c := &simulatedCluster{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0), free: containers,
		faultRate: faultRate,
	}
	for _, spec := range specs {
		j := &simulatedJob{
			simulatedCluster: c,
			spec:             spec,
			machine:          New(spec, 0, c.random.Uint64()),
			results:          map[jobspec.TaskID]history.Result{},
		}
		c.jobs = append(c.jobs, j)
		j.deliver(Start{})
	}
	return c
}

func (c *simulatedCluster) fatalf(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("seed %d, at %s: %s", c.seed, c.now.Sub(time.Unix(1, 0)), fmt.Sprintf(format, args...))
}

func (c *simulatedCluster) chance(p float64) bool { return c.random.Float64() < p }

func (c *simulatedCluster) run() {
	for slices.ContainsFunc(c.jobs, func(j *simulatedJob) bool { return j.finish == nil }) {
		c.now = c.now.Add(step)
		if c.now.Unix() > 4*3600 {
			c.fatalf("a job does not end")
		}
		// Jobs take turns at single containers, which is the worst order for gangs.
		for _, j := range c.jobs {
			if j.finish == nil {
				j.advance()
			}
		}
	}
}

func (j *simulatedJob) send(event Event, mayBeLost bool) {
	for copies := 1 + j.random.IntN(8)/7; copies > 0; copies-- {
		if !mayBeLost || !j.chance(0.1) {
			delay := time.Duration(j.random.ExpFloat64() * float64(step))
			j.inFlight = append(j.inFlight, message{j.now.Add(delay), event})
		}
	}
}

func (j *simulatedJob) streams() bool { return !j.stopAt.IsZero() }

func (j *simulatedJob) advance() {
	if len(j.asks) > 0 && j.free > 0 {
		j.serial, j.free = j.serial+1, j.free-1
		r := &simulatedRunner{}
		r.report.Container, j.runners = fmt.Sprint("c", j.serial), append(j.runners, r)
		// YARN's own protocol sees to it that no grant is lost.
		j.send(Granted{Ask: j.asks[0].Ask, Container: r.report.Container, Node: fmt.Sprint("n", j.random.IntN(3))},
			false)
		j.asks = j.asks[1:]
	}
	for _, r := range slices.Clone(j.runners) {
		j.advanceRunner(r)
	}
	for at := 0; at < len(j.inFlight); at++ {
		if each := j.inFlight[at]; !each.due.After(j.now) {
			j.inFlight, at = slices.Delete(j.inFlight, at, at+1), at-1
			j.deliver(each.event)
		}
	}
	if j.chance(j.faultRate / 20) {
		j.deliver(Abort{history.Killed, "by its user"})
	}
	if j.streams() && j.now.After(j.stopAt) && j.chance(0.2) {
		j.send(Stop{}, true)
	}
	j.deliver(Tick{})
	if j.finish == nil && j.chance(j.crashRate) {
		j.replaceMaster()
	}
}

// replaceMaster drops the requests and the messages in flight. YARN tells the next master of every container that is
// left.
func (j *simulatedJob) replaceMaster() {
	j.machine, j.asks, j.inFlight, j.drained = restored(j.t, j.machine), nil, nil, false
	var adopt Adopt
	for _, each := range j.machine.Runners() {
		if r := j.runner(each.Container); !r.launched || r.frozen {
			adopt.Lost = append(adopt.Lost, ContainerEnded{each.Container, NodeLost, "did not report"})
		}
	}
	j.deliver(adopt)
	for _, r := range slices.Clone(j.runners) {
		if j.finish == nil {
			j.deliver(Granted{Container: r.report.Container})
		}
	}
}

func (j *simulatedJob) advanceRunner(r *simulatedRunner) {
	if r.known && j.machine.byContainer[r.report.Container] != nil {
		r.lastUsed = j.now
	} else if r.known && j.now.Sub(r.lastUsed) > reportGrace+2*step {
		j.fatalf("%s has no task, and is still held", r.report.Container)
	}
	if r.launched && j.chance(j.faultRate) {
		j.remove(r)
		j.send(ContainerEnded{r.report.Container, Loss(j.random.IntN(5)), "ended"}, true)
		return
	}
	r.frozen = r.frozen || j.chance(j.faultRate/2)
	if !r.launched || r.frozen {
		return
	}
	if !j.chance(0.2) {
		r.desired, r.report.AckedVersion = r.mailbox, r.mailbox.Version
	}
	report := &r.report
	report.Address = report.Container + ":1"
	switch {
	case r.desired.Leave:
		j.remove(r)
		j.send(ContainerEnded{report.Container, Unexplained, "exited"}, true)
		return
	case r.desired.Run > report.Run:
		if report.Run > 0 && report.End == nil {
			j.fatalf("%s is to run again before its run has ended", report.Task)
		}
		report.Run, report.End, report.Failure, report.Activity = r.desired.Run, nil, nil, control.Activity{}
		r.started, r.busyUntil = j.now, j.now.Add(time.Duration(j.random.IntN(20))*time.Second)
		if j.spec.Type(report.Task.Type).Role != jobspec.Tracked || j.chance(10*j.faultRate) {
			r.busyUntil = time.Time{}
		}
	case report.Run == 0 || report.End != nil:
	case report.Failure != nil:
		report.End = &control.End{Exit: report.Failure}
	case r.desired.Stop && j.chance(0.5):
		report.End = &control.End{Exit: &history.Exit{Code: 143}, Stopped: true}
	case j.chance(j.faultRate):
		report.Failure = &history.Exit{Code: 1}
	case j.streams() && report.Task.Type == jobspec.Worker && !r.busyUntil.IsZero() && (!r.desired.Drain || !j.drained):
		report.Activity = control.Activity{Idle: j.now.Sub(r.started), Watching: true}
	case r.busyUntil.IsZero():
		report.Activity.Idle = j.now.Sub(r.started)
	case j.now.After(r.busyUntil):
		report.End = &control.End{Exit: &history.Exit{}}
	}
	j.send(Reported(*report), true)
}

func (j *simulatedJob) remove(r *simulatedRunner) {
	if at := slices.Index(j.runners, r); at >= 0 {
		j.runners, j.free = slices.Delete(j.runners, at, at+1), j.free+1
	}
}

// runner returns a placeholder for a container that has gone.
func (j *simulatedJob) runner(container string) *simulatedRunner {
	if at := slices.IndexFunc(j.runners, func(r *simulatedRunner) bool {
		return r.report.Container == container
	}); at >= 0 {
		return j.runners[at]
	}
	return &simulatedRunner{}
}

func (j *simulatedJob) deliver(event Event) {
	if grant, ok := event.(Granted); ok && !j.runner(grant.Container).known {
		j.runner(grant.Container).known, j.runner(grant.Container).lastUsed = true, j.now
	}
	for _, action := range j.machine.Handle(j.now, event) {
		if j.finish != nil {
			j.fatalf("%#v follows Finish", action)
		}
		j.perform(action)
	}
}

func (j *simulatedJob) perform(action Action) {
	switch action := action.(type) {
	case Request:
		j.asks = append(j.asks, action)
	case Withdraw:
		j.asks = slices.DeleteFunc(j.asks, func(r Request) bool { return r.Ask == action.Ask })
	case Launch:
		if slices.ContainsFunc(j.runners, func(r *simulatedRunner) bool {
			return r.report.Task == action.Task && !r.mailbox.Leave
		}) {
			j.fatalf("%s has two containers", action.Task)
		}
		j.runner(action.Container).report.Task, j.runner(action.Container).launched = action.Task, true
	case SetDesiredState:
		for kind, addresses := range action.Cluster.Addresses() {
			if len(addresses) != j.spec.Type(kind).Instances {
				j.fatalf("a task is told of the cluster %v", action.Cluster.Addresses())
			}
		}
		if j.drained && !action.Drain && !action.Leave && action.Version > j.runner(action.Container).mailbox.Version {
			j.fatalf("%s is not told that the job is stopping", action.Container)
		}
		j.runner(action.Container).mailbox = action.DesiredState
	case Drain:
		if j.drained {
			j.fatalf("the feeds are drained twice")
		}
		j.drained = true
	case Release:
		j.remove(j.runner(action.Container))
		j.send(ContainerEnded{action.Container, NodeLost, "was released"}, true)
	case Record:
		if action.Kind == history.TaskStarted && j.faultRate == 0 && j.spec.CommandTimeout == 0 && action.Restarts > 0 {
			j.fatalf("%s is started again, though it has not failed", action.Task)
		}
		if action.Kind == history.TaskEnded || action.Kind == history.TaskStarted {
			j.results[action.Task] = action.Result
		}
	case Finish:
		j.finish = &action
		j.checkEnd()
	}
}

func (j *simulatedJob) checkEnd() {
	if len(j.asks) > 0 {
		j.fatalf("%v are still asked for", j.asks)
	}
	for _, r := range slices.Clone(j.runners) {
		if r.known && !r.mailbox.Leave {
			j.fatalf("%s of %s was neither released nor told to leave", r.report.Container, r.report.Task)
		}
		j.remove(r)
	}
	for _, task := range j.spec.Tasks(func(t jobspec.TaskType) bool { return t.Role == jobspec.Tracked && t.Vital }) {
		if result := j.results[task]; j.finish.Result == history.Succeeded && result != history.Succeeded &&
			(result != history.Stopped || j.spec.IsChief(task)) {
			j.fatalf("the job has succeeded, though the result of %s is %q", task, result)
		}
	}
}

// No job here has a time limit of its own, so each must end by the machine's rules.
func TestEveryJobEndsAndLeaksNoContainer(t *testing.T) {
	t.Parallel()
	options := []string{
		"tony.ps.instances=1", "tony.chief.instances=1", "tony.evaluator.instances=1", "tony.tensorboard.instances=1",
		"tony.am.retry-count=2", "treadle.worker.max-restarts=2", "treadle.tensorboard.max-restarts=1",
		"treadle.max-interruptions=2",
		"tony.application.fail-on-worker-failure-enabled=false", "tony.application.distributed-mode=FCFS",
		"tony.application.enable-preprocess=true", "tony.application.prepare-stage=evaluator,ps",
		"tony.worker.timeout=15s",
		"treadle.ps.in-am=true",
	}
	results := map[history.Result]int{}
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 1))
		keys := slices.DeleteFunc(slices.Clone(options), func(string) bool { return random.IntN(2) == 0 })
		spec := specOf(t, append(keys, "tony.worker.instances=3", "treadle.stall.timeout=20s",
			"treadle.stall.fail=true", "tony.container.registration.timeout=30s")...)
		c := newSimulatedCluster(t, seed, 8, []float64{0, 0.002, 0.01}[seed%3], spec)
		if seed%5 < 2 {
			c.crashRate = 0.03
		}
		if seed%4 == 0 {
			c.jobs[0].stopAt = c.now.Add(time.Duration(random.IntN(90)) * time.Second)
		}
		c.run()
		results[c.jobs[0].finish.Result]++
		if c.faultRate == 0 && c.jobs[0].finish.Result != history.Succeeded && spec.CommandTimeout == 0 {
			c.fatalf("a job without faults has ended with %+v", c.jobs[0].finish)
		}
	}
	if len(results) != 3 {
		t.Errorf("the simulation reached only %v", results)
	}
}

func TestJobsThatEachNeedMostOfTheClusterAllFinish(t *testing.T) {
	t.Parallel()
	spec := specOf(t, "tony.worker.instances=6")
	for seed := range uint64(200) {
		c := newSimulatedCluster(t, seed, 10, 0, slices.Repeat([]*jobspec.Spec{spec}, 2+int(seed%3))...)
		c.run()
		for _, j := range c.jobs {
			if j.finish.Result != history.Succeeded {
				c.fatalf("a job has ended with %+v", j.finish)
			}
		}
	}
}
