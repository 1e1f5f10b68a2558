package namenode

import (
	"context"
	"math"
	"sort"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// A Placement is a range of a file, and the name and the address of each DataNode that has all of it.
type Placement struct {
	Offset, Size int64
	Hosts        []string
}

// Placements returns a file's blocks, in one call. No DataNode has all of an erasure-coded group, so that has no hosts.
func (c *Client) Placements(ctx context.Context, file string) (blocks []Placement, _ error) {
	var response wire.LocationsResponse
	request := &wire.LocationsRequest{File: &file, Offset: new(uint64(0)), Length: new(uint64(math.MaxInt64))}
	if err := c.call(ctx, "getBlockLocations", request, &response); err != nil {
		return nil, err
	}
	for _, located := range response.GetLocations().GetBlocks() {
		block := Placement{Offset: int64(located.GetOffset()), Size: int64(located.GetBlock().GetSize())}
		for _, node := range located.GetNodes() {
			if len(located.GetUnits()) == 0 {
				block.Hosts = append(block.Hosts, node.GetAddress().GetHost(), node.GetAddress().GetIp())
			}
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

// BytesOn says how much of a range is read from the DataNodes that match, as long as none fails. The NameNode puts the
// nearest replica first. Coding is nil for a replicated file.
func (l Layout) BytesOn(matches func(host, ip string) bool, coding *Coding, from, to int64) (bytes int64) {
	blocks := l.locations.GetBlocks()
	after := sort.Search(len(blocks), func(i int) bool { return int64(blocks[i].GetOffset()) > from })
	for _, located := range blocks[max(after-1, 0):] {
		start, units := int64(located.GetOffset()), located.GetUnits()
		if start >= to {
			break
		}
		first, end := max(from-start, 0), min(to-start, int64(located.GetBlock().GetSize()))
		for i, node := range located.GetNodes() {
			switch at := node.GetAddress(); {
			case first >= end || !matches(at.GetHost(), at.GetIp()):
			case coding == nil && i == 0:
				bytes += end - first
			case coding != nil && i < len(units) && int(units[i]) < coding.DataUnits:
				bytes += coding.BytesInUnit(int(units[i]), end) - coding.BytesInUnit(int(units[i]), first)
			}
		}
	}
	return min(bytes, to-from) // a unit may be on two DataNodes of one machine
}

// BytesInUnit says how many of a group's first bytes a data unit has.
func (c Coding) BytesInUnit(unit int, groupBytes int64) int64 {
	stripe := c.CellBytes * int64(c.DataUnits)
	return groupBytes/stripe*c.CellBytes + min(max(groupBytes%stripe-int64(unit)*c.CellBytes, 0), c.CellBytes)
}
