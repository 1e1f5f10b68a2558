package diagnose

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/submit"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

func want(t *testing.T, got check.Check, status check.Status, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Detail+" "+got.Fix, text) {
		t.Errorf("got %+v, want %s with %q", got, status, text)
	}
}

// diagnosisOf diagnoses nodes whose probes have all called each other, with the given problems.
func diagnosisOf(nodes int, problem func(from, to int) string, change func([]sweep.Outcome, []yarn.Node)) *diagnosis {
	d := &diagnosis{job: &jobspec.Spec{Queue: "q"}, report: &Report{}, logs: map[string]string{}}
	var config sweep.Config
	var nodesNow []yarn.Node
	outcomes := make([]sweep.Outcome, nodes)
	for from := range outcomes {
		node := yarn.Node{
			Address: fmt.Sprintf("n%d:1", from), Usable: true, Total: yarn.Resources{MemoryMB: 4096, VCores: 4},
		}
		config.Targets = append(config.Targets, sweep.Target{Node: node, Size: yarn.Resources{MemoryMB: 2048}})
		nodesNow = append(nodesNow, node)
		d.report.Nodes = append(d.report.Nodes, Node{Address: node.Address})
		outcomes[from] = sweep.Outcome{Container: "c", Reached: map[int]string{}}
		for to := range outcomes {
			if to != from {
				outcomes[from].Reached[to] = problem(from, to)
			}
		}
	}
	change(outcomes, nodesNow)
	d.addOutcomes(config, outcomes, nodesNow)
	return d
}

func noProblem(int, int) string         { return "" }
func asIs([]sweep.Outcome, []yarn.Node) {}

func TestAFailedCallIsBlamedOnTheNodeAtFault(t *testing.T) {
	for name, c := range map[string]struct {
		fails  func(from, to int) bool
		change func([]sweep.Outcome, []yarn.Node)
		want   string
	}{
		"none":       {func(int, int) bool { return false }, asIs, "pass pass pass pass"},
		"inbound":    {func(_, to int) bool { return to == 1 }, asIs, "pass fail pass pass"},
		"outbound":   {func(from, _ int) bool { return from == 2 }, asIs, "pass pass fail pass"},
		"two halves": {func(from, to int) bool { return from/2 != to/2 }, asIs, "fail fail fail fail"},
		"a dead peer": {
			func(from, to int) bool { return from == 0 && to == 3 },
			func(v []sweep.Outcome, _ []yarn.Node) { v[3].Failure = sweep.Died },
			"pass pass pass fail",
		},
	} {
		d := diagnosisOf(4, func(from, to int) string {
			return map[bool]string{true: "refused"}[c.fails(from, to)]
		}, c.change)
		var got []string
		for _, node := range d.report.Nodes {
			got = append(got, string(node.Checks[0].Status))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestANodeThatWasNotProbedSaysWhy(t *testing.T) {
	d := diagnosisOf(7, noProblem, func(outcomes []sweep.Outcome, nodesNow []yarn.Node) {
		outcomes[0] = sweep.Outcome{Failure: sweep.NoRoom}
		nodesNow[0].Used.MemoryMB = 3072
		outcomes[1] = sweep.Outcome{Failure: sweep.NoRoom}
		outcomes[2] = sweep.Outcome{Failure: sweep.NoRoom}
		nodesNow[2].Usable, nodesNow[2].State = false, "LOST"
		outcomes[3].Failure, outcomes[3].ExitStatus = sweep.Died, yarn.ExitVirtualMemory
		outcomes[4].Failure, outcomes[4].ExitStatus = sweep.Died, 1
		outcomes[4].Cause = "[2026-01-01 00:00:00.000]Exception from container-launch.\nContainer id: c\n" +
			"Last 4096 bytes of stderr :\ntreadle: " + probe.MasterUnreachable + " at a:1\n"
		outcomes[5].ClockAhead = -3 * time.Minute
		outcomes[5].Findings.Facts = map[string]string{probe.TensorFlowVersion: "2.15.0"}
		outcomes[6].Findings.Facts = map[string]string{probe.TensorFlowVersion: "2.19.1"}
	})
	nodes := d.report.Nodes
	want(t, nodes[0].Checks[0], check.Warn, "full for 0s, with 3072 of 4096 MB")
	want(t, nodes[1].Checks[0], check.Warn, "queue q gave no container")
	want(t, nodes[2].Checks[0], check.Fail, "it is lost")
	want(t, nodes[3].Checks[0], check.Fail, "vmem-check-enabled")
	want(t, nodes[4].Checks[0], check.Fail,
		"it exited with code 1: treadle: "+probe.MasterUnreachable+" at a:1 No task could run here")
	want(t, nodes[5].Checks[1], check.Warn, "3m0s off")
	want(t, d.report.Client[0], check.Warn, "TensorFlow differs: 2.15.0 on n5:1; 2.19.1 on n6:1")
}

func TestTheGPUTypeAndTheCalculatorAreJudgedTogether(t *testing.T) {
	plain, withGPUs := []string{"memory-mb", "vcores"}, []string{"memory-mb", "vcores", yarn.GPUResourceType}
	sick := []yarn.Node{{Usable: true}, {Total: yarn.Resources{GPUs: 1}}}
	want(t, judgeGPUType(&submit.Cluster{Types: plain}), check.Warn, "yarn.resource-types")
	want(t, judgeGPUType(&submit.Cluster{Types: withGPUs, Nodes: sick[:1]}), check.Warn, "no node offers any")
	want(t, judgeGPUType(&submit.Cluster{Types: withGPUs, Nodes: sick}), check.Fail, "out of service")
	want(t, judgeCalculator(false, plain), check.Warn, "DominantResourceCalculator")
	want(t, judgeCalculator(false, withGPUs), check.Fail, "does not share out GPUs")
	want(t, inferCalculator(plain), check.Skip, "none has run")
}

func TestTheSummaryOfALargeClusterIsShortAndNamesTheFault(t *testing.T) {
	d := diagnosisOf(300, noProblem, func(outcomes []sweep.Outcome, _ []yarn.Node) {
		for i := range outcomes {
			outcomes[i].Findings.Checks = []check.Check{
				check.Name("disk").Passf("%d GiB free", i), check.Name("python").Passf("Python 3.11"),
			}
		}
		outcomes[217].Findings.Checks[1] = check.Name("python").Failf("there is none").WithFix("Install it.")
	})
	text := d.report.text(false)
	for _, line := range []string{
		"  FAIL  python           n217:1: there is none\n" + margin + "Fix: Install it.\n",
		"n0:1, n1:1, n2:1 and 296 others: Python 3.11",
		"likewise on 299 more nodes", "all 300: it reaches 299 other nodes", "899 passed, 1 failed",
	} {
		if !strings.Contains(text, line) || strings.Count(text, "\n") > 15 {
			t.Fatalf("want a few lines with %q, got\n%s", line, text)
		}
	}
}

func TestWhatNodesAndJobsSayIsMadeHarmless(t *testing.T) {
	const said = "\x1b]0;title\a\u009b2J\u202e\r password=hunter22 and plain-secret and site-secret"
	d := diagnosisOf(1, noProblem, func(outcomes []sweep.Outcome, _ []yarn.Node) {
		outcomes[0].Findings = probe.Findings{
			Checks: []check.Check{{Name: said, Detail: said, Fix: said}},
			Facts:  map[string]string{said: said},
			Log:    said,
		}
	})
	d.report.Nodes[0].Address, d.report.Nodes[0].Labels = said, []string{said}
	d.attachPythonLog(1, "../../"+said[:12]+"/x", said)
	d.report.Job = &Job{Status: &manage.Status{Failure: &manage.Failure{Exit: &history.Exit{Stderr: []string{said}}}}}
	d.settings = map[string]map[string]string{"settings.json": {"note": said}}
	d.secrets.learn(hadoopconf.Conf{"hadoop.security.sensitive-config-keys": "^odd$", "odd": "site-secret"},
		map[string]string{"API_TOKEN": "plain-secret"})
	d.secrets.cleanReport(d.report)

	files := d.files()
	if len(files) != 5 {
		t.Errorf("there are %d files", len(files))
	}
	for name, content := range files {
		if name != path.Clean(name) || strings.Count(name, "/") > 1 || name != escape.Controls(name) {
			t.Errorf("a file is named %q", name)
		}
		if strings.ContainsAny(content, "\x1b\a\u009b\u202e\r") || strings.Contains(content, "hunter22") ||
			strings.Contains(content, "-secret") ||
			!strings.Contains(content, "(hidden) and (hidden) and (hidden)") {
			t.Errorf("%s has %q", name, content)
		}
	}
}
