package namenode

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A Handler answers the NameNode calls that the HDFS library makes for one open file; see package blockio. The call's
// request is the frame's next message.
type Handler func(method string, request rpc.Frame) (proto.Message, error)

// forward passes one of the library's calls on to the NameNode.
func (c *Client) forward(ctx context.Context, method string, frame rpc.Frame) (proto.Message, error) {
	if method == "getServerDefaults" {
		defaults, err := c.serverDefaults(ctx)
		if err != nil {
			return nil, err
		}
		// Logging in to DataNodes is left to the function that dials them.
		plain := proto.CloneOf(defaults.GetDefaults())
		plain.EncryptsTransfer = nil
		return &wire.ServerDefaultsResponse{Defaults: plain}, nil
	}
	request, response := &emptypb.Empty{}, &emptypb.Empty{} // these keep all fields, as unknown ones
	if err := frame.Next(request); err != nil {
		return nil, err
	}
	return response, c.call(ctx, method, request, response)
}

// asPlain hides encryption and erasure coding from the library, which is to move the bytes as they are stored.
func asPlain(status *wire.FileStatus) *wire.FileStatus {
	plain := proto.CloneOf(status)
	plain.Encryption, plain.Coding = nil, nil
	return plain
}
