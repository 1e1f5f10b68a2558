package datanode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	rpcProtocol = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol"
	rpcTimeout  = 20 * time.Second
)

// Measure completes the layout of a file that is being written, by asking DataNodes for the size of its last
// block.
func (g *Guard) Measure(ctx context.Context, layout namenode.Layout) (namenode.Layout, error) {
	return layout.Measured(func(block *wire.LocatedBlock) (uint64, error) {
		var failures []error
		for _, node := range block.GetNodes() {
			size, err := g.visibleSize(ctx, node.GetAddress(), block)
			if err == nil {
				return size, nil
			}
			// A block is known to the NameNode before its first byte has reached a DataNode.
			if !rpc.IsRemote(err, "ReplicaNotFoundException") {
				failures = append(failures, err)
			}
		}
		if len(failures) > 0 {
			return 0, fmt.Errorf("no DataNode says how much of it has been written: %w", errors.Join(failures...))
		}
		return block.GetBlock().GetSize(), nil
	})
}

func (g *Guard) visibleSize(
	ctx context.Context, node *wire.DataNode_Address, block *wire.LocatedBlock,
) (uint64, error) {
	login, token := rpc.Login{User: g.user}, &wire.Token{}
	if proto.Unmarshal(block.GetToken(), token) == nil && len(token.GetIdentifier()) > 0 {
		login.Token = token
	}
	host := node.GetIp()
	if strings.EqualFold(g.conf.Get("dfs.client.use.datanode.hostname"), "true") {
		host = node.GetHost()
	}
	client := rpc.NewClient(rpc.Service{
		Protocol:  rpcProtocol,
		Addresses: []string{net.JoinHostPort(host, strconv.Itoa(int(node.GetRpcPort())))},
		Login:     func() rpc.Login { return login },
		Policy:    rpc.PolicyOf(g.conf, ""),
		Timeout:   rpcTimeout,
		FailFast:  true,
	})
	defer client.Close()
	named, err := proto.Marshal(block.GetBlock())
	if err != nil {
		return 0, err
	}
	var response wire.VisibleLengthResponse
	err = client.Call(ctx, "getReplicaVisibleLength", &wire.VisibleLengthRequest{Block: named}, &response)
	return response.GetLength(), err
}
