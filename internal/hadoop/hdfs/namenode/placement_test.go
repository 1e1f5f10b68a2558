package namenode

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestBytesOnANode(t *testing.T) {
	block := func(offset, size uint64, units []byte, hosts ...string) *wire.LocatedBlock {
		located := &wire.LocatedBlock{Offset: &offset, Block: &wire.Block{Size: &size}, Units: units}
		for _, host := range hosts {
			located.Nodes = append(located.Nodes, &wire.DataNode{Address: &wire.DataNode_Address{Host: &host}})
		}
		return located
	}
	for name, test := range map[string]struct {
		coding  *Coding
		blocks  []*wire.LocatedBlock
		isLocal func(offset int64) bool
	}{
		"replicated": {
			nil,
			[]*wire.LocatedBlock{block(0, 20, nil, "here", "far"), block(20, 20, nil, "far"), block(40, 10, nil, "here")},
			func(offset int64) bool { return offset < 20 || offset >= 40 },
		},
		"erasure-coded": { // the node has the second data unit of one group, and the parity of the other
			&Coding{DataUnits: 2, ParityUnits: 1, CellBytes: 4},
			[]*wire.LocatedBlock{
				block(0, 32, []byte{1, 0, 2}, "here", "far", "far"), block(32, 18, []byte{2, 0, 1}, "here", "far", "far"),
			},
			func(offset int64) bool { return offset < 32 && offset/4%2 == 1 },
		},
	} {
		layout := Layout{locations: &wire.LocationsResponse_Locations{Blocks: test.blocks}}
		for from := range int64(50) {
			for to, want := from, int64(0); to <= 50; to++ {
				if got := layout.BytesOn(func(host, _ string) bool { return host == "here" }, test.coding, from, to); got != want {
					t.Fatalf("%s: got %d of the bytes from %d to %d, want %d", name, got, from, to, want)
				}
				if test.isLocal(to) {
					want++
				}
			}
		}
	}
}
