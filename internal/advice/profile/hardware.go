package profile

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// Hardware is the nodes that tasks are fitted to, as if no other job ran on them.
type Hardware struct {
	Source string `json:"source"`
	Pools  []pool `json:"nodes"`
	// CountsCores is false for a scheduler that may go by memory alone.
	CountsCores bool `json:"counts_vcores"`
	// Caveat is what had to be assumed.
	Caveat string `json:"caveat,omitempty"`

	// stepMB is what YARN rounds memory up to a multiple of, and largest the biggest container that it grants. Each
	// number is 0 if it is not known.
	stepMB  int64
	largest jobspec.Resources
	virtual virtualCheck
}

// A pool is the nodes of one size and label.
type pool struct {
	Count int               `json:"count"`
	Size  jobspec.Resources `json:"size"`
	Label string            `json:"label,omitempty"`
	GPU   string            `json:"gpu,omitempty"`
}

// A virtualCheck is the nodes' limit on address space.
type virtualCheck struct {
	isOff bool
	ratio float64
}

// configure reads the limits in YARN's settings. A client's files often leave those out.
func (h *Hardware) configure(conf hadoopconf.Conf) {
	h.stepMB = positive(conf, "yarn.scheduler.minimum-allocation-mb")
	if strings.Contains(conf.Get("yarn.resourcemanager.scheduler.class"), "FairScheduler") {
		h.stepMB = cmp.Or(positive(conf, "yarn.resource-types.memory-mb.increment-allocation"),
			positive(conf, "yarn.scheduler.increment-allocation-mb"))
	}
	h.largest.MemoryMB = positive(conf, "yarn.scheduler.maximum-allocation-mb")
	h.largest.VCores = int(positive(conf, "yarn.scheduler.maximum-allocation-vcores"))
	check := strings.ToLower(conf.Get("yarn.nodemanager.vmem-check-enabled"))
	h.virtual = virtualCheck{check == "false", defaultVirtualRatio}
	if given, err := strconv.ParseFloat(conf.Get("yarn.nodemanager.vmem-pmem-ratio"), 64); err == nil && given >= 1 {
		h.virtual.ratio = given
	}
}

// positive returns a key's number, or 0 if the key is missing or means "no limit".
func positive(conf hadoopconf.Conf, key string) int64 {
	number, err := strconv.ParseInt(conf.Get(key), 10, 32)
	if err != nil {
		return 0
	}
	return max(number, 0)
}

// fetchTimeout is short, since a profile is of use even without the nodes.
const fetchTimeout = 5 * time.Second

// FetchHardware asks a ResourceManager for its usable nodes.
func FetchHardware(ctx context.Context, client *yarn.Client, conf hadoopconf.Conf) (*Hardware, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	h := &Hardware{Source: "the live cluster"}
	h.configure(conf)
	for _, node := range nodes {
		if node.Usable {
			h.add(jobspec.Resources(node.Total), strings.Join(node.Labels, ","))
		}
	}
	if len(h.Pools) == 0 {
		return nil, errors.New("the cluster has no usable node")
	}
	// By default the scheduler counts memory alone, but then it will not start with a third type of resource.
	types, _ := client.ResourceTypes(ctx) // Hadoop 2 lacks this call
	h.CountsCores = len(types) > 2
	if !h.CountsCores {
		h.Caveat = "The scheduler may count memory alone, so vcores are not taken as a limit."
	}
	// Only a new application's reply has the largest container. Its id can go unused.
	if _, largest, err := client.NewApplication(ctx); err == nil {
		h.largest = jobspec.Resources(largest)
	}
	return h, nil
}

func (h *Hardware) add(size jobspec.Resources, label string) {
	if at := slices.IndexFunc(h.Pools, func(p pool) bool { return p.Size == size && p.Label == label }); at >= 0 {
		h.Pools[at].Count++
	} else {
		h.Pools = append(h.Pools, pool{Count: 1, Size: size, Label: label})
	}
}

// partition returns the nodes with a label. If none has it, as with --worker_info or another cluster's job, it returns
// all.
func (h *Hardware) partition(label string) []pool {
	labelled := slices.DeleteFunc(slices.Clone(h.Pools), func(p pool) bool { return p.Label != label })
	if len(labelled) == 0 {
		return h.Pools
	}
	return labelled
}
