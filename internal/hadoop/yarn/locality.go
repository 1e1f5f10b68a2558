package yarn

import (
	"net"
	"slices"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// toNodeWire spells out an ask for one node. YARN wants it at each level, and keeps it from spreading
// to the rack or the cluster only if those entries say so.
func (a Ask) toNodeWire() (entries []*wire.Ask) {
	// The scheduler knows a node by one of these names. See avoidedNodes.
	host, _, _ := net.SplitHostPort(a.Node.Address)
	for _, location := range []string{a.Node.Address, host, a.Node.Rack, anyNode} {
		entry := a.toWire()
		entry.Location, entry.Label = &location, nil
		if location == anyNode {
			entry.Label = &a.Label // an empty one overrides the application's and the queue's
		}
		if location == anyNode || location == a.Node.Rack {
			entry.MaySpread = new(false)
		}
		entries = append(entries, entry)
	}
	return entries
}

// CountsCores says whether the scheduler counts more than memory, which only a registered master is told.
func (m *Master) CountsCores() bool { return m.countsCores.Load() }

func countsCores(registered *wire.RegisterResponse) bool {
	const cores = 1
	return slices.Contains(registered.GetScheduledResources(), cores)
}
