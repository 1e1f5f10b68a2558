package yarn

import (
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// GPUResourceType is YARN's name for GPUs. A ResourceManager that does not list it among its
// [Client.ResourceTypes] ignores a request for GPUs and grants the rest.
const GPUResourceType = "yarn.io/gpu"

// Resources is the size of a container.
type Resources struct {
	MemoryMB     int64
	VCores, GPUs int
}

func (r Resources) String() string {
	return fmt.Sprintf("%d MB, %d vcores, %d GPUs", r.MemoryMB, r.VCores, r.GPUs)
}

func (r Resources) toWire() *wire.Resource {
	// An absurd number of vcores must be refused as such, and not wrap round to a small one.
	resource := &wire.Resource{MemoryMb: &r.MemoryMB, Vcores: new(int32(min(r.VCores, math.MaxInt32)))}
	if r.GPUs != 0 {
		resource.Amounts = []*wire.Resource_Amount{{Type: new(GPUResourceType), Value: new(int64(r.GPUs))}}
	}
	return resource
}

func resourcesFromWire(resource *wire.Resource) Resources {
	r := Resources{MemoryMB: resource.GetMemoryMb(), VCores: int(resource.GetVcores())}
	for _, amount := range resource.GetAmounts() {
		if amount.GetType() == GPUResourceType {
			r.GPUs = int(amount.GetValue())
		}
	}
	return r
}
