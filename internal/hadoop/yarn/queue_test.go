package yarn

import (
	"math"
	"reflect"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestAQueuesLimitIsNeverTooLow(t *testing.T) {
	partition := func(label string, maximum Resources) *wire.QueueResponse_Partition {
		return &wire.QueueResponse_Partition{
			Label: &label, Capacities: &wire.QueueResponse_Capacities{EffectiveMax: maximum.toWire()},
		}
	}
	plain, fast := Resources{1024, 2, 1}, Resources{2048, 4, 2}
	both := []*wire.QueueResponse_Partition{partition("", plain), partition("fast", fast)}
	for name, test := range map[string]struct {
		partitions          []*wire.QueueResponse_Partition
		label, defaultLabel string
		lent                bool
		want                *Resources
	}{
		"no label":          {partitions: both, want: &plain},
		"the queue's label": {partitions: both, defaultLabel: "fast", want: &fast},
		"an unlisted label": {partitions: both, label: "slow"},
		"borrowing nodes":   {partitions: both, lent: true},
		"lending nodes":     {partitions: both, lent: true, label: "fast", want: &fast},
		"the FairScheduler": {},
		"no nodes yet":      {partitions: []*wire.QueueResponse_Partition{partition("", Resources{})}},
		"only memory is counted": {
			partitions: []*wire.QueueResponse_Partition{partition("", Resources{1024, 2, 0})},
			want:       &Resources{1024, math.MaxInt32, 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			resourceManager := startDaemon(t,
				&wire.QueueResponse{
					Queue: &wire.QueueResponse_Queue{DefaultLabel: &test.defaultLabel, Partitions: test.partitions},
				},
				&wire.LabelsResponse{Labels: []*wire.LabelsResponse_Label{{Exclusive: new(!test.lent)}}})
			queue, err := newTestClient(t, confFor(resourceManager.address)).Queue(t.Context(), "q", test.label)
			if err != nil || !reflect.DeepEqual(queue.Limit, test.want) {
				t.Errorf("got %v, %v; want %v", queue.Limit, err, test.want)
			}
		})
	}
}
