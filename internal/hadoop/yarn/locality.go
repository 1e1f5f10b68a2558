package yarn

import (
	"net"
	"slices"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// toNodeWire encodes an ask for one node. YARN wants an entry at each level: node, rack and cluster. It keeps the
// ask on the node only if the entries for the rack and the cluster forbid spreading.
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
