package namenode

import (
	"context"
	"io/fs"
	"math"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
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
	return status, Layout{asPlain(status.wire), response.GetLocations()}, nil
}

// Size is that of the whole file.
func (l Layout) Size() int64 { return int64(l.status.GetSize()) }

// IsOpen says that the file is being written.
func (l Layout) IsOpen() bool { return l.locations.GetIsOpen() }

// Range returns the layout of a closed, replicated file as if it ended at end, without the blocks before offset. The
// library asks a DataNode for all the rest of a block, so this is how to make it ask for less.
func (l Layout) Range(offset, end int64) Layout {
	var blocks []*wire.LocatedBlock
	for _, located := range l.blocksIn(offset, end) {
		if wanted := uint64(end) - located.GetOffset(); wanted < located.GetBlock().GetSize() {
			located = proto.CloneOf(located)
			located.Block.Size = &wanted
		}
		blocks = append(blocks, located)
	}
	return closedLayout(l.status, end, blocks)
}

// FirstBytes returns a layout with only the first byte of each block that holds a part of a range.
func (l Layout) FirstBytes(offset, end int64) Layout {
	var blocks []*wire.LocatedBlock
	for i, located := range l.blocksIn(offset, end) {
		located = proto.CloneOf(located)
		located.Offset, located.Block.Size = new(uint64(i)), new(uint64(1))
		blocks = append(blocks, located)
	}
	return closedLayout(l.status, int64(len(blocks)), blocks)
}

// CountBlocks says how many blocks hold a part of a range.
func (l Layout) CountBlocks(offset, end int64) int { return len(l.blocksIn(offset, end)) }

func (l Layout) blocksIn(offset, end int64) (blocks []*wire.LocatedBlock) {
	for _, located := range l.locations.GetBlocks() {
		start, size := int64(located.GetOffset()), int64(located.GetBlock().GetSize())
		if max(start, offset) < min(start+size, end) {
			blocks = append(blocks, located)
		}
	}
	return blocks
}

func closedLayout(like *wire.FileStatus, size int64, blocks []*wire.LocatedBlock) Layout {
	status := proto.CloneOf(like)
	status.Size = new(uint64(size))
	return Layout{status, &wire.LocationsResponse_Locations{
		Size: status.Size, Blocks: blocks, IsOpen: new(false), IsLastComplete: new(true),
	}}
}

// A Group is what stands for one block in an erasure-coded file: a block for each data and parity unit.
type Group struct {
	Offset, Size int64
	status       *wire.FileStatus
	located      *wire.LocatedBlock
}

// GroupAt returns the group that holds a byte of an erasure-coded file.
func (l Layout) GroupAt(offset int64) (_ Group, isFound bool) {
	for _, located := range l.locations.GetBlocks() {
		start, size := int64(located.GetOffset()), int64(located.GetBlock().GetSize())
		if start <= offset && offset < start+size {
			return Group{start, size, l.status, located}, true
		}
	}
	return Group{}, false
}

// Unit returns the layout of one of the group's blocks, which has the given size, as if it were a file of its own.
func (g Group) Unit(index int, size int64) Layout {
	unit := proto.CloneOf(g.located)
	unit.Block.Id, unit.Block.Size = new(unit.GetBlock().GetId()+uint64(index)), new(uint64(size))
	unit.Offset = new(uint64(0))
	unit.Nodes, unit.Units, unit.UnitTokens = nil, nil, nil
	units, tokens := g.located.GetUnits(), g.located.GetUnitTokens()
	for i, node := range g.located.GetNodes() {
		if i < min(len(units), len(tokens)) && int(units[i]) == index {
			unit.Nodes = append(unit.Nodes, node)
			unit.Token = tokens[i]
		}
	}
	return closedLayout(g.status, size, []*wire.LocatedBlock{unit})
}

// ReadHandler returns the handler for a client of the library that reads this layout, under any name.
func (c *Client) ReadHandler(ctx context.Context, layout Layout) Handler {
	return func(method string, request rpc.Frame) (proto.Message, error) {
		switch method {
		case "getFileInfo":
			return &wire.StatusResponse{Status: layout.status}, nil
		case "getBlockLocations":
			return &wire.LocationsResponse{Locations: layout.locations}, nil
		case "renewLease": // the library asks every second, though a reader has none
			return &emptypb.Empty{}, nil
		}
		return c.forward(ctx, method, request)
	}
}
