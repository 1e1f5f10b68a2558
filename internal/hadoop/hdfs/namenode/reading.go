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

// Locate finds the blocks from an offset on, and then describes the file. It asks by name, so the caller
// must check that the name led to the same file before.
func (c *Client) Locate(ctx context.Context, file string, offset int64) (Status, Layout, error) {
	var response wire.LocationsResponse
	request := &wire.LocationsRequest{
		File: &file, Offset: new(uint64(offset)), Length: new(uint64(math.MaxInt64 - offset)),
	}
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
	status := proto.CloneOf(g.status)
	status.Size = unit.GetBlock().Size
	return Layout{status, &wire.LocationsResponse_Locations{
		Size: status.Size, Blocks: []*wire.LocatedBlock{unit}, IsOpen: new(false), IsLastComplete: new(true),
	}}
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
