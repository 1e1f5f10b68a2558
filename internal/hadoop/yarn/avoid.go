package yarn

import (
	"net"
	"slices"
	"sync"
)

// Avoid keeps later grants off the node with this [Container.NodeAddress], or allows them again.
// It takes effect with the next Allocate, and does not wait for one in progress.
func (m *Master) Avoid(nodeAddress string, avoid bool) {
	m.avoided.mu.Lock()
	defer m.avoided.mu.Unlock()
	m.avoided.addresses = without(m.avoided.addresses, []string{nodeAddress})
	if avoid {
		m.avoided.addresses = append(m.avoided.addresses, nodeAddress)
	}
}

type avoidedNodes struct {
	mu        sync.Mutex
	addresses []string
}

// names returns, sorted, what the scheduler may call the nodes: host:port under
// yarn.scheduler.include-port-in-node-name, and otherwise the host.
func (a *avoidedNodes) names() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	names := slices.Clone(a.addresses)
	for _, address := range a.addresses {
		if host, _, err := net.SplitHostPort(address); err == nil {
			names = append(names, host)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
