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
	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	gpuCheck check.Name = "gpu"
	// lockTimeout is for a card that an ending task still has. The tools' own limits come on top.
	lockTimeout = 15 * time.Second

	driverFix = "Install NVIDIA's driver, or mend it until nvidia-smi works on the node. After a restart, check the permissions of /dev/nvidia* and of YARN's devices cgroup."
	countFix  = "Have the node offer YARN as many as it has (yarn.nodemanager.resource-plugins, or yarn.nodemanager.resource-type.yarn.io/gpu)."
)

// cards are what the probe holds of the node's GPUs.
type cards struct {
	// variables are those that a task would get with them.
	variables map[string]string
	held      *gpu.Assignment
}

func (c cards) release() {
	if c.held != nil {
		c.held.Release()
	}
}

func (e *examination) checkGPUs(ctx context.Context) cards {
	tools := gpu.Tools{NVML: staging.NVML, SMI: e.manifest.Spec.NvidiaSMI}
	inventory, err := gpu.TakeInventory(ctx, tools, e.environ)
	e.note(DriverVersion, inventory.Driver)
	for _, device := range inventory.Devices {
		e.note("gpu."+device.UUID, fmt.Sprintf("%s, %d%% busy, %d of %d bytes used",
			device.Name, device.Utilization, device.MemoryUsed, device.MemoryTotal))
	}
	verdict, usable := judgeGPUs(inventory, err, e.brief, e.manifest.Local)
	none := cards{variables: map[string]string{"CUDA_VISIBLE_DEVICES": ""}}
	if !usable {
		e.add(verdict)
		return none
	}
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The limit runs from the first warning, since the tools may take longer than it.
	held, err := gpu.Assign(waiting, gpu.Request{Count: 1, Tools: tools, Environ: e.environ,
		Warn: func(warning string) {
			e.note("gpu.warning", warning)
			time.AfterFunc(lockTimeout, func() { cancel(errors.New("none came free")) })
		}})
	switch {
	case err != nil:
		verdict = gpuCheck.Warnf("%s; the probe got none: %v", verdict.Detail, err).
			WithFix("Try again when one is free.")
	case len(held.Devices()) == 0:
		verdict = gpuCheck.Warnf("%s; the probe got none: %s", verdict.Detail, e.findings.Facts["gpu.warning"]).
			WithFix("Check CUDA_VISIBLE_DEVICES.")
	default:
		e.add(verdict)
		return cards{held.Variables(), held}
	}
	e.add(verdict)
	return none
}

// judgeGPUs compares what the node has with what it offers, and says whether the probe may take one.
// Unlisted is why no tool could list them.
func judgeGPUs(found gpu.Inventory, unlisted error, brief Brief, local bool) (_ check.Check, usable bool) {
	offered, granted, count := brief.Offered.GPUs, brief.Granted.GPUs > 0, len(found.Devices)
	if unlisted == nil {
		unlisted = errors.New("the driver lists none")
	}
	busy := gpuCheck.Warnf("YARN offers %s, but had none free for the probe", plural.Count(offered, "GPU")).
		WithFix("Try again when one is free.")
	switch {
	case count == 0 && offered > 0 && !granted && found.Fenced:
		return busy, false
	case count == 0 && offered > 0 && found.Cards == 0 && found.Driver == "":
		return gpuCheck.Failf("YARN offers %s, but the node has no NVIDIA card, so tasks would run on the CPU",
			plural.Count(offered, "GPU")).WithFix(countFix), false
	case count == 0 && offered > 0:
		return gpuCheck.Failf("YARN offers %s, but a task can use none: %v", plural.Count(offered, "GPU"), unlisted).
			WithFix(driverFix), false
	case count == 0 && found.Cards > 0:
		return gpuCheck.Warnf("there is no use of its %s: %v", plural.Count(found.Cards, "NVIDIA card"), unlisted).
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
	case !found.Fenced && count < offered:
		return gpuCheck.Failf("%s, but YARN offers %d, so tasks would wait for cards that do not exist", has, offered).
			WithFix(countFix), granted
	case !granted:
		busy.Detail = has + "; " + busy.Detail
		return busy, false
	case found.Fenced:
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
