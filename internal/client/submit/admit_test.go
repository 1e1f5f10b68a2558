package submit

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// twoNodes is a cluster whose queue may use all of it.
func twoNodes() clusterInfo {
	size := yarn.Resources{MemoryMB: 8192, VCores: 8, GPUs: 2}
	return clusterInfo{
		largest: size, types: []string{"memory-mb", "vcores", yarn.GPUResourceType}, knowsNodes: true,
		nodes:  []yarn.Node{{Address: "a:1", Usable: true, Total: size}, {Address: "b:1", Usable: true, Total: size}},
		queues: map[string]yarn.Queue{"": {Running: true, Labels: []string{"fast"}, Share: 1}},
	}
}

func TestOnlyWhatCannotWorkIsRefused(t *testing.T) {
	t.Setenv("TONY_CONF_DIR", t.TempDir())
	asIs := func(*clusterInfo) {}
	queue := func(change func(*yarn.Queue)) func(*clusterInfo) {
		return func(s *clusterInfo) {
			q := s.queues[""]
			change(&q)
			s.queues[""] = q
		}
	}
	memoryOnly := func(s *clusterInfo) { s.types = s.types[:2] }
	labelled := func(s *clusterInfo) { s.nodes[1].Labels = []string{"fast"} }
	lent := func(s *clusterInfo) {
		labelled(s)
		queue(func(q *yarn.Queue) { q.Share = 0 })(s)
	}
	unhealthyGPUs := func(s *clusterInfo) {
		s.nodes[0].Total.GPUs = 0
		s.nodes[1].Usable, s.nodes[1].State, s.nodes[1].Health = false, "UNHEALTHY", "no cgroups\nat line 1"
	}
	small := queue(func(q *yarn.Queue) { q.Limit = &yarn.Resources{MemoryMB: 4096, VCores: math.MaxInt32} })
	stopped := queue(func(q *yarn.Queue) { q.Running = false })
	noQueue := func(s *clusterInfo) { s.queues, s.unknownQueue, s.declaresQueues = nil, true, true }
	const wait, hosted = " container.allocation.timeout=5s", "treadle.ps.in-am=true ps.instances="

	for _, c := range []struct {
		settings string
		cluster  func(*clusterInfo)
		want     string
	}{
		{"worker.instances=7", asIs, "admitted"},
		{
			"worker.instances=8", asIs,
			"refused: the job needs 17408 MB, 9 vcores at once (8 × worker, the application master), but the cluster has 16384 MB",
		},
		{"worker.instances=8", asIs, "set tony.container.allocation.timeout to wait"},
		{"worker.instances=8" + wait, asIs, "warned: the job needs 17408 MB"},
		{"worker.instances=80 application.distributed-mode=FCFS", asIs, "admitted"},
		{"worker.instances=80", func(s *clusterInfo) { *s = clusterInfo{largest: s.largest} }, "admitted"},
		{"worker.instances=3 worker.memory=5g", asIs, "have room for 2"},
		{"worker.instances=2 worker.memory=7680m", asIs, "have room for 1"},
		{"worker.instances=2 worker.memory=7g", asIs, "admitted"},
		{"worker.instances=4 worker.vcores=4", asIs, "lower the instances or their vcores"},
		{"worker.instances=4 worker.vcores=4", memoryOnly, "admitted"},
		{
			"worker.vcores=9" + wait, memoryOnly,
			"refused: each worker asks for 2048 MB, 9 vcores, but the largest container is",
		},
		{"worker.instances=7 db.instances=7 application.prepare-stage=db", asIs, "admitted"},
		{
			"worker.instances=7 db.instances=1 ps.instances=1 application.prepare-stage=db,ps", asIs,
			"(1 × ps, 7 × worker, the application master)",
		},

		{
			"worker.instances=0 am.memory=64g am.vcores=99", asIs,
			"warned: tony.am asks for 65536 MB, 99 vcores, which is above the largest container, so the task gets 8192 MB, 8 vcores",
		},
		{"worker.instances=0 am.memory=8g", asIs, "admitted"},
		{"worker.instances=0 am.gpus=3", asIs, "refused: each am asks for"},
		{"am.memory=64g", asIs, "so the application master gets 8192 MB"},

		{hosted + "3 worker.instances=4", asIs, "admitted"},
		{
			hosted + "3 worker.instances=5", asIs,
			"needs 17408 MB, 9 vcores at once (5 × worker, the application master with 3 × ps)",
		},
		{hosted + "3 worker.instances=2 worker.memory=4500m", asIs, "have room for 1"},
		{
			hosted + "4" + wait, asIs,
			"refused: the application master with 4 × ps needs one container of 9216 MB, 5 vcores, but the largest is 8192 MB",
		},
		{hosted + "2 ps.vcores=4", memoryOnly, "lower tony.ps.vcores or tony.am.vcores, or set treadle.ps.in-am=false"},
		{
			hosted + "1 am.memory=64g", asIs,
			"refused: the application master with 1 × ps needs one container of 67584 MB",
		},
		{
			hosted + "4", func(s *clusterInfo) { s.largest.MemoryMB *= 2 },
			"9216 MB, 5 vcores, but no usable node of the cluster is that large",
		},
		{hosted + "3 am.node-label=fast worker.instances=4", labelled, "admitted"},

		{"worker.gpus=1", memoryOnly, "refused: tony.worker.gpus is 1, but this cluster does not schedule GPUs"},
		{"worker.gpus=1", func(s *clusterInfo) { s.types = nil }, "admitted"},
		{
			"worker.gpus=1", unhealthyGPUs,
			"out of service: b:1 is unhealthy (no cgroups); have them repaired, or lower tony.worker.gpus",
		},
		{"worker.gpus=1", func(s *clusterInfo) { unhealthyGPUs(s); s.largest.GPUs = 0 }, "b:1 is unhealthy"},
		{"", func(s *clusterInfo) { s.nodes = nil }, "refused: the cluster has no usable node"},
		{wait, func(s *clusterInfo) { s.nodes = nil }, "the master waits"},

		{"worker.node-label=fast", asIs, "refused: no usable node has the label fast"},
		{"worker.node-label=fast worker.instances=4", labelled, "admitted"},
		{"worker.node-label=fast worker.instances=5", labelled, "but the partition fast has 8192 MB"},
		{"worker.instances=4 yarn.queue=q", labelled, "but the cluster's unlabelled part has 8192 MB"},
		{"worker.instances=4 yarn.queue=q", lent, "admitted"},
		{"yarn.queue=q", queue(func(q *yarn.Queue) { q.DefaultLabel = "fast" }), "no usable node has the label fast"},
		{
			"am.node-label=slow yarn.queue=q" + wait, asIs,
			"refused: queue q may not use the node label slow (its labels: fast)",
		},

		{
			"worker.instances=2 yarn.queue=q", small,
			"refused: the job needs 5120 MB, 3 vcores at once (2 × worker, the application master), but the maximum of queue q is 4096 MB;",
		},
		{"worker.vcores=8 yarn.queue=q", small, "admitted"},
		{"worker.instances=2", small, "refused unless moved: the job needs 5120 MB"},
		{"yarn.queue=q", stopped, "refused: queue q is stopped"},
		{"", stopped, "refused unless moved: queue default is stopped"},
		{"yarn.queue=q", noQueue, "refused: tony.yarn.queue names an unknown queue, q"},
		{"", noQueue, "admitted"},
		{"yarn.queue=ada", noQueue, "warned: "},
		{"yarn.queue=root.users.new", noQueue, "warned: "},
		{"yarn.queue=q", func(s *clusterInfo) { noQueue(s); s.declaresQueues = false }, "warned: "},
	} {
		flags := &jobspec.Flags{Executes: "true"}
		for _, setting := range strings.Fields("worker.instances=1 " + c.settings) {
			if !strings.HasPrefix(setting, "treadle.") {
				setting = "tony." + setting
			}
			flags.Conf = append(flags.Conf, setting)
		}
		spec, _, err := jobspec.Build(flags)
		if err != nil {
			t.Fatal(err)
		}
		cluster := twoNodes()
		c.cluster(&cluster)
		got := "admitted"
		switch admitted, err := cluster.admit(spec, "ada"); {
		case err != nil:
			got = fmt.Sprint("refused: ", err)
		case admitted.queueRefusal != "":
			got = "refused unless moved: " + admitted.queueRefusal
		case admitted.masterWaits:
			got = "the master waits"
		case len(admitted.warnings) > 0:
			got = "warned: " + strings.Join(admitted.warnings, "\n")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.settings, got, c.want)
		}
	}
}
