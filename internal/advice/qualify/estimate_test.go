package qualify

import (
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func expectCaveat(t *testing.T, a *app, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(a.Caveats, " "), words) {
		t.Errorf("%s lacks the caveat %q: %q", a.ID, words, a.Caveats)
	}
}

func TestARunOnCPUsGivesACeilingAndNoEstimate(t *testing.T) {
	_, apps := rank(t, Options{}, anHour("a"))
	a := apps["a"]
	expect(t, a.Queued, 1000, measured)
	expect(t, a.Duration, hour, measured)
	expect(t, a.StartUp, 120, measured)
	expect(t, a.InputWait, 240, measured)
	expect(t, a.Ceiling, 10, atMost)
	expectNone(t, a.Speedup, a.GPUDuration, a.Savings, a.Cost, a.BreakEven, a.Frequency, a.IdleHours)
	expectRecommendations(t, a, insufficientData, insufficientData)
}

func TestBreakEven(t *testing.T) {
	_, apps := rank(t, priced, anHour("a"))
	a := apps["a"]
	expect(t, a.Cost, 0.8, measured)
	expect(t, a.BreakEven, 3, assumed)
	expect(t, a.ModelBreakEven, 3240.0/(1200-360), assumed)
	expect(t, a.SavingsCeiling, 70, atMost)
	expectNone(t, a.Speedup, a.Savings)
	expectRecommendations(t, a, insufficientData, insufficientData)

	for _, each := range []struct {
		options         Options
		cost, breakEven float64
	}{
		{Options{Prices: Prices{VCore: 0.1, GPU: 0.8, CPUDiscount: 50}}, 0.4, 6},
		{Options{Prices: Prices{VCore: 0.1, GPU: 0.8, GPUDiscount: 75}}, 0.8, 0.75},
		{Options{Prices: Prices{VCore: 0.1, GPU: 0.8, GlobalDiscount: 25}}, 0.6, 3},
		{Options{Prices: Prices{VCore: 0.1, Gigabyte: 0.2, GPU: 0.8}}, 1.6, 2},
		{Options{Prices: priced.Prices, GPUsPerWorker: 2}, 0.8, 5},
	} {
		_, apps := rank(t, each.options, anHour("a"))
		expect(t, apps["a"].Cost, each.cost, measured)
		expect(t, apps["a"].BreakEven, each.breakEven, assumed)
	}
}

func TestACeilingRulesAJobOut(t *testing.T) {
	starved, hopeless := anHour("starved"), anHour("hopeless")
	starved.usage.InputWaitSeconds, hopeless.usage.InputWaitSeconds = 1680, 2880
	_, apps := rank(t, priced, starved, hopeless)
	expect(t, apps["starved"].Ceiling, 2, atMost)
	expect(t, apps["starved"].SavingsCeiling, -50, atMost)
	expectNone(t, apps["starved"].ModelBreakEven)
	expectRecommendations(t, apps["starved"], insufficientData, notRecommended)
	expectCaveat(t, apps["starved"], "would starve a GPU")
	expect(t, apps["hopeless"].Ceiling, 1.2, atMost)
	expectRecommendations(t, apps["hopeless"], notRecommended, notRecommended)
}

func TestAStatedSpeedupShortensOnlyTheComputing(t *testing.T) {
	options := priced
	options.Speedups, options.Frequency = []string{"9", "a=b=1e6", "slow=2x"}, 10
	named := anHour("named")
	named.name = "a=b"
	_, apps := rank(t, options, anHour("a"), named, anHour("slow"))
	a := apps["a"]
	expect(t, a.GPUDuration, 720, assumed)
	expect(t, a.Speedup, 5, assumed)
	expect(t, a.GPUCost, 0.48, assumed)
	expect(t, a.Savings, 40, assumed)
	expect(t, a.AnnualSavings, 120*0.32, assumed)
	expectRecommendations(t, a, stronglyRecommended, stronglyRecommended)
	expect(t, apps["named"].Speedup, hour/360.00324, assumed)
	expect(t, apps["slow"].Savings, -65, assumed)
	expectRecommendations(t, apps["slow"], recommended, notRecommended)

	options.StrongSavings = 41
	_, apps = rank(t, options, anHour("a"), named, anHour("slow"))
	expectRecommendations(t, apps["a"], stronglyRecommended, recommended)
}

func TestWithoutAFeedInputWaitIsUnknown(t *testing.T) {
	_, apps := rank(t, Options{}, testJob{id: "a", runs: hour - 60})
	expectNone(t, apps["a"].InputWait)
	expect(t, apps["a"].StartUp, 60, atLeast)
	expect(t, apps["a"].Ceiling, 60, atMost)
	expectCaveat(t, apps["a"], "no Treadle feed")
}

func TestOnlyWorkersGetGPUsAndOnlyWhileTheyRun(t *testing.T) {
	s := anHour("a").summary()
	s.Master = jobspec.Resources{VCores: 3}
	s.Types = []history.TaskType{{Name: jobspec.ParameterServer, InMaster: true}}
	for _, other := range []string{jobspec.ParameterServer, jobspec.Chief} {
		run := s.Runs[0]
		run.Task.Type, run.Resources.VCores, run.Usage = other, 2, history.Usage{}
		s.Runs = append(s.Runs, run)
	}
	_, apps := rankSummaries(t, priced, s)
	expect(t, apps["a"].Cost, 1.3, measured)
	expect(t, apps["a"].BreakEven, 2.9/1.3, assumed)

	// An hour of preparation on 8 vcores costs 0.8 either way, so the training must still fit into 1200 s.
	s = anHour("b").summary()
	start := s.Runs[0].Allocated
	s.Runs = append(s.Runs, history.Run{
		RunID: history.RunID{Task: jobspec.TaskID{Type: "prepare"}}, Resources: jobspec.Resources{VCores: 8},
		Allocated: at(1000 - hour), Started: at(1000 - hour), Ended: start, Result: history.Succeeded,
	})
	s.Phases = []history.Phase{{Name: history.Launching, Start: at(1000 - hour)}}
	_, apps = rankSummaries(t, priced, s)
	expect(t, apps["b"].BreakEven, 7200.0/4800, assumed)
	expect(t, apps["b"].SavingsCeiling, 35, atMost)
}

func TestRunsThatCannotBeJudged(t *testing.T) {
	for reason, spoil := range map[string]func(*history.Summary){
		"It failed":        func(s *history.Summary) { s.State = string(history.Failed) },
		"killed":           func(s *history.Summary) { s.State = string(history.Killed) },
		"still running":    func(s *history.Summary) { s.State, s.End = history.Running, nil },
		"no end":           func(s *history.Summary) { *s = *history.Summarise(nil, nil) },
		"started again":    func(s *history.Summary) { s.Runs[1].Restarts = 1 },
		"Tasks failed":     func(s *history.Summary) { s.Runs[1].Result = history.Failed },
		"watched a folder": func(s *history.Summary) { s.Runs[0].Usage.Watches = true },
		"does not show":    func(s *history.Summary) { s.Runs = nil },
		"on GPUs already":  func(s *history.Summary) { s.Runs[0].Resources.GPUs = 1 },
	} {
		s, options := anHour("a").summary(), priced
		spoil(s)
		options.Speedups = []string{"9"}
		ranking, _ := rankSummaries(t, options, s)
		a := ranking.Apps[0]
		expectRecommendations(t, a, notApplicable, notApplicable)
		expectNone(t, a.Ceiling, a.Speedup, a.Savings)
		if text := ranking.Document().Text(); !strings.Contains(a.Finding, reason) || strings.Contains(text, "NaN") {
			t.Errorf("%q is not the reason %q in:\n%s", a.Finding, reason, text)
		}
	}
}

func TestAJobThatHasRunBothWays(t *testing.T) {
	options := priced
	options.Speedups = []string{"2"}
	_, apps := rank(t, options, anHour("a"), onGPUs("g", "a"))
	a := apps["a"]
	expect(t, a.Speedup, 6, measured)
	expect(t, a.GPUCost, 0.4, measured)
	expect(t, a.Savings, 50, measured)
	expect(t, a.BreakEven, 3, measured)
	expectRecommendations(t, a, stronglyRecommended, stronglyRecommended)
	if a.GPURun != "g" || len(a.Caveats) > 0 {
		t.Errorf("compared with %q: %q", a.GPURun, a.Caveats)
	}

	// One worker reads half the rows, so all would take 120 + 2*480 s at 1.2 an hour.
	trial := onGPUs("trial", "a")
	trial.workers, trial.usage.SampledGPUs = 1, 0
	_, apps = rank(t, priced, anHour("a"), trial)
	expect(t, apps["a"].GPUDuration, 1080, assumed)
	expect(t, apps["a"].Savings, 55, assumed)
	for _, caveat := range []string{
		"10,000 rows and its run on GPUs 5,000", "2 workers and its run on GPUs 1", "No sample shows",
	} {
		expectCaveat(t, apps["a"], caveat)
	}

	fast := onGPUs("fast", "a")
	fast.runs = 240
	_, apps = rank(t, Options{}, anHour("a"), fast)
	expect(t, apps["a"].Speedup, 12, measured)
	expectCaveat(t, apps["a"], "beat the ceiling")
}

func TestRunsWithOtherCommandsAndNoRowsNeedAStatedPair(t *testing.T) {
	cpu, gpu := anHour("a").summary(), onGPUs("g", "a").summary()
	gpu.Runs[0].Usage.Rows, gpu.Runs[1].Usage.Rows = 0, 0
	gpu.Settings = map[string]string{"tony.containers.command": "train.py --epochs 1"}
	_, unpaired := rankSummaries(t, Options{}, cpu, gpu)
	_, paired := rankSummaries(t, Options{Pairs: []string{"a=g"}}, cpu, gpu)
	expect(t, unpaired["a"].Speedup, paired["a"].Speedup.Value, assumed)
	expect(t, paired["a"].Speedup, unpaired["a"].Speedup.Value, measured)
}

func TestWhichRunsArePaired(t *testing.T) {
	stop := func(s *history.Summary) { s.Messages = []history.Event{{Kind: history.Stopping}} }
	forgetRows := func(s *history.Summary) { s.Runs[0].Usage.Rows, s.Runs[1].Usage.Rows = 0, 0 }
	for name, each := range map[string]struct {
		change  func(cpu, gpu *history.Summary)
		options Options
		want    string
	}{
		"another name":   {change: func(_, gpu *history.Summary) { gpu.Name = "b" }},
		"another script": {change: func(_, gpu *history.Summary) { gpu.Script = "score.py" }},
		"another user":   {change: func(_, gpu *history.Summary) { gpu.User = "bo" }},
		"the default name": {change: func(cpu, gpu *history.Summary) {
			cpu.Name, gpu.Name = defaultName, defaultName
		}},
		"a failure":            {change: func(_, gpu *history.Summary) { gpu.State = string(history.Failed) }},
		"stopped without rows": {change: func(_, gpu *history.Summary) { stop(gpu); forgetRows(gpu) }},
		"stopped with rows":    {change: func(_, gpu *history.Summary) { stop(gpu) }, want: "g"},
		"no rows":              {change: func(_, gpu *history.Summary) { forgetRows(gpu) }, want: "g"},
		"a stated pair": {func(_, gpu *history.Summary) {
			gpu.Name = "b"
		}, Options{Pairs: []string{"a=g"}}, "g"},
		"a speed-up of its own": {func(_, _ *history.Summary) {}, Options{Speedups: []string{"a=3"}}, ""},
	} {
		cpu, gpu := anHour("a").summary(), onGPUs("g", "a").summary()
		each.change(cpu, gpu)
		if _, apps := rankSummaries(t, each.options, cpu, gpu); apps["a"].GPURun != each.want {
			t.Errorf("%s: paired with %q", name, apps["a"].GPURun)
		}
	}

	old, alike, smaller := onGPUs("old", "a"), onGPUs("alike", "a"), onGPUs("smaller", "a")
	alike.day, smaller.day, smaller.usage.Rows = 1, 2, 100
	if _, apps := rank(t, Options{}, anHour("a"), old, alike, smaller); apps["a"].GPURun != "alike" {
		t.Errorf("paired with %q, and not the latest run of the same rows", apps["a"].GPURun)
	}
}

func TestARecurringJobCountsOnce(t *testing.T) {
	jobs := []testJob{onGPUs("g", "nightly")}
	for day, id := range map[int]string{0: "first", 3: "second", 6: "last"} {
		s := anHour(id)
		s.name, s.day = "nightly", day
		jobs = append(jobs, s, s) // as from two copies of its history
	}
	ranking, apps := rank(t, priced, jobs...)
	expect(t, apps["last"].Frequency, 10, measured)
	expect(t, ranking.Totals.AnnualSavings, 120*0.4, assumed)
	_, shown := ranking.filtered()
	if len(ranking.Apps) != 4 || !slices.Equal(shown, []*app{apps["last"]}) || apps["first"].RankedAs != "last" {
		t.Errorf("%d of %d runs are shown", len(shown), len(ranking.Apps))
	}
	if second := ranking.Apps[1].ID; second != "g" {
		t.Errorf("the earlier run %s comes before other jobs", second)
	}

	for i := range jobs {
		jobs[i].day /= 3
	}
	_, apps = rank(t, priced, jobs...)
	expectNone(t, apps["last"].Frequency, apps["last"].AnnualSavings)
}
