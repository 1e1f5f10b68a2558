package container

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/treadle-ml/treadle/container/internal/network"
	"github.com/treadle-ml/treadle/gpu"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// gpuTimeout is how long YARN itself waits for a card that an ending container still has.
const gpuTimeout = 2 * time.Minute

// prepare gets what all of the task's runs need, and returns the task's address.
func (r *runner) prepare(ctx context.Context) (address string, err error) {
	spec := r.manifest.Spec
	if err := r.env.CopyFiles(ctx, r.store, r.warn); err != nil {
		return "", err
	}
	if err := r.env.WriteSettings(); err != nil {
		return "", err
	}
	if err := r.env.FindEndpoint(); err != nil {
		return "", err
	}
	host := r.env.Endpoint.Host()
	var port int
	if r.Task.Type == jobspec.TensorBoard {
		port, err = r.serveTensorBoard(ctx, host)
	} else {
		port, err = r.reservePort()
	}
	if err != nil {
		return "", err
	}
	switch hasSidecar := spec.LogDir != ""; {
	case r.Task.Type == jobspec.Solo && !hasSidecar:
		r.env.TensorBoardPort = port // A task without peers has no other use for its port.
	case spec.IsChief(r.Task) && !hasSidecar && r.env.TensorBoardPort == 0:
		r.env.TensorBoardPort, err = r.reservePort()
		if err != nil {
			return "", err
		}
	}
	waiting, cancel := context.WithTimeoutCause(ctx, gpuTimeout, fmt.Errorf(
		"not done after %s; if the node's tasks together ask for more GPUs than it has, "+
			"lower tony.%s.gpus or .instances", gpuTimeout, r.Task.Type))
	defer cancel()
	r.gpus, err = gpu.Assign(waiting, gpu.Request{
		Count: r.taskType.Resources.GPUs, Tools: gpu.Tools{NVML: jobmanifest.NVML, SMI: spec.NvidiaSMI},
		Environ: r.env.UserEnviron(os.Environ()), Warn: r.warn,
	})
	return network.Address(host, port), err
}

func (r *runner) release() {
	r.releasePorts()
	if r.tensorBoard != nil {
		_ = r.tensorBoard.Close() // it only passes requests on
	}
	if r.gpus != nil {
		r.gpus.Release()
	}
}

func (r *runner) reservePort() (number int, _ error) {
	port, err := network.ReservePort(r.env.Endpoint.Address.Is6())
	if err == nil {
		r.ports = append(r.ports, port)
	}
	return port.Number, err
}

func (r *runner) releasePorts() {
	for _, port := range r.ports {
		port.Release()
	}
	r.ports = nil
}
