package yarn

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Node is what the ResourceManager knows of a NodeManager.
type Node struct {
	Address string // as in Container.NodeAddress
	Rack    string
	// Usable says that the node takes new containers.
	Usable bool
	// State is YARN's word, such as RUNNING, UNHEALTHY or LOST. Health says what is wrong, if anything.
	State, Health string
	Total, Used   Resources
	Labels        []string
}

// Nodes returns the nodes in the order of their addresses, including the unhealthy and the lost.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	var response wire.NodesResponse
	if err := c.call(ctx, "getClusterNodes", &wire.Empty{}, &response); err != nil {
		return nil, fmt.Errorf("list YARN's nodes: %w", err)
	}
	var nodes []Node
	for _, node := range response.GetNodes() {
		state := nameOf(int(node.GetState()),
			"UNKNOWN", "NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONED", "LOST", "REBOOTED", "DECOMMISSIONING",
			"SHUTDOWN")
		nodes = append(nodes, Node{
			Address: nodeAddress(node.GetId()),
			Rack:    node.GetRack(),
			Usable:  state == "RUNNING",
			State:   state,
			Health:  strings.TrimSpace(node.GetHealth()),
			Total:   resourcesFromWire(node.GetTotal()),
			Used:    resourcesFromWire(node.GetUsed()),
			Labels:  node.GetLabels(),
		})
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Address, b.Address) })
	return nodes, nil
}
