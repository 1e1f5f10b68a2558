package yarn

import (
	"fmt"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	masterPriority = 0
	askPriority    = 1
	anyNode        = "*"
)

// Ask requests one container. It stays open until it is granted, so it is sent only once. YARN treats an ask with
// a Placement or Tags differently. Such an ask does not inherit the application's label. If its queue may not use
// its label, it waits. If it is too large, it is cut down to the largest container instead of being refused.
type Ask struct {
	// ID comes back in the Container. Each container needs a new one, from 0 up.
	ID        int64
	Resources Resources
	// Label is the node partition. Left empty, it is the application's, or else the queue's default.
	Label     string
	Placement *Placement
	// Node, if it is set, is the only node on which the container may be. Label must then be that node's
	// partition, even if that is "", and there can be no Placement or Tags. If the scheduler knows nodes by host
	// alone, another node on that host may be granted.
	Node *Node
	// Tags mark the container, for placements to refer to.
	Tags []string
	// Cancel withdraws the earlier ask with this ID, and needs no other field. A grant may already be
	// on its way.
	Cancel bool
}

// Check finds what YARN would accept and then never grant.
func (a Ask) Check() error {
	// The scheduler looks for the partition only in a simple constraint.
	if !a.Cancel && a.Label != "" && a.Placement != nil && a.Placement.constraint.GetSimple() == nil {
		return fmt.Errorf("YARN cannot combine the node label %q with the placement %q, which has several parts; "+
			"keep one part, or drop the label and use a queue that has it as its default", a.Label, a.Placement)
	}
	return nil
}

func (a Ask) isPlaced() bool {
	return a.Placement != nil || len(a.Tags) > 0
}

func (a Ask) count() *int32 {
	if a.Cancel {
		return new(int32(0))
	}
	return new(int32(1))
}

func (a Ask) toWire() *wire.Ask {
	return &wire.Ask{
		Id:       &a.ID,
		Priority: &wire.Priority{Value: new(int32(askPriority))},
		Location: new(anyNode),
		Resource: a.Resources.toWire(),
		Count:    a.count(),
		Label:    optional(a.Label),
	}
}

func (a Ask) toPlacedWire() *wire.PlacedAsk {
	tags := a.Tags
	if len(tags) == 0 { // The handler "placement-processor" silently loses an ask with no tag.
		tags = []string{""}
	}
	return &wire.PlacedAsk{
		Id:         &a.ID,
		Priority:   &wire.Priority{Value: new(int32(askPriority))},
		Execution:  &wire.PlacedAsk_Execution{Type: wire.PlacedAsk_Execution_GUARANTEED.Enum()},
		Tags:       tags,
		Sizing:     &wire.PlacedAsk_Sizing{Count: a.count(), Resource: a.Resources.toWire()},
		Constraint: a.Placement.inPartition(a.Label),
	}
}
