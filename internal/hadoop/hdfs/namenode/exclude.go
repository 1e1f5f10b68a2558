package namenode

import (
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// shunTime is how long a NameNode takes to find a DataNode dead.
const shunTime = 10 * time.Minute

// Shun keeps new blocks off a DataNode for a while, unless no other is left.
func (c *Client) Shun(node DataNode) {
	c.shunned.byAddress.Store(fmt.Sprint(node.IP, ":", node.Port), shunnedNode{node.wire, time.Now().Add(shunTime)})
}

// A shunList has the DataNodes that have failed a write.
type shunList struct{ byAddress sync.Map }

type shunnedNode struct {
	node  *wire.DataNode
	until time.Time
}

func (s *shunList) clear() { s.byAddress.Clear() }

func (s *shunList) nodes() (nodes []*wire.DataNode) {
	for _, entry := range s.byAddress.Range {
		if shunned := entry.(shunnedNode); time.Now().Before(shunned.until) {
			nodes = append(nodes, shunned.node)
		}
	}
	return nodes
}
