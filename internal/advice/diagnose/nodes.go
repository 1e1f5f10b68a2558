package diagnose

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/client/submit"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	nodesCheck    check.Name = "nodes"
	stateCheck    check.Name = "state"
	probeCheck    check.Name = "probe"
	clockCheck    check.Name = "clock"
	versionsCheck check.Name = "versions"

	// maxClockSkew is well within the five minutes that Kerberos allows.
	maxClockSkew = time.Minute
)

func hostOf(node yarn.Node) string {
	host, _, _ := net.SplitHostPort(node.Address) // YARN has given both parts
	return host
}

func isNamed(node yarn.Node, name string) bool {
	return strings.EqualFold(name, node.Address) || strings.EqualFold(name, hostOf(node))
}

// chooseTargets adds each of the chosen nodes to the report, and makes a target of each on which a container can be
// asked for.
func (d *diagnosis) chooseTargets(cluster *submit.Cluster) sweep.Config {
	config := sweep.Config{Paths: d.Paths, Wait: d.Wait, Limit: d.Limit}
	worker := d.manifest.Spec.Types[0]
	for _, name := range d.Nodes {
		if !slices.ContainsFunc(cluster.Nodes, func(node yarn.Node) bool { return isNamed(node, name) }) {
			d.add(nodesCheck.Failf("the cluster has no node %s", name).
				WithFix("Name it as `yarn node -list -all` does."))
		}
	}
	for _, node := range cluster.Nodes {
		chosen := worker.Label == "" || slices.Contains(node.Labels, worker.Label)
		if len(d.Nodes) > 0 {
			chosen = slices.ContainsFunc(d.Nodes, func(name string) bool { return isNamed(node, name) })
		}
		if !chosen {
			continue
		}
		entry := Node{
			Address: node.Address,
			Rack:    node.Rack,
			Labels:  node.Labels,
			State:   node.State,
			Offered: new(jobspec.Resources(node.Total)),
		}
		switch label, reachable := cluster.LabelFor(node); {
		case !node.Usable:
			entry.Checks = []check.Check{judgeUnusable(node, cluster.Nodes)}
		case !reachable:
			found := probeCheck.Warnf("not probed: queue %s may not use its label %s", d.job.Queue, node.Labels[0])
			entry.Checks = []check.Check{found.WithFix("Set tony.yarn.queue to a queue that may.")}
		default:
			size := yarn.Resources{
				MemoryMB: min(worker.Resources.MemoryMB, node.Total.MemoryMB, cluster.Largest.MemoryMB), VCores: 1,
			}
			if node.Total.GPUs > node.Used.GPUs {
				size.GPUs = 1
			}
			entry.Checks = []check.Check{probeCheck.Skipf("not probed, since no application master has run")}
			config.Targets = append(config.Targets, sweep.Target{Node: node, Label: label, Size: size})
		}
		d.report.Nodes = append(d.report.Nodes, entry)
	}
	if len(config.Targets) == 0 {
		d.add(nodesCheck.Failf("there is no node that a probe could run on").
			WithFix("Check the queue, the node label and --node."))
	}
	return config
}

func judgeUnusable(node yarn.Node, all []yarn.Node) check.Check {
	found := "not probed: it is " + strings.ToLower(node.State)
	if node.Health != "" {
		found += " (" + excerpt(node.Health) + ")"
	}
	switch node.State {
	case "UNHEALTHY":
		return stateCheck.Failf("%s", found).
			WithFix("Mend what its health report names, most often a full disk. It then comes back by itself.")
	case "LOST", "REBOOTED":
		// A NodeManager takes another port each time that it starts, unless one is set.
		runsOnSameHost := func(other yarn.Node) bool { return other.Usable && hostOf(other) == hostOf(node) }
		if slices.ContainsFunc(all, runsOnSameHost) {
			return stateCheck.Warnf("%s, though its host has a NodeManager that runs", found).
				WithFix("If that is its successor, there is nothing to do. " +
					"Otherwise start it again, and look in its log.")
		}
		return stateCheck.Failf("%s", found).WithFix("Check that the machine is up, and look in its NodeManager's log.")
	}
	return stateCheck.Skipf("%s", found)
}

// addOutcomes adds what came of each probe to the report. nodesNow are the nodes as they are after the sweep, or nil if
// that is not known.
func (d *diagnosis) addOutcomes(config sweep.Config, outcomes []sweep.Outcome, nodesNow []yarn.Node) {
	entries, now := map[string]*Node{}, map[string]yarn.Node{}
	for i := range d.report.Nodes {
		entries[d.report.Nodes[i].Address] = &d.report.Nodes[i]
	}
	for _, node := range nodesNow {
		now[node.Address] = node
	}
	calls := newCallGraph(config.Targets, outcomes)
	for i, outcome := range outcomes {
		target := config.Targets[i]
		if node, listed := now[target.Node.Address]; listed {
			target.Node = node
		}
		entry := entries[target.Node.Address]
		entry.State = target.Node.State
		entry.Container = outcome.Container
		entry.Checks, entry.Facts = outcome.Findings.Checks, outcome.Findings.Facts
		d.attachPythonLog(i, entry.Address, outcome.Findings.Log)
		switch {
		case outcome.Failure == "":
			entry.Checks = append(entry.Checks, calls.judge(i))
		case target.Node.Usable:
			entry.Checks = append(entry.Checks, d.judgeFailure(outcome, target))
		default:
			entry.Checks = append(entry.Checks, judgeUnusable(target.Node, nodesNow))
		}
		if outcome.ClockAhead.Abs() > maxClockSkew {
			entry.Checks = append(entry.Checks, clockCheck.Warnf("it is %s off that of the application master's node",
				outcome.ClockAhead.Abs().Round(time.Second)).
				WithFix("Run NTP on both. Kerberos and YARN's tokens fail when clocks differ by minutes."))
		}
	}
	if !slices.ContainsFunc(outcomes, func(outcome sweep.Outcome) bool { return outcome.Container != "" }) {
		d.add(nodesCheck.Failf("no node gave a container").WithFix("See what is said of each below."))
	}
	d.add(compareNodes(d.report.Nodes)...)
}

// compareNodes warns of software whose version differs between the nodes that have it.
func compareNodes(nodes []Node) (differences []check.Check) {
	for _, fact := range []struct{ key, title string }{
		{probe.PythonVersion, "Python"}, {probe.TensorFlowVersion, "TensorFlow"},
		{probe.DriverVersion, "NVIDIA's driver"},
	} {
		holders := map[string][]string{}
		for _, node := range nodes {
			if version := node.Facts[fact.key]; version != "" {
				holders[version] = append(holders[version], node.Address)
			}
		}
		if len(holders) < 2 {
			continue
		}
		var parts []string
		versions := slices.Sorted(maps.Keys(holders))
		slices.SortStableFunc(versions, func(a, b string) int { return cmp.Compare(len(holders[b]), len(holders[a])) })
		for _, version := range versions {
			parts = append(parts, version+" on "+listNames(holders[version]))
		}
		differences = append(differences, versionsCheck.Warnf("%s differs: %s", fact.title, strings.Join(parts, "; ")).
			WithFix("Install the same on all nodes. With --python_venv, every task has one Python and one TensorFlow."))
	}
	return differences
}
