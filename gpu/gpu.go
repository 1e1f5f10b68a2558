// Package gpu finds a node's NVIDIA GPUs, gives a task its share of them, and measures their use.
//
// YARN counts GPUs but does not say which ones a container has. Where it isolates them, the
// container can reach no others. Elsewhere, [Assign] picks devices that no other task on the node
// holds. The driver is only ever called from another process, so the package needs no cgo.
//
// Its API may change in any release. Only package tfrecord is promised to other programs.
package gpu

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/text/plural"
)

// Unknown stands for a measurement that the driver does not give.
const Unknown = -1

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// Tools are the programs that query the driver. If one is missing or fails, the other is used.
type Tools struct {
	NVML string // the path of treadle-nvml, if there is one
	SMI  string // nvidia-smi's path, name or folder; empty for the usual places
}

// A Request asks for GPUs on this node.
type Request struct {
	Count   int
	Tools   Tools
	Environ []string     // the container's, with which the tools are run too; nil for this process's
	Warn    func(string) // may be nil; gets clauses about the task, such as "it is waiting for …"
}

// A Device is a card, or an instance of a card in MIG mode.
type Device struct {
	UUID string `json:"uuid"`
	Name string `json:"name"`
	Card string `json:"card"` // the UUID of the card that it is, or is part of
}

// MIG reports whether the device is only a part of its card.
func (d Device) MIG() bool { return d.UUID != d.Card }

// A Sample is a device's use at one moment. Any of its numbers may be [Unknown].
type Sample struct {
	Device
	Utilization int   `json:"utilization"`  // percent of the time in which a kernel ran
	MemoryUsed  int64 `json:"memory_used"`  // bytes
	MemoryTotal int64 `json:"memory_total"` // bytes
}

// An Assignment is the devices that one task holds. Its methods may be called concurrently.
type Assignment struct {
	devices   []Device
	variables map[string]string
	querier   *querier
	locks     []*lock
}

// Assign reserves devices until [Assignment.Release], or until this process ends. If other tasks
// hold them, it warns once and waits until ctx ends. If the node has fewer than were asked for, it
// warns and takes those that there are.
func Assign(ctx context.Context, request Request) (*Assignment, error) {
	switch {
	case request.Count < 0:
		return nil, fmt.Errorf("cannot assign %s", gpus(request.Count))
	case request.Count == 0:
		return &Assignment{variables: map[string]string{visibleDevices: ""}}, nil
	}
	return assign(ctx, request, newQuerier(request.Tools, request.Environ), countDeviceFiles("/dev", checkAccess))
}

func assign(ctx context.Context, request Request, querier *querier, files deviceFiles) (*Assignment, error) {
	warn := func(format string, arguments ...any) {
		if request.Warn != nil {
			request.Warn(fmt.Sprintf(format, arguments...))
		}
	}
	asked := "it asked for " + gpus(request.Count)
	found, err := querier.query(ctx)
	isolated := isolates(files, querier.environ, max(len(found), files.usable), request.Count)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("looking for GPUs: %w", context.Cause(ctx))
	case len(found) == 0 && files == (deviceFiles{}):
		warn("%s, but this node has no NVIDIA device; it will run on the CPU", asked)
		return &Assignment{}, nil
	case len(found) == 0 && files.usable == 0:
		warn("%s, but may open none of this node's /dev/nvidia* files; it will run on the CPU", asked)
		return &Assignment{}, nil
	case err != nil && isolated:
		warn("its GPUs cannot be measured: %v", err)
		return &Assignment{}, nil
	case err != nil:
		// Without a list, the task would use every card, including those of other tasks.
		return nil, fmt.Errorf("%s, but this node's cannot be listed (%w); mend the driver, "+
			"or set tony.gpu-exec-path to nvidia-smi's path", asked, err)
	case len(found) == 0:
		return nil, fmt.Errorf("%s, but this node's driver offers none; is a card in MIG mode without instances?",
			asked)
	}

	pool, limit := found, "this node has"
	if list, set := variable(querier.environ, visibleDevices); set {
		pool, limit = selectVisible(found, list), fmt.Sprintf("%s=%q leaves it", visibleDevices, list)
	}
	if len(pool) < request.Count {
		warn("%s, but %s %s", asked, limit, gpus(len(pool)))
	}
	chosen, locks, err := reserve(ctx, pool, min(request.Count, len(pool)), warn)
	if err != nil {
		return nil, err
	}
	a := &Assignment{devices: chosen, querier: querier, locks: locks}
	if len(chosen) > 1 && slices.ContainsFunc(chosen, Device.MIG) {
		warn("it has MIG instances among its %s, and a CUDA process may be able to use only one; ask for 1 GPU a task",
			gpus(len(chosen)))
	}
	if !isolated {
		uuids := make([]string, len(chosen))
		for i, device := range chosen {
			uuids[i] = device.UUID
		}
		a.variables = map[string]string{visibleDevices: strings.Join(uuids, ",")}
	}
	return a, nil
}

// Variables is what the task's environment needs. It is empty where YARN isolates devices.
func (a *Assignment) Variables() map[string]string { return maps.Clone(a.variables) }

// Devices lists the task's devices.
func (a *Assignment) Devices() []Device { return slices.Clone(a.devices) }

// Sample measures the task's devices, in the order of [Assignment.Devices]. It runs a tool, unless
// the task has no devices.
func (a *Assignment) Sample(ctx context.Context) ([]Sample, error) {
	if len(a.devices) == 0 {
		return nil, nil
	}
	found, err := a.querier.query(ctx)
	if err != nil {
		return nil, fmt.Errorf("measuring GPUs: %w", err)
	}
	samples := make([]Sample, len(a.devices))
	for i, device := range a.devices {
		samples[i] = Sample{device, Unknown, Unknown, Unknown}
		if at := slices.IndexFunc(found, func(r reading) bool { return r.UUID == device.UUID }); at >= 0 {
			samples[i] = found[at].Sample
		}
	}
	return samples, nil
}

// Release frees the devices for other tasks. It may be called more than once.
func (a *Assignment) Release() { releaseAll(a.locks) }

func gpus(count int) string {
	return plural.Count(count, "GPU")
}
