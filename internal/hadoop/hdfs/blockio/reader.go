package blockio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// clientName is how reads appear in a DataNode's log.
const clientName = "treadle"

var errNoReplica = errors.New("no DataNode is known to have it; see hdfs fsck")

// A Reader reads a range of a replicated block, or of one unit of an erasure-coded group.
type Reader struct {
	ctx         context.Context
	client      *Client
	block       namenode.Block
	offset, end int64

	untried []string
	failure error // of the replica that was tried last

	current *download // nil until the first read, and after a fault
	// unwatch keeps the end of ctx from closing the current connection. It says whether it was in time.
	unwatch func() bool
}

// Open reads a block from offset to end, and does no I/O before the first read. The reader tries each replica once, and
// gives only bytes that match their checksums.
func (c *Client) Open(ctx context.Context, block namenode.Block, offset, end int64) *Reader {
	return &Reader{
		ctx: ctx, client: c, block: block, offset: offset, end: end,
		untried: c.addressesOf(block), failure: errNoReplica,
	}
}

// Read fills into, unless the range ends or no replica is left. It returns either bytes or an error.
func (r *Reader) Read(into []byte) (filled int, _ error) {
	for filled < len(into) && r.offset < r.end && r.connect() {
		n, err := r.current.read(into[filled:])
		filled += n
		r.offset += int64(n)
		if err != nil {
			r.fail(err)
		} else if r.offset == r.end {
			r.release()
		}
	}
	switch {
	case filled > 0 || len(into) == 0:
		return filled, nil
	case r.offset >= r.end:
		return 0, io.EOF
	}
	return 0, cmp.Or(r.ctx.Err(), fmt.Errorf("block blk_%d: %w", r.block.ID(), r.failure))
}

// connect starts a download, unless one is under way. It says whether there is one.
func (r *Reader) connect() bool {
	for r.current == nil && len(r.untried) > 0 && r.ctx.Err() == nil {
		var address string
		address, r.untried = r.client.dead.takeBest(r.untried)
		if err := r.request(address); err != nil {
			r.failure = atDataNode(address, err)
		}
	}
	return r.current != nil
}

func (r *Reader) request(address string) error {
	access, err := r.block.Access(r.block.Size)
	if err != nil {
		return err
	}
	from, response, err := r.client.ask(r.ctx, address, readBlock, &wire.ReadBlockRequest{
		Header: &wire.ClientAccess{Access: access, Client: new(clientName)},
		Offset: new(uint64(r.offset)), Length: new(uint64(r.end - r.offset)),
	})
	if err != nil {
		return err
	}
	r.current, err = newDownload(from, response, r.offset, r.end)
	if err != nil {
		_ = from.Close() // the first error is the one to report
		return err
	}
	r.unwatch = closeWith(r.ctx, from)
	return nil
}

// fail gives up the current replica.
func (r *Reader) fail(err error) {
	from := r.current.conn
	r.unwatch()
	_ = from.Close() // the first error is the one to report
	// A connection that merely breaks says little, since a DataNode hangs up on a reader that pauses for long.
	if isTimeout(err) && r.ctx.Err() == nil {
		r.client.dead.add(from.address, err)
	}
	r.current, r.failure = nil, atDataNode(from.address, err)
}

// release ends the current download, and keeps its connection for another if that is cheap.
func (r *Reader) release() {
	ended, idle := r.current, &idleConn{conn: r.current.conn}
	r.current = nil
	isUsable := r.end-r.offset <= maxLeftoverBytes
	if r.offset == r.end {
		isUsable = ended.finish() == nil
	} else {
		idle.leftover = ended
	}
	if r.unwatch() && isUsable {
		r.client.idle.put(idle)
	} else {
		_ = idle.Close() // it was only read
	}
}

// Close does not wait for the DataNode. It may be called twice.
func (r *Reader) Close() error {
	if r.current != nil {
		r.release()
	}
	r.untried, r.failure = nil, fs.ErrClosed
	return nil
}
