package namenode

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	flagCreate     = 0x01
	flagAppend     = 0x04
	flagNewBlock   = 0x20
	flagReplicated = 0x80

	// After a minute without a renewal, another client may take a file.
	renewalInterval = 20 * time.Second
)

// ErrCodedAppend refuses to add plain blocks to a file of stripes.
var ErrCodedAppend = fmt.Errorf("the file is erasure-coded, so Treadle cannot add to it; write a new file: %w",
	errors.ErrUnsupported)

// A Lease is HDFS's write lease on one file. It is renewed until its context ends. It is not safe for concurrent use.
type Lease struct {
	ctx    context.Context
	client *Client
	file   string
	holder string

	status *wire.FileStatus
	// last is the block that is being written, and isNew says that it held nothing before.
	last  *wire.LocatedBlock
	isNew bool
	// restamped is the block that was appended to, once the NameNode has its new stamp.
	restamped atomic.Pointer[wire.Block]
}

// NewLease returns the lease for a file that is about to be created or appended to.
func (c *Client) NewLease(ctx context.Context, file string) *Lease {
	return &Lease{ctx: ctx, client: c, file: file, holder: "treadle-" + rand.Text()}
}

// Status describes the file as it was opened.
func (l *Lease) Status() Status { return Status{wire: l.status} }

// Holder is the name under which the file is held.
func (l *Lease) Holder() string { return l.holder }

// Create begins a replicated file, even in an erasure-coded folder. A default ACL takes the place of the umask.
func (l *Lease) Create(replication int, blockBytes int64, umask fs.FileMode) error {
	request := &wire.CreateRequest{
		File: &l.file, Holder: &l.holder, Flags: new(uint32(flagCreate | flagReplicated)), WithParents: new(false),
		Permission: permission(FileMode &^ umask), Unmasked: permission(FileMode),
		Replication: new(uint32(replication)), BlockBytes: new(uint64(blockBytes)),
		EncryptionProtocols: []int32{encryptionZones},
	}
	var response wire.StatusResponse
	if err := l.client.call(l.ctx, "create", request, &response); err != nil {
		return err
	}
	l.status = response.GetStatus()
	if l.status == nil || l.status.GetCoding() != nil {
		return errors.New("the NameNode has not created a replicated file; choose a folder that is not erasure-coded")
	}
	go l.keepRenewing()
	return nil
}

// AppendBlocks opens a file to add new blocks, and leaves its last block as it is.
func (l *Lease) AppendBlocks() error { return l.append(flagAppend | flagNewBlock) }

func (l *Lease) append(flags uint32) error {
	var response wire.AppendResponse
	request := &wire.AppendRequest{File: &l.file, Holder: &l.holder, Flags: &flags}
	if err := l.client.call(l.ctx, "append", request, &response); err != nil {
		return err
	}
	l.status, l.last = response.GetStatus(), response.GetLast()
	if l.status == nil {
		return errors.New("the NameNode has not described the file, so it may be encrypted; write a new file")
	} else if l.status.GetCoding() != nil {
		return ErrCodedAppend
	}
	go l.keepRenewing()
	return nil
}

func (l *Lease) keepRenewing() {
	for {
		select {
		case <-time.After(renewalInterval):
			// If the lease is lost, the writer's next call says so.
			_ = l.client.call(l.ctx, "renewLease", &wire.RenewLeaseRequest{Holder: &l.holder}, &emptypb.Empty{})
		case <-l.ctx.Done():
			return
		}
	}
}

// AddBlock has the NameNode choose the DataNodes of a new block. Written is what the block before has come to hold, if
// this lease has written to one.
func (l *Lease) AddBlock(written int64) (Block, error) {
	request, response := &wire.AddBlockRequest{
		File: &l.file, Holder: &l.holder, FileId: new(l.status.GetId()), Previous: l.lastBlock(written),
		Excluded: l.client.excluded.nodes(),
	}, &wire.BlockResponse{}
	err := l.client.call(l.ctx, "addBlock", request, response)
	// No other DataNode is left, and the excluded ones may have come back.
	if len(request.GetExcluded()) > 0 && rpc.IsRemote(err, "IOException") {
		l.client.excluded.clear()
		request.Excluded = nil
		err = l.client.call(l.ctx, "addBlock", request, response)
	}
	if err != nil {
		return Block{}, err
	}
	l.last, l.isNew = response.GetLocated(), true
	return BlockOf(l.last), nil
}

// lastBlock names the file's last block, with its present size and stamp. It is nil if the NameNode has given none.
func (l *Lease) lastBlock(written int64) *wire.Block {
	if l.last == nil {
		return nil
	}
	block := proto.CloneOf(l.last.GetBlock())
	if written > 0 {
		block.Size = new(uint64(written))
	}
	if restamped := l.restamped.Load(); restamped != nil && restamped.GetId() == block.GetId() {
		block.Stamp = restamped.Stamp
	}
	return block
}

// Complete closes the file, once the NameNode has heard of its last block from a DataNode. Written is as for AddBlock.
func (l *Lease) Complete(written int64) (err error) {
	request := &wire.CompleteRequest{
		File: &l.file, Holder: &l.holder, FileId: new(l.status.GetId()), Last: l.lastBlock(written),
	}
	if timedOut := Poll(l.ctx, Timeout, func() bool {
		var response wire.BoolResponse
		err = l.client.call(l.ctx, "complete", request, &response)
		return err != nil || response.GetResult()
	}); timedOut != nil {
		return fmt.Errorf("no DataNode has reported the last block: %w", timedOut)
	}
	return err
}

// Pipeline returns the DataNodes of the block that is being written.
func (l *Lease) Pipeline() []DataNode { return dataNodesOf(l.last) }

// Storages returns the kind and the id of the volume that each of those DataNodes is to use.
func (l *Lease) Storages() (kinds []uint32, ids []string) {
	return l.last.GetStorageKinds(), l.last.GetStorages()
}

// Release gives up a file whose pipeline has failed, and has the NameNode close it with
// what the DataNodes hold. The caller can write the bytes from keptFrom again, so a new block that holds only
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
