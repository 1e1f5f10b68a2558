package profile

import (
	"slices"
	"strings"
	"testing"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func TestTasksAreFittedToNodes(t *testing.T) {
	onGPU := func(megabytes int64) worker { return peaking(megabytes).but(func(w *worker) { w.gpu = 0.9 }) }
	killed := failing(5000, 143, "its physical memory limit")
	labelled := jobOf(sized(10, 1, 1), onGPU(7500))
	labelled.Settings = map[string]string{"tony.worker.node-label": "gpu"}
	mixed := &Hardware{
		Pools: []pool{{Count: 9, Size: sized(64, 8, 4)}, {Count: 1, Size: sized(16, 8, 2), Label: "gpu"}},
	}
	capped := nodesOf(2, sized(64, 8, 0))
	capped.largest = sized(8, 8, 0)
	runCases(t, map[string]testCase{
		"memory strands GPUs": {
			jobOf(sized(17, 1, 1), onGPU(12_500)), nodesOf(3, sized(64, 16, 4)),
			"too_much_memory stranded_gpus tony.worker.memory=16g",
			"runs out of memory at 3 worker tasks, which leaves 3 GPUs",
		},
		"and is needed": {
			jobOf(sized(17, 1, 1), onGPU(14_000)), nodesOf(3, sized(64, 16, 4)), "stranded_gpus",
			"nodes of another shape",
		},
		"vcores strand GPUs": {
			jobOf(sized(2, 5, 1), onGPU(1400)), nodesOf(3, sized(64, 16, 4)),
			"too_many_cores stranded_gpus tony.worker.vcores=2", "runs out of vcores",
		},
		"only its partition counts": {labelled, mixed, "stranded_gpus", "leaves 1 GPU of"},
		"too many tasks": {
			jobOf(usual, slices.Repeat([]worker{healthy}, 5)...), nodesOf(2, sized(4, 8, 0)), "no_room",
			"hold 4 of the 5",
		},
		"none left for the master": {
			jobOf(usual, slices.Repeat([]worker{healthy}, 4)...), nodesOf(2, sized(4, 8, 0)), "",
			"application master at once",
		},
		"above every node": {
			jobOf(sized(32, 1, 0), peaking(7000)), nodesOf(2, sized(8, 8, 0)),
			"too_much_memory no_room tony.worker.memory=8g", "",
		},
		"and so is its peak": {
			jobOf(sized(32, 1, 0), peaking(9000)), nodesOf(2, sized(8, 8, 0)), "too_much_memory no_room", "no room",
		},
		"growth stops at the node": {
			jobOf(sized(6, 1, 0), killed), nodesOf(2, sized(8, 8, 0)), "too_little_memory tony.worker.memory=8g",
			"no room",
		},
		"or the largest container": {
			jobOf(sized(6, 1, 0), killed), capped, "too_little_memory tony.worker.memory=8g", "",
		},
		"or where the gang fits": {
			jobOf(sized(6, 1, 0), killed, killed, killed), nodesOf(1, sized(25, 8, 0)),
			"too_little_memory tony.worker.memory=8g", "",
		},
		"no growth is possible": {
			jobOf(sized(8, 1, 0), killed), nodesOf(2, sized(8, 8, 0)), "too_little_memory", "no room",
		},
	})
}

func TestWorkerInfoIsReadAsTheRAPIDSToolsWriteIt(t *testing.T) {
	const file = `
system:
  numCores: 32
  memory: 212992MiB
  numWorkers: 5
gpu:
  memory: 15109MiB
  count: 4
  name: T4
softwareProperties:
  spark.driver.maxResultSize: 7680m
  spark.executor.cores: 8
`
	h, err := ParseWorkerInfo("file", []byte(file))
	wantPool := pool{Count: 5, Size: jobspec.Resources{MemoryMB: 212992, VCores: 32, GPUs: 4}, GPU: "T4"}
	if err != nil || h.Pools[0] != wantPool || h.Caveat == "" {
		t.Errorf("%+v, %v", h, err)
	}
	const more = "  yarn:yarn.nodemanager.resource.memory-mb: '170000'\n  yarn.nodemanager.vmem-check-enabled: false\n"
	h, err = ParseWorkerInfo("file", []byte(file+more))
	if err != nil || h.Pools[0].Size.MemoryMB != 170000 || !h.virtual.isOff || h.Caveat != "" {
		t.Errorf("%+v, %v", h, err)
	}
	for text, want := range map[string]int64{
		"208g": 212992, "7.5 GiB": 7680, "1TB": 1 << 20, "2048k": 2, "16": 0, "0g": 0, "999999999999t": 0,
	} {
		if got, _ := parseMemory(text); got != want {
			t.Errorf("%s is %d MB, not %d", text, got, want)
		}
	}
}

func TestBadWorkerInfoIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"":                                     "system.numCores",
		"just words":                           "sections",
		"system: [":                            "line 1",
		"system: {numCores: many, memory: 1g}": `system.numCores must be a whole number from 1 to 1000000, not "many"`,
		"system: {numCores: 4}":                "system.memory",
		"system: {numCores: 4, memory: 1g, numWorkers: 0}":    "system.numWorkers",
		"system: {numCores: 4, memory: 1g}\ngpu: {count: -1}": "gpu.count",
	} {
		if _, err := ParseWorkerInfo("file", []byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", content, err)
		}
	}
}
