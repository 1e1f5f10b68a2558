package namenode

import (
	"fmt"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// exclusionTime is how long a NameNode takes to find a DataNode dead.
const exclusionTime = 10 * time.Minute

// Exclude keeps new blocks off a DataNode for a while, unless no other DataNode is left.
func (c *Client) Exclude(node DataNode) {
	c.excluded.byAddress.Store(fmt.Sprint(node.IP, ":", node.Port),
		excludedNode{node.wire, time.Now().Add(exclusionTime)})
}

// An exclusionList has the DataNodes that have failed a write.
type exclusionList struct{ byAddress sync.Map }

type excludedNode struct {
	node  *wire.DataNode
	until time.Time
}

func (s *exclusionList) clear() { s.byAddress.Clear() }

func (s *exclusionList) nodes() (nodes []*wire.DataNode) {
	for _, entry := range s.byAddress.Range {
		if excluded := entry.(excludedNode); time.Now().Before(excluded.until) {
			nodes = append(nodes, excluded.node)
		}
	}
	return nodes
}
