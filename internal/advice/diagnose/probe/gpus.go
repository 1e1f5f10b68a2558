package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/gpu"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	gpuCheck check.Name = "gpu"
	// lockTimeout is how long to wait for a GPU that an ending task still holds. The tools' own timeouts are extra.
	lockTimeout = 15 * time.Second

	driverFix = "Install NVIDIA's driver, or mend it until nvidia-smi works on the node. " +
		"After a restart, check the permissions of /dev/nvidia* and of YARN's devices cgroup."
	countFix = "Have the node offer YARN as many as it has (yarn.nodemanager.resource-plugins, " +
		"or yarn.nodemanager.resource-type.yarn.io/gpu)."
)

// heldGPUs are the GPUs of the node that the probe holds.
type heldGPUs struct {
	// variables are those that a task would get with them.
	variables  map[string]string
	assignment *gpu.Assignment
}

func (c heldGPUs) release() {
	if c.assignment != nil {
		c.assignment.Release()
	}
}

func (c *checker) checkGPUs(ctx context.Context) heldGPUs {
	tools := gpu.Tools{NVML: jobmanifest.NVML, SMI: c.manifest.Spec.NvidiaSMI}
	inventory, err := gpu.TakeInventory(ctx, tools, c.environ)
	c.addFact(DriverVersion, inventory.Driver)
	for _, device := range inventory.Devices {
		c.addFact("gpu."+device.UUID, fmt.Sprintf("%s, %d%% busy, %d of %d bytes used",
			device.Name, device.Utilization, device.MemoryUsed, device.MemoryTotal))
	}
	result, usable := judgeGPUs(inventory, err, c.config, c.manifest.Local)
	none := heldGPUs{variables: map[string]string{"CUDA_VISIBLE_DEVICES": ""}}
	if !usable {
		c.add(result)
		return none
	}
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The timeout runs from the first warning, since the tools alone may take longer than it.
	held, err := gpu.Assign(waiting, gpu.Request{Count: 1, Tools: tools, Environ: c.environ,
		Warn: func(warning string) {
			c.addFact("gpu.warning", warning)
			time.AfterFunc(lockTimeout, func() { cancel(errors.New("none came free")) })
		}})
	switch {
	case err != nil:
		result = gpuCheck.Warnf("%s; the probe got none: %v", result.Detail, err).
			WithFix("Try again when one is free.")
	case len(held.Devices()) == 0:
		result = gpuCheck.Warnf("%s; the probe got none: %s", result.Detail, c.findings.Facts["gpu.warning"]).
			WithFix("Check CUDA_VISIBLE_DEVICES.")
	default:
		c.add(result)
		return heldGPUs{held.Variables(), held}
	}
	c.add(result)
	return none
}

// judgeGPUs compares the GPUs that the node has with those that it offers YARN, and says whether the probe may take
// one. listErr is why no tool could list them.
func judgeGPUs(found gpu.Inventory, listErr error, config Config, local bool) (_ check.Check, usable bool) {
	offered, count := config.Offered.GPUs, len(found.Devices)
	granted := config.Granted.GPUs > 0
	if listErr == nil {
		listErr = errors.New("the driver lists none")
	}
	busy := gpuCheck.Warnf("YARN offers %s, but had none free for the probe", plural.Count(offered, "GPU")).
		WithFix("Try again when one is free.")
	switch {
	case count == 0 && offered > 0 && !granted && found.Isolated:
		return busy, false
	case count == 0 && offered > 0 && found.Cards == 0 && found.Driver == "":
		return gpuCheck.Failf("YARN offers %s, but the node has no NVIDIA card, so tasks would run on the CPU",
			plural.Count(offered, "GPU")).WithFix(countFix), false
	case count == 0 && offered > 0:
		return gpuCheck.Failf("YARN offers %s, but a task can use none: %v", plural.Count(offered, "GPU"), listErr).
			WithFix(driverFix), false
	case count == 0 && found.Cards > 0:
		return gpuCheck.Warnf("there is no use of its %s: %v", plural.Count(found.Cards, "NVIDIA card"), listErr).
			WithFix(driverFix), false
	case count == 0:
		return gpuCheck.Skipf("there is no NVIDIA card"), false
	}
	has := describeGPUs(found)
	switch {
	case local:
		return gpuCheck.Passf("%s", has), true
	case offered == 0:
		return gpuCheck.Warnf("%s, but YARN offers none", has).WithFix(countFix), false
	case !found.Isolated && count < offered:
		return gpuCheck.Failf("%s, but YARN offers %d, so tasks would wait for cards that do not exist", has, offered).
			WithFix(countFix), granted
	case !granted:
		busy.Detail = has + "; " + busy.Detail
		return busy, false
	case found.Isolated:
		return gpuCheck.Passf("%s; YARN offers %d, and isolates them", has, offered), true
	}
	return gpuCheck.Passf("%s; YARN offers %d", has, offered), true
}

func describeGPUs(found gpu.Inventory) string {
	counts := map[string]int{}
	for _, device := range found.Devices {
		model := cmp.Or(device.Name, "GPU")
		if device.MemoryTotal > 0 {
			model += " of " + humanize.IBytes(uint64(device.MemoryTotal))
		}
		counts[model]++
	}
	var parts []string
	for _, model := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d × %s", counts[model], model))
	}
	return strings.Join(parts, ", ") + ", driver " + cmp.Or(found.Driver, "unknown")
}
