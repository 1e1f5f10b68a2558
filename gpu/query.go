package gpu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Without persistence mode, a driver takes a second or two to wake each card.
const toolTimeout = 30 * time.Second

// A reading is what a tool says of one device. treadle-nvml prints a list of them.
type reading struct {
	Sample
	Index     int `json:"index"`     // of its card, among those that can be reached
	Processes int `json:"processes"` // that compute on it
}

// A querier asks the tools about the node's devices.
type querier struct {
	environ   []string
	nvml, smi tool
	smiFirst  atomic.Bool // the tool that failed last is asked last
}

func newQuerier(tools Tools, environ []string) *querier {
	if environ == nil {
		environ = os.Environ()
	}
	return &querier{
		environ: environ,
		nvml:    tool{name: "treadle-nvml", path: tools.NVML, environ: environ, timeout: toolTimeout},
		smi:     tool{name: smiName, path: findSMI(tools.SMI, environ), environ: environ, timeout: toolTimeout},
	}
}

func (s *querier) query(ctx context.Context) ([]reading, error) {
	var failures []string
	first := s.smiFirst.Load()
	for _, bySMI := range []bool{first, !first} {
		ask, tool := askNVML, &s.nvml
		if bySMI {
			ask, tool = askSMI, &s.smi
		}
		found, err := ask(ctx, tool)
		if err == nil {
			err = checkUUIDs(found)
		}
		if err == nil {
			return found, nil
		}
		s.smiFirst.Store(!bySMI)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%s: %w", tool.name, context.Cause(ctx))
		}
		failures = append(failures, tool.name+": "+err.Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

func askNVML(ctx context.Context, nvml *tool) (found []reading, err error) {
	output, err := nvml.run(ctx)
	if err == nil {
		err = json.Unmarshal(output, &found)
	}
	return found, err
}

// checkUUIDs refuses an id that CUDA would not know. It also refuses a device that is listed twice,
// since a task would wait for ever to lock it the second time.
func checkUUIDs(found []reading) error {
	for i, device := range found {
		if !isUUID(device.UUID) {
			return fmt.Errorf("%q is not a GPU's UUID", device.UUID)
		}
		if slices.ContainsFunc(found[:i], func(other reading) bool { return other.UUID == device.UUID }) {
			return fmt.Errorf("it lists %s twice", device.UUID)
		}
	}
	return nil
}

func isUUID(text string) bool {
	return strings.HasPrefix(text, "GPU-") || strings.HasPrefix(text, "MIG-")
}
