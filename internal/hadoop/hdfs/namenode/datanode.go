package namenode

import (
	"net"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A DataNode is one that has a block, or is to get it.
type DataNode struct {
	IP, Host string
	Port     int
	wire     *wire.DataNode
}

// Address is where the DataNode transfers blocks, with its name or else its IP address.
func (n DataNode) Address(byName bool) string {
	host := n.IP
	if byName {
		host = n.Host
	}
	return net.JoinHostPort(host, strconv.Itoa(n.Port))
}

// Encode returns the DataNode's description, as another DataNode wants it.
func (n DataNode) Encode() ([]byte, error) { return proto.Marshal(n.wire) }

func dataNodesOf(located *wire.LocatedBlock) (nodes []DataNode) {
	for _, node := range located.GetNodes() {
		at := node.GetAddress()
		nodes = append(nodes, DataNode{at.GetIp(), at.GetHost(), int(at.GetTransferPort()), node})
	}
	return nodes
}
