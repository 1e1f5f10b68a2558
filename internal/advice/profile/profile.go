// Package profile says where a job's time and memory went, and which settings would do better.
//
// Start at [Of]. Each of its rules looks at one type of task, and may add a finding or propose another size for that
// type's containers. The sizes are then limited to what the nodes hold (limit.go), and become the settings.
package profile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

// A Profile is what one job's history shows.
type Profile struct {
	ID      string  `json:"id"`
	Name    string  `json:"name"`
	User    string  `json:"user"`
	State   string  `json:"state"`
	Seconds float64 `json:"seconds"`
	// StartUpSeconds is the sum of the phases before the work.
	StartUpSeconds float64   `json:"start_up_seconds"`
	Phases         []phase   `json:"phases"`
	Types          []*group  `json:"types"`
	Findings       []finding `json:"findings"`
	// Sources is where the bytes of the shared feeds' remote files came from.
	Sources account.Sources `json:"sources,omitzero"`
	// Caveats say what could not be measured or advised, and why.
	Caveats  []string  `json:"caveats"`
	Fits     []fit     `json:"fits"`
	Settings []setting `json:"settings"`
}

type phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

// A findingKind is shown to users in the JSON and CSV, so its values must not change.
type findingKind string

const (
	slowStart       findingKind = "slow_start"
	inputWait       findingKind = "input_wait"
	straggler       findingKind = "straggler"
	idleGPUs        findingKind = "idle_gpus"
	tooMuchMemory   findingKind = "too_much_memory"
	tooLittleMemory findingKind = "too_little_memory"
	tooManyCores    findingKind = "too_many_cores"
	tooFewCores     findingKind = "too_few_cores"
	strandedGPUs    findingKind = "stranded_gpus"
	noRoom          findingKind = "no_room"
)

var kindTitles = map[findingKind]string{
	slowStart:       "Slow start",
	inputWait:       "Starved of input",
	straggler:       "Straggler",
	idleGPUs:        "Idle GPUs",
	tooMuchMemory:   "Too much memory",
	tooLittleMemory: "Too little memory",
	tooManyCores:    "Too many vcores",
	tooFewCores:     "Too few vcores",
	strandedGPUs:    "Stranded GPUs",
	noRoom:          "Does not fit",
}

type finding struct {
	Kind findingKind `json:"kind"`
	// Subject is a task, a type of task, or empty for the job.
	Subject     string `json:"subject"`
	Measurement string `json:"measurement"`
	Advice      string `json:"advice"`
}

// An analysis is a profile that is being made, with what its rules need.
type analysis struct {
	Profile
	job *history.Summary
	// hardware is nil if it is not known.
	hardware *Hardware
	// stepMB is what YARN rounds memory up to a multiple of.
	stepMB int64
}

// Of profiles a job. Hardware may be nil.
func Of(job *history.Summary, hardware *Hardware) *Profile {
	a := &analysis{job: job, hardware: hardware, Profile: Profile{
		ID: job.ID, Name: job.Name, User: job.User, State: job.State, Types: groupsOf(job),
		Phases: []phase{}, Findings: []finding{}, Caveats: []string{}, Fits: []fit{}, Settings: []setting{},
		Sources: account.SumSources(job.Feeds),
	}}
	a.stepMB = a.memoryStep()
	a.checkStartUp()
	a.addGapCaveats()
	for _, g := range a.Types {
		if len(g.Tasks) > 0 {
			a.checkInput(g)
			a.checkStragglers(g)
			a.checkGPUs(g)
			a.checkMemory(g)
			a.checkCores(g)
		}
	}
	if hardware != nil {
		a.limitToNodes()
		a.fitToNodes()
	}
	a.adviseSizes()
	profile := a.Profile // a copy, so that the history can be freed
	return &profile
}

func (a *analysis) addFinding(what findingKind, subject, measurement, advice string) {
	a.Findings = append(a.Findings, finding{what, subject, measurement, advice})
}

func (a *analysis) addCaveat(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(a.Caveats, text) {
		a.Caveats = append(a.Caveats, text)
	}
}

// sawFullRun says that the job succeeded and every task of the type was measured. Only then is what they did not use
// surely not needed.
func (a *analysis) sawFullRun(g *group) bool {
	return a.job.State == string(history.Succeeded) && len(g.Tasks) >= g.Instances &&
		slices.ContainsFunc(g.Tasks, func(t task) bool { return t.isSampled }) &&
		!slices.ContainsFunc(g.Tasks, func(t task) bool { return t.Result == history.Failed || t.PeakMemoryMB == nil })
}

// addGapCaveats says what the history does not show.
func (a *analysis) addGapCaveats() {
	switch all := a.tasks(); {
	case len(all) == 0:
		a.addCaveat("No task has started, so there is nothing to measure but start-up.")
		return
	case a.job.State != string(history.Succeeded):
		a.addCaveat("The job's state is %s, so it may not have reached its peaks. Nothing is advised to shrink.",
			a.job.State)
	case !slices.ContainsFunc(all, func(t task) bool { return t.isSampled }):
		a.addCaveat("No task has a sample, as in a run of under a second. Nothing is advised to shrink.")
	default:
		for _, g := range a.Types {
			if !a.sawFullRun(g) {
				a.addCaveat("Some %s tasks failed or have no samples, so their containers are not advised to shrink.",
					g.Name)
			}
		}
	}
	if !slices.ContainsFunc(a.Types, func(g *group) bool { return g.InputWaitPercent != nil }) {
		a.addCaveat("Input wait is not measured: no task took a batch from a treadle.Feed.")
	} else if !slices.ContainsFunc(a.Types, func(g *group) bool { return g.isStarved }) {
		a.addCaveat("Input wait is the feed's alone. " +
			"A slow stage that the script adds after it, such as a map, counts as work.")
	}
}

func (p *Profile) tasks() (all []task) {
	for _, g := range p.Types {
		all = append(all, g.Tasks...)
	}
	return all
}

// A group is the tasks of one type. A measurement that is nil was not made.
type group struct {
	Name      string            `json:"name"`
	Instances int               `json:"instances"`
	Asked     jobspec.Resources `json:"asked"`
	Granted   jobspec.Resources `json:"granted"`
	Advised   jobspec.Resources `json:"advised"`
	// PeakMemoryMB and Cores are the highest task's. The percentages are means over the tasks' time.
	PeakMemoryMB     *float64 `json:"peak_memory_mb"`
	Cores            *float64 `json:"cores"`
	InputWaitPercent *float64 `json:"input_wait_percent"`
	GPUPercent       *float64 `json:"gpu_percent"`
	IdleGPUHours     *float64 `json:"idle_gpu_hours"`
	// Tasks are those that have started.
	Tasks []task `json:"tasks"`

	label               string
	inMaster, isStarved bool
	// These are the measurements behind Advised.
	memoryReason, coresReason, gpusReason string
}

func groupsOf(job *history.Summary) []*group {
	byName := map[string]*group{}
	named := func(name string) *group {
		if byName[name] == nil {
			label := cmp.Or(job.Settings["tony."+name+".node-label"], job.Settings["tony.application.node-label"])
			byName[name] = &group{Name: name, Instances: job.Instances[name], Tasks: []task{}, label: label}
		}
		return byName[name]
	}
	for _, each := range job.Types {
		g := named(each.Name)
		g.Asked, g.inMaster = each.Resources, each.InMaster
	}
	for from, to := 0, 0; from < len(job.Runs); from = to { // the runs are sorted by task
		for to = from; to < len(job.Runs) && job.Runs[to].Task == job.Runs[from].Task; to++ {
			g := named(job.Runs[to].Task.Type)
			g.Granted = cmp.Or(job.Runs[to].Resources, g.Granted)
		}
		if measured, hasStarted := measure(job, job.Runs[from:to]); hasStarted {
			g := named(measured.Task.Type)
			g.Tasks = append(g.Tasks, measured)
		}
	}
	groups := []*group{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		byName[name].summarise()
		groups = append(groups, byName[name])
	}
	return groups
}

// summarise computes the group's measurements from its tasks'.
func (g *group) summarise() {
	g.Asked = cmp.Or(g.Asked, g.Granted)
	g.Granted = cmp.Or(g.Granted, g.Asked)
	g.Instances = max(g.Instances, len(g.Tasks))
	g.Advised = g.Granted
	var waited, feedSeconds, gpuSeconds, busyGPUSeconds float64
	for _, t := range g.Tasks {
		g.PeakMemoryMB = higher(g.PeakMemoryMB, t.PeakMemoryMB)
		g.Cores = higher(g.Cores, t.Cores)
		waited += t.waitSeconds
		feedSeconds += t.feedSeconds
		gpuSeconds += t.gpuSeconds
		busyGPUSeconds += t.busyGPUSeconds
	}
	g.InputWaitPercent = ratio(100*waited, feedSeconds)
	g.GPUPercent = ratio(100*busyGPUSeconds, gpuSeconds)
	if gpuSeconds > 0 {
		g.IdleGPUHours = new((gpuSeconds - busyGPUSeconds) / 3600)
	}
}
