package diagnose

import (
	"maps"
	"slices"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	networkCheck check.Name = "network"

	networkFix = "Tasks listen on any free port, so allow all TCP between the nodes, " +
		"and have each resolve the others' names. " +
		"If they share another network, name it in treadle.network.interface."
)

// A call is one probe's attempt to reach another. Peer is the node at its other end.
type call struct {
	peer    int
	problem string
}

// A callGraph has the calls between probes, by node. It leaves out a failed call from or to a probe that did not
// finish, since that says nothing of the network.
type callGraph struct {
	targets        []sweep.Target
	made, received [][]call
}

func newCallGraph(targets []sweep.Target, outcomes []sweep.Outcome) callGraph {
	g := callGraph{targets, make([][]call, len(outcomes)), make([][]call, len(outcomes))}
	for from, outcome := range outcomes {
		for _, to := range slices.Sorted(maps.Keys(outcome.Reached)) {
			if problem := outcome.Reached[to]; problem == "" || outcome.Failure == "" && outcomes[to].Failure == "" {
				g.made[from] = append(g.made[from], call{to, problem})
				g.received[to] = append(g.received[to], call{from, problem})
			}
		}
	}
	return g
}

func (g callGraph) isUnreachable(node int) bool {
	received := g.received[node]
	return len(received) > 0 && !slices.ContainsFunc(received, func(c call) bool { return c.problem == "" })
}

// judge checks one node's network. If no peer can reach a node, that node fails, and not each peer that has tried.
func (g callGraph) judge(node int) check.Check {
	peers := func(calls []call) string {
		var names []string
		for _, each := range calls {
			names = append(names, g.targets[each.peer].Node.Address)
		}
		return listNames(names)
	}
	if g.isUnreachable(node) {
		received := g.received[node]
		return networkCheck.Failf("it cannot be reached from %s: %s", peers(received), received[0].problem).
			WithFix(networkFix)
	}
	failed := slices.DeleteFunc(slices.Clone(g.made[node]), func(c call) bool {
		return c.problem == "" || g.isUnreachable(c.peer)
	})
	succeeded := func(calls []call) int {
		return len(slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return c.problem != "" }))
	}
	switch {
	case len(failed) > 0:
		return networkCheck.Failf("it cannot reach %s: %s", peers(failed), failed[0].problem).WithFix(networkFix)
	case len(g.targets) == 1:
		return networkCheck.Skipf("it reaches the application master, and there is no other node to try")
	case len(g.received[node]) == 0:
		return networkCheck.Warnf("it reaches the application master, but no other probe ran at the same time").
			WithFix("Use a queue with room for two probes, or lower tony.worker.memory.")
	}
	return networkCheck.Passf("it reaches %s, and is reached by %d",
		plural.Count(succeeded(g.made[node]), "other node"), succeeded(g.received[node]))
}
