package taskenv

import (
	"encoding/json"
	"maps"
	"net"
	"strconv"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// visibleCluster is the cluster as a task's TF_CONFIG has it. Training hangs if other tasks see the
// evaluator, and the evaluator fails if it does not see itself.
func visibleCluster(cluster map[string][]string, task jobspec.TaskID) map[string][]string {
	visible := map[string][]string{}
	maps.Copy(visible, cluster)
	delete(visible, jobspec.TensorBoard)
	if task.Type != jobspec.Evaluator {
		delete(visible, jobspec.Evaluator)
	}
	return visible
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // maps of text and numbers cannot fail
	return string(text)
}

func trackedTasks(spec *jobspec.Spec) (count int) {
	for _, taskType := range spec.Types {
		if taskType.Role == jobspec.Tracked && taskType.Stage != jobspec.Preprocessing {
			count += taskType.Instances
		}
	}
	return count
}

// frameworkVariables tell a task where its peers are, in the form that its framework reads.
func frameworkVariables(spec *jobspec.Spec, task jobspec.TaskID, cluster map[string][]string) map[string]string {
	if len(cluster) == 0 || task.Type == jobspec.Solo {
		return nil
	}
	switch {
	case spec.Framework == jobspec.TensorFlow:
		return map[string]string{
			"CLUSTER_SPEC": asJSON(cluster),
			"TF_CONFIG": asJSON(map[string]any{
				"cluster": visibleCluster(cluster, task),
				"task":    map[string]any{"type": task.Type, "index": task.Index},
			}),
		}
	case spec.Framework == jobspec.PyTorch:
		return pyTorchVariables(spec, task, cluster)
	case spec.Framework == jobspec.MXNet && cluster["scheduler"] != nil:
		host, port, _ := net.SplitHostPort(cluster["scheduler"][0])
		// MXNet binds to this, so it must be a number.
		if address, err := net.ResolveIPAddr("ip4", host); err == nil {
			host = address.String()
		}
		return map[string]string{
			"DMLC_ROLE": task.Type, "DMLC_PS_ROOT_URI": host, "DMLC_PS_ROOT_PORT": port, "DMLC_LOCAL": "0",
			"DMLC_NUM_SERVER": strconv.Itoa(spec.Type("server").Instances),
			"DMLC_NUM_WORKER": strconv.Itoa(spec.Type(jobspec.Worker).Instances),
		}
	}
	return nil
}
