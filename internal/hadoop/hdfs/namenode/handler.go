package namenode

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A Handler answers the NameNode calls that the HDFS library makes for one open file; see package blockio. The call's
// request is the frame's next message.
type Handler func(method string, request rpc.Frame) (proto.Message, error)

// Handle is the [Handler] for a client of the library that appends to the lease's file.
func (l *Lease) Handle(method string, frame rpc.Frame) (proto.Message, error) {
	switch method {
	case "append":
		if err := l.append(flagAppend); err != nil {
			return nil, err
		}
		if l.last != nil && len(l.last.GetNodes()) == 0 {
			return nil, errors.New("no DataNode is known to have its last block; see hdfs fsck")
		}
		return &wire.AppendResponse{Last: l.last, Status: asPlain(l.status)}, nil
	case "addBlock":
		var request wire.AddBlockRequest
		if err := frame.Next(&request); err != nil {
			return nil, err
		}
		_, err := l.AddBlock(int64(request.GetPrevious().GetSize()))
		return &wire.BlockResponse{Located: l.last}, err
	case "complete":
		var request wire.CompleteRequest
		if err := frame.Next(&request); err != nil {
			return nil, err
		}
		return &wire.BoolResponse{Result: new(true)}, l.Complete(int64(request.GetLast().GetSize()))
	case "updateBlockForPipeline": // the library asks after each block, and ignores the answer
		return &wire.BlockResponse{Located: l.last}, nil
	case "abandonBlock": // the library's only way to disconnect from its DataNodes; see Release
		return &emptypb.Empty{}, nil
	case "renewLease": // the lease renews itself
		return &emptypb.Empty{}, nil
	}
	return l.client.forward(l.ctx, method, frame)
}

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
