package namenode

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"sort"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A Layout says where a file's blocks were at one time, and holds the tokens for reading them.
type Layout struct {
	status    *wire.FileStatus
	locations *wire.LocationsResponse_Locations
}

// Locate finds a file's blocks, and then describes the file. It asks by name, so the caller
// must check that the name led to the same file before.
func (c *Client) Locate(ctx context.Context, file string) (Status, Layout, error) {
	var response wire.LocationsResponse
	request := &wire.LocationsRequest{File: &file, Offset: new(uint64(0)), Length: new(uint64(math.MaxInt64))}
	err := c.call(ctx, "getBlockLocations", request, &response)
	if err == nil && response.GetLocations() == nil {
		err = fs.ErrNotExist
	}
	if err != nil {
		return Status{}, Layout{}, err
	}
	status, err := c.Stat(ctx, file)
	if err != nil {
		return Status{}, Layout{}, err
	}
	c.compact(response.GetLocations())
	return status, Layout{status.wire, response.GetLocations()}, nil
}

// compact makes locations cheap to keep. Most of their bytes describe the same DataNodes again and again.
func (c *Client) compact(locations *wire.LocationsResponse_Locations) {
	for _, located := range locations.GetBlocks() {
		located.StorageKinds, located.Storages = nil, nil
		for i, node := range located.GetNodes() {
			at := node.GetAddress()
			key := nodeKey{at.GetIp(), at.GetHost(), at.GetTransferPort(), at.GetRpcPort()}
			known, _ := c.nodes.LoadOrStore(key, node)
			located.Nodes[i] = known.(*wire.DataNode)
		}
	}
}

type nodeKey struct {
	ip, host              string
	transferPort, rpcPort uint32
}

// Size is that of the whole file.
func (l Layout) Size() int64 { return int64(l.status.GetSize()) }

// IsOpen says that the file is being written.
func (l Layout) IsOpen() bool { return l.locations.GetIsOpen() }

// Footprint is roughly the memory that the layout takes, in bytes.
func (l Layout) Footprint() int {
	const fileBytes, blockBytes, unitBytes = 1500, 400, 120
	bytes := fileBytes
	for _, located := range l.locations.GetBlocks() {
		bytes += blockBytes + unitBytes*len(located.GetUnitTokens())
	}
	return bytes
}

// A Block is one of a file's blocks. In an erasure-coded file it stands for a group, which has a block for each data
// and parity unit.
type Block struct {
	// Offset is where the block starts in its file.
	Offset, Size int64
	located      *wire.LocatedBlock
}

// BlockOf describes a block that a NameNode has located.
func BlockOf(located *wire.LocatedBlock) Block {
	return Block{int64(located.GetOffset()), int64(located.GetBlock().GetSize()), located}
}

// BlockAt returns the block that holds a byte.
func (l Layout) BlockAt(offset int64) (Block, error) {
	blocks := l.locations.GetBlocks()
	after := sort.Search(len(blocks), func(i int) bool { return int64(blocks[i].GetOffset()) > offset })
	if after > 0 {
		if block := BlockOf(blocks[after-1]); offset < block.End() {
			return block, nil
		}
	}
	return Block{}, fmt.Errorf("the NameNode knows of no block for byte %d", offset)
}

// End is where the block ends in its file.
func (b Block) End() int64 { return b.Offset + b.Size }

// ID is the number by which Hadoop's logs and tools name the block.
func (b Block) ID() int64 { return int64(b.located.GetBlock().GetId()) }

// Nodes returns the DataNodes that have the block, with the nearest first.
func (b Block) Nodes() []DataNode { return dataNodesOf(b.located) }

// Access returns what names the block to a DataNode, as if it had the given size, with the token for it.
func (b Block) Access(size int64) (*wire.BlockAccess, error) {
	named := proto.CloneOf(b.located.GetBlock())
	named.Size = new(uint64(size))
	encoded, err := proto.Marshal(named)
	return &wire.BlockAccess{Block: encoded, Token: b.located.GetToken()}, err
}

// Unit returns one of a group's blocks, which has the given size.
func (b Block) Unit(index int, size int64) Block {
	unit := &wire.LocatedBlock{Block: proto.CloneOf(b.located.GetBlock())}
	unit.Block.Id, unit.Block.Size = new(unit.GetBlock().GetId()+uint64(index)), new(uint64(size))
	units, tokens := b.located.GetUnits(), b.located.GetUnitTokens()
	for i, node := range b.located.GetNodes() {
		if i < min(len(units), len(tokens)) && int(units[i]) == index {
			unit.Nodes = append(unit.Nodes, node)
			unit.Token = tokens[i]
		}
	}
	return BlockOf(unit)
}
