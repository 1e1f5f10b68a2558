package namenode

import (
	"errors"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestAnOpenFileHasNoSizeWhileItsLastBlockHasNoDataNode(t *testing.T) {
	last := &wire.LocatedBlock{Offset: new(uint64(4096)), Block: &wire.Block{Size: new(uint64(10))}}
	layout := Layout{&wire.FileStatus{}, &wire.LocationsResponse_Locations{IsOpen: new(true), Last: last}}
	measure := func(*wire.LocatedBlock) (uint64, error) { return 700, nil }
	if _, err := layout.Measured(measure); !errors.Is(err, errUnlocated) {
		t.Errorf("got %v", err)
	}
	last.Nodes = []*wire.DataNode{{}}
	if measured, err := layout.Measured(measure); measured.Size() != 4796 || err != nil {
		t.Errorf("got %d bytes, %v", measured.Size(), err)
	}
}
