package namenode

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	flagNewBlock   = 0x20
	flagReplicated = 0x80

	// After a minute without a renewal, another client may take a file.
	renewalInterval = 20 * time.Second
)

// ErrCodedAppend refuses to add plain blocks to a file of stripes.
var ErrCodedAppend = fmt.Errorf("the file is erasure-coded, so Treadle cannot add to it; write a new file: %w",
	errors.ErrUnsupported)

// A Lease is HDFS's write lease on one file, as one client of the library holds it. Its methods must not run at
// the same time as that client's.
type Lease struct {
	ctx    context.Context
	client *Client
	file   string
	// startsBlock makes an append leave the last block as it is.
	startsBlock bool
	renewed     time.Time

	holder string
	status *wire.FileStatus
	// last is the block that is being written, and isNew says that it held nothing before.
	last  *wire.LocatedBlock
	isNew bool
	// restamped is the block that was appended to, once the NameNode has its new stamp.
	restamped atomic.Pointer[wire.Block]
}

// NewLease returns the lease for a client of the library that is about to create a file or append to it. With
// startsBlock, an append begins a new block rather than reopen the last one.
func (c *Client) NewLease(ctx context.Context, file string, startsBlock bool) *Lease {
	return &Lease{ctx: ctx, client: c, file: file, startsBlock: startsBlock, renewed: time.Now()}
}

// Status describes the file as it was opened.
func (l *Lease) Status() Status { return Status{wire: l.status} }

// Handle is the [Handler] for the lease's client of the library.
func (l *Lease) Handle(method string, request rpc.Frame) (proto.Message, error) {
	switch method {
	case "create":
		return l.create(request)
	case "append":
		return l.append(request)
	case "addBlock":
		return l.addBlock(request)
	case "complete":
		return l.complete(request)
	case "updateBlockForPipeline": // the library asks after each block, and ignores the answer
		return &wire.BlockResponse{Located: l.last}, nil
	case "abandonBlock": // the library's only way to disconnect from its DataNodes; see Release
		return &emptypb.Empty{}, nil
	case "renewLease":
		if time.Since(l.renewed) >= renewalInterval {
			if _, err := l.client.forward(l.ctx, method, request); err == nil {
				l.renewed = time.Now()
			}
		}
		return &emptypb.Empty{}, nil
	}
	return l.client.forward(l.ctx, method, request)
}

func (l *Lease) create(frame rpc.Frame) (proto.Message, error) {
	request, response := &wire.CreateRequest{}, &wire.StatusResponse{}
	if err := frame.Next(request); err != nil {
		return nil, err
	}
	// In an erasure-coded folder, the NameNode would take the library's blocks for stripes.
	request.Flags = new(request.GetFlags() | flagReplicated)
	l.holder = request.GetHolder()
	// The library sends only what the umask leaves, but a default ACL takes the place of the umask.
	request.Unmasked = permission(FileMode)
	if err := l.client.call(l.ctx, "create", request, response); err != nil {
		return nil, err
	}
	l.status = response.GetStatus()
	if l.status == nil || l.status.GetCoding() != nil {
		return nil,
			errors.New("the NameNode has not created a replicated file; choose a folder that is not erasure-coded")
	}
	return &wire.StatusResponse{Status: asPlain(l.status)}, nil
}

func (l *Lease) append(frame rpc.Frame) (proto.Message, error) {
	const flagAppend = 0x04
	request, response := &wire.AppendRequest{}, &wire.AppendResponse{}
	if err := frame.Next(request); err != nil {
		return nil, err
	}
	l.holder = request.GetHolder()
	if l.startsBlock {
		request.Flags = new(uint32(flagAppend | flagNewBlock))
	}
	if err := l.client.call(l.ctx, "append", request, response); err != nil {
		return nil, err
	}
	l.status, l.last = response.GetStatus(), response.GetLast()
	if l.status == nil {
		return nil, errors.New("the NameNode has not described the file, so it may be encrypted; write a new file")
	} else if l.status.GetCoding() != nil {
		return nil, ErrCodedAppend
	}
	if l.startsBlock { // told of the last block, the library would write to it
		return &wire.AppendResponse{Status: asPlain(l.status)}, nil
	} else if l.last != nil && len(l.last.GetNodes()) == 0 {
		return nil, errors.New("no DataNode is known to have its last block; see hdfs fsck")
	}
	return &wire.AppendResponse{Last: l.last, Status: asPlain(l.status)}, nil
}

func (l *Lease) addBlock(frame rpc.Frame) (proto.Message, error) {
	request, response := &wire.AddBlockRequest{}, &wire.BlockResponse{}
	if err := frame.Next(request); err != nil {
		return nil, err
	}
	if request.GetPrevious() == nil && l.startsBlock {
		request.Previous = l.last.GetBlock()
	}
	l.correctStamp(request.GetPrevious())
	request.Excluded = l.client.excluded.nodes()
	err := l.client.call(l.ctx, "addBlock", request, response)
	// No other DataNode is left, and the excluded ones may have come back.
	if len(request.GetExcluded()) > 0 && rpc.IsRemote(err, "IOException") {
		l.client.excluded.clear()
		request.Excluded = nil
		err = l.client.call(l.ctx, "addBlock", request, response)
	}
	l.last, l.isNew = response.GetLocated(), true
	return response, err
}

// complete waits until the NameNode has heard of the last block from a DataNode. The library would
// leave that block out of a second request, but a NameNode that has just taken over needs it.
func (l *Lease) complete(frame rpc.Frame) (proto.Message, error) {
	request, response := &wire.CompleteRequest{}, &wire.BoolResponse{}
	err := frame.Next(request)
	if err != nil {
		return nil, err
	}
	l.correctStamp(request.GetLast())
	if timedOut := Poll(l.ctx, Timeout, func() bool {
		err = l.client.call(l.ctx, "complete", request, response)
		return err != nil || response.GetResult()
	}); timedOut != nil {
		return nil, fmt.Errorf("no DataNode has reported the last block: %w", timedOut)
	}
	return response, err
}

// Pipeline returns the DataNodes of the block that is being written.
func (l *Lease) Pipeline() []DataNode { return dataNodesOf(l.last) }

// Storages returns the kind and the id of the volume that each of those DataNodes is to use.
func (l *Lease) Storages() (kinds []uint32, ids []string) {
	return l.last.GetStorageKinds(), l.last.GetStorages()
}

// Release takes the file from a client of the library whose pipeline has failed, and has the NameNode close it
// with what the DataNodes hold. The caller can write the bytes from keptFrom again, so a new block that holds only
// such bytes is dropped. Heartbeat is the DataNodes' heartbeat interval.
func (l *Lease) Release(ctx context.Context, keptFrom int64, heartbeat time.Duration) error {
	request := &wire.LeaseRequest{File: &l.file, Holder: &l.holder}
	// Recovery would take the file from anybody. This call fails unless it is still ours.
	if err := l.client.call(ctx, "fsync", request, &emptypb.Empty{}); err != nil {
		return err
	}
	if l.isNew && l.last != nil && int64(l.last.GetOffset()) >= keptFrom {
		dropped := &wire.AbandonBlockRequest{
			Block: l.last.GetBlock(), File: &l.file, Holder: &l.holder, FileId: new(l.status.GetId()),
		}
		if err := l.client.call(ctx, "abandonBlock", dropped, &emptypb.Empty{}); err != nil {
			return err
		}
		heartbeat = 0
	}
	// The DataNode that was heard from last is put in charge, and that must not be the dead one.
	select {
	case <-time.After(heartbeat * 3 / 2):
	case <-ctx.Done():
		return ctx.Err()
	}
	return l.client.recoverLease(ctx, request)
}

func (c *Client) recoverLease(ctx context.Context, request *wire.LeaseRequest) (err error) {
	// A NameNode waits 90 seconds for one recovery before it starts another.
	const timeout, interval = 4 * time.Minute, 10 * time.Second
	var asked time.Time
	if timedOut := Poll(ctx, timeout, func() (isClosed bool) {
		if time.Since(asked) < interval {
			isClosed, err = c.IsClosed(ctx, request.GetFile())
			return isClosed || err != nil
		}
		var response wire.BoolResponse
		asked = time.Now()
		err = c.call(ctx, "recoverLease", request, &response)
		return response.GetResult() || err != nil && !rpc.IsRemote(err, "AlreadyBeingCreatedException")
	}); timedOut != nil {
		return fmt.Errorf("no DataNode has recovered its last block: %w", timedOut)
	}
	return err
}
