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
	choiceCheck check.Name = "nodes"
	stateCheck  check.Name = "state"
	probeCheck  check.Name = "probe"
	clockCheck  check.Name = "clock"
	alikeCheck  check.Name = "versions"

	// Kerberos allows five minutes.
	mostClockSkew = time.Minute
)

func hostOf(node yarn.Node) string {
	host, _, _ := net.SplitHostPort(node.Address) // YARN has given both parts
	return host
}

func isNamed(node yarn.Node, name string) bool {
	return strings.EqualFold(name, node.Address) || strings.EqualFold(name, hostOf(node))
}

// planVisits adds each of the chosen nodes to the report, and a target for each that can be asked.
func (d *diagnosis) planVisits(cluster *submit.Cluster) sweep.Plan {
	plan, worker := sweep.Plan{Paths: d.Paths, Wait: d.Wait, Limit: d.Limit}, d.manifest.Spec.Types[0]
	for _, name := range d.Nodes {
		if !slices.ContainsFunc(cluster.Nodes, func(node yarn.Node) bool { return isNamed(node, name) }) {
			d.add(choiceCheck.Failf("the cluster has no node %s", name).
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
			entry.Checks = []check.Check{probeCheck.Warnf("not probed: queue %s may not use its label %s",
				d.job.Queue, node.Labels[0]).
				WithFix("Set tony.yarn.queue to a queue that may.")}
		default:
			size := yarn.Resources{
				MemoryMB: min(worker.Resources.MemoryMB, node.Total.MemoryMB, cluster.Largest.MemoryMB), VCores: 1,
			}
			if node.Total.GPUs > node.Used.GPUs {
				size.GPUs = 1
			}
			entry.Checks = []check.Check{probeCheck.Skipf("not probed, since no application master has run")}
			plan.Targets = append(plan.Targets, sweep.Target{Node: node, Label: label, Size: size})
		}
		d.report.Nodes = append(d.report.Nodes, entry)
	}
	if len(plan.Targets) == 0 {
		d.add(choiceCheck.Failf("there is no node that a probe could run on").
			WithFix("Check the queue, the node label and --node."))
	}
	return plan
}

func judgeUnusable(node yarn.Node, all []yarn.Node) check.Check {
	found := "not probed: it is " + strings.ToLower(node.State)
	if node.Health != "" {
		found += " (" + excerpt(node.Health) + ")"
	}
	switch node.State {
	case "UNHEALTHY":
		return stateCheck.Failf("%s",
			found).WithFix("Mend what its health report names, most often a full disk. It then comes back by itself.")
	case "LOST", "REBOOTED":
		// A NodeManager takes another port each time that it starts, unless one is set.
		if slices.ContainsFunc(all, func(other yarn.Node) bool {
			return other.Usable && hostOf(other) == hostOf(node)
		}) {
			return stateCheck.Warnf("%s, though its host has a NodeManager that runs", found).
				WithFix("If that is its successor, there is nothing to do. Otherwise start it again, and look in its log.")
		}
		return stateCheck.Failf("%s", found).WithFix("Check that the machine is up, and look in its NodeManager's log.")
	}
	return stateCheck.Skipf("%s", found)
}

// addVisits takes the nodes as they are after the sweep, if that is known.
func (d *diagnosis) addVisits(plan sweep.Plan, visits []sweep.Visit, since []yarn.Node) {
	entries, now := map[string]*Node{}, map[string]yarn.Node{}
	for i := range d.report.Nodes {
		entries[d.report.Nodes[i].Address] = &d.report.Nodes[i]
	}
	for _, node := range since {
		now[node.Address] = node
	}
	calls := newCallGraph(plan.Targets, visits)
	for i, visit := range visits {
		target := plan.Targets[i]
		if node, listed := now[target.Node.Address]; listed {
			target.Node = node
		}
		entry := entries[target.Node.Address]
		entry.State, entry.Container, entry.Checks, entry.Facts = target.Node.State, visit.Container,
			visit.Findings.Checks, visit.Findings.Facts
		d.attachPythonLog(i, entry.Address, visit.Findings.Log)
		switch {
		case visit.Mishap == "":
			entry.Checks = append(entry.Checks, calls.judge(i))
		case target.Node.Usable:
			entry.Checks = append(entry.Checks, d.judgeMishap(visit, target))
		default:
			entry.Checks = append(entry.Checks, judgeUnusable(target.Node, since))
		}
		if visit.ClockAhead.Abs() > mostClockSkew {
			entry.Checks = append(entry.Checks, clockCheck.Warnf("it is %s off that of the application master's node",
				visit.ClockAhead.Abs().Round(time.Second)).
				WithFix("Run NTP on both. Kerberos and YARN's tokens fail when clocks differ by minutes."))
		}
	}
	if !slices.ContainsFunc(visits, func(visit sweep.Visit) bool { return visit.Container != "" }) {
		d.add(choiceCheck.Failf("no node gave a container").WithFix("See what is said of each below."))
	}
	d.add(compareNodes(d.report.Nodes)...)
}

// compareNodes warns of what should be the same on all nodes that have it.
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
		for _, version := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(holders))),
			func(a, b string) int {
				return cmp.Compare(len(holders[b]), len(holders[a]))
			}) {
			parts = append(parts, version+" on "+enumerate(holders[version]))
		}
		differences = append(differences, alikeCheck.Warnf("%s differs: %s", fact.title, strings.Join(parts, "; ")).
			WithFix("Install the same on all nodes. With --python_venv, every task has one Python and one TensorFlow."))
	}
	return differences
}
