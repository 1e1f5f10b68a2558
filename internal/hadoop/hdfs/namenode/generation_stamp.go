package namenode

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// ReopensBlock says that the block being written is one that the file already had.
func (l *Lease) ReopensBlock() bool { return l.last != nil && !l.isNew }

// NewStamp gets a new generation stamp for the block that an append reopens. Call confirm once the block's
// DataNodes have accepted the stamp. It tells the NameNode, which from then on treats any other replica as stale.
// It may run at the same time as the library's calls.
func (l *Lease) NewStamp() (stamp uint64, confirm func() error, _ error) {
	var response wire.BlockResponse
	old := l.last.GetBlock()
	err := l.client.call(l.ctx, "updateBlockForPipeline", &wire.StampRequest{Block: old, Holder: &l.holder}, &response)
	if err != nil {
		return 0, nil, err
	}
	request := &wire.UpdatePipelineRequest{
		Holder: &l.holder, Old: old, New: proto.CloneOf(old), Storages: l.last.GetStorages(),
	}
	request.New.Stamp = new(response.GetLocated().GetBlock().GetStamp())
	for _, node := range l.last.GetNodes() {
		request.Nodes = append(request.Nodes, node.GetAddress())
	}
	return request.GetNew().GetStamp(), func() error {
		err := l.client.call(l.ctx, "updatePipeline", request, &emptypb.Empty{})
		if err == nil {
			l.restamped.Store(request.GetNew())
		}
		return err
	}, nil
}
