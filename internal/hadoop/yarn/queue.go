package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const queueRunning = 2

// ErrUnknownQueue means that no queue has the name, or that several do. A submission to it may
// still work, since placement rules can create a queue or choose another.
var ErrUnknownQueue = errors.New("the ResourceManager does not know this queue")

// Queue is what the scheduler says of a queue in one node partition.
type Queue struct {
	// Running is false for a queue that takes no new applications.
	Running bool
	// Labels are the partitions that it may use besides the unlabelled one. "*" stands for all.
	Labels       []string
	DefaultLabel string
	// Limit is the most that the queue can hold of the nodes that are up, or nil if that is not known.
	// Its VCores are math.MaxInt32 where the scheduler may be counting memory alone. Limits per user
	// can make the truth lower.
	Limit *Resources
	// Share is the largest part of the partition that it may use, up to 1, or 0 if that is not known.
	Share float64
}

// Queue describes a queue in the partition with this label. Left empty, the name is "default" and the
// label is the queue's default.
//
// Placement rules may put an application in another queue than it names: see [Report.Queue].
func (c *Client) Queue(ctx context.Context, name, label string) (Queue, error) {
	name = cmp.Or(name, "default")
	queue, err := c.queue(ctx, name, label)
	if err != nil {
		return Queue{}, fmt.Errorf("look up the queue %s: %w", name, err)
	}
	return queue, nil
}

func (c *Client) queue(ctx context.Context, name, label string) (Queue, error) {
	var response wire.QueueResponse
	if err := c.call(ctx, "getQueueInfo", &wire.QueueRequest{Name: &name}, &response); err != nil {
		return Queue{}, err
	}
	info := response.GetQueue()
	if info == nil {
		return Queue{}, ErrUnknownQueue
	}
	queue := Queue{
		Running:      info.GetState() == queueRunning,
		Labels:       slices.Sorted(slices.Values(info.GetLabels())),
		DefaultLabel: info.GetDefaultLabel(),
	}
	label = cmp.Or(label, queue.DefaultLabel)
	// Only the CapacityScheduler lists partitions. Its figures allow for the queue's parents.
	i := slices.IndexFunc(info.GetPartitions(), func(p *wire.QueueResponse_Partition) bool {
		return p.GetLabel() == label
	})
	if i < 0 {
		return queue, nil
	}
	if label == "" {
		if lent, err := c.lendsLabelledNodes(ctx); lent || err != nil {
			return queue, err
		}
	}
	capacities := info.GetPartitions()[i].GetCapacities()
	queue.Share, queue.Limit = float64(capacities.GetAbsoluteMaxShare()), limitFromWire(capacities.GetEffectiveMax())
	return queue, nil
}

// lendsLabelledNodes reports whether some label is not exclusive. Asks with no label may then use
// its nodes too, whatever their queue's maximum.
func (c *Client) lendsLabelledNodes(ctx context.Context) (bool, error) {
	var response wire.LabelsResponse
	err := c.call(ctx, "getClusterNodeLabels", &wire.Empty{}, &response)
	return slices.ContainsFunc(response.GetLabels(), func(l *wire.LabelsResponse_Label) bool {
		return !l.GetExclusive()
	}), err
}

func limitFromWire(maximum *wire.Resource) *Resources {
	limit := resourcesFromWire(maximum)
	if limit.MemoryMB <= 0 { // It has not been worked out, or no node has joined yet.
		return nil
	}
	// Clients are not told whether the scheduler counts vcores. By default it does not, but then it
	// refuses to start with a third type of resource.
	if !slices.ContainsFunc(maximum.GetAmounts(), func(a *wire.Resource_Amount) bool {
		return a.GetType() != "memory-mb" && a.GetType() != "vcores"
	}) {
		limit.VCores = math.MaxInt32
	}
	return &limit
}
