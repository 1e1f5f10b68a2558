package taskenv

import (
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// pyTorchVariables are those that init_process_group, torchrun, Lightning and Accelerate read. What those call nodes
// are the tasks that share rows: any chief, and then the workers.
func pyTorchVariables(spec *jobspec.Spec, task jobspec.TaskID, cluster map[string][]string) map[string]string {
	nodes := spec.Sharers()
	if len(nodes) == 0 || cluster[nodes[0].Type] == nil {
		return nil
	}
	first := cluster[nodes[0].Type][0]
	host, port, _ := net.SplitHostPort(first) // a runner has made it
	count := strconv.Itoa(len(nodes))
	variables := map[string]string{
		"INIT_METHOD": "tcp://" + first, "RANK": strconv.Itoa(task.Index), "WORLD": strconv.Itoa(trackedTasks(spec)),
		"MASTER_ADDR": host, "MASTER_PORT": port, "WORLD_SIZE": count,
	}
	// Any other task is no node. With the rest of the variables, a launcher there would take a worker's place.
	if !slices.Contains(nodes, task) {
		variables["LOCAL_RANK"] = "0"
		return variables
	}
	node := strconv.Itoa(slices.Index(nodes, task))
	variables["RANK"], variables["NODE_RANK"] = node, node
	torchrun := map[string]string{
		"PET_MASTER_ADDR": host, "PET_MASTER_PORT": port, "PET_NODE_RANK": node, "PET_NNODES": count,
	}
	// LOCAL_RANK tells Lightning and Accelerate that every rank has been started, each with one GPU.
	taskType := spec.Type(task.Type)
	if gpus := taskType.Resources.GPUs; gpus > 1 {
		torchrun["PET_NPROC_PER_NODE"] = strconv.Itoa(gpus)
	} else {
		variables["LOCAL_RANK"], variables["LOCAL_WORLD_SIZE"] = "0", "1"
	}
	// A standalone torchrun would wait in vain for the other nodes.
	if strings.Contains(taskType.Command, "--standalone") {
		maps.DeleteFunc(torchrun, func(name, _ string) bool { return name != "PET_NPROC_PER_NODE" })
	}
	// These are the defaults of torchrun's flags, so the user's own values stay.
	for name, value := range torchrun {
		if _, isGiven := spec.Env[name]; !isGiven {
			variables[name] = value
		}
	}
	return variables
}
