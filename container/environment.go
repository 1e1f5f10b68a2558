package container

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
)

// taskFileName holds what treadle.task() returns. It is a file so that it can change.
const taskFileName = "__treadle_task__"

// visibleCluster is the cluster as a task's TF_CONFIG has it. Training hangs if other tasks see the
// evaluator, and the evaluator fails if it does not see itself.
func visibleCluster(cluster map[string][]string, task jobspec.TaskID) map[string][]string {
	visible := maps.Clone(cluster)
	delete(visible, jobspec.TensorBoard)
	if task.Type != jobspec.Evaluator {
		delete(visible, jobspec.Evaluator)
	}
	return visible
}

// environment layers, from the weakest: the container's variables, our defaults, the user's, and
// those that say which task this is.
func (r *runner) environment(inherited []string, cluster map[string][]string, feed map[string]string) ([]string, error) {
	spec := r.manifest.Spec
	variables := map[string]string{}
	for _, pair := range inherited {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	delete(variables, "MALLOC_ARENA_MAX") // YARN's setting for JVMs slows TensorFlow down
	variables["PYTHONUNBUFFERED"] = "1"
	if r.kind.Resources.GPUs == 0 {
		variables["CUDA_VISIBLE_DEVICES"] = ""
	}
	if !r.manifest.Local {
		variables["HADOOP_USER_NAME"] = r.manifest.User.Name
	}
	if bin := filepath.Join(r.workDir, jobspec.VenvDir, "bin"); slices.ContainsFunc(r.manifest.Files, func(f staging.File) bool { return f.Name == jobspec.VenvDir }) {
		variables["PATH"] = bin + ":" + cmp.Or(variables["PATH"], "/usr/local/bin:/usr/bin:/bin") // for "#!/usr/bin/env python"
	}
	maps.Copy(variables, spec.Env)

	tfConfig, err := json.Marshal(map[string]any{
		"cluster": visibleCluster(cluster, r.Task),
		"task":    map[string]any{"type": r.Task.Type, "index": r.Task.Index},
	})
	if err != nil {
		return nil, err
	}
	clusterSpec, err := json.Marshal(cluster)
	if err != nil {
		return nil, err
	}
	maps.Copy(variables, feed)
	maps.Copy(variables, map[string]string{
		"TF_CONFIG":         string(tfConfig),
		"CLUSTER_SPEC":      string(clusterSpec),
		"JOB_ID":            r.manifest.ID,
		"JOB_NAME":          r.Task.Type,
		"TASK_INDEX":        strconv.Itoa(r.Task.Index),
		"TASK_NUM":          strconv.Itoa(len(spec.Tasks(func(t jobspec.TaskType) bool { return t.Role == jobspec.Tracked }))),
		"TREADLE_TASK_FILE": filepath.Join(r.workDir, taskFileName),
		// The shipped package comes first, since it alone is sure to match this runner.
		"PYTHONPATH": strings.TrimSuffix(filepath.Join(r.workDir, staging.PythonDir)+":"+variables["PYTHONPATH"], ":"),
	})
	if delete(variables, "IS_CHIEF"); spec.IsChief(r.Task) {
		variables["IS_CHIEF"] = "true"
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		pairs = append(pairs, name+"="+variables[name])
	}
	return pairs, nil
}

func (r *runner) describeTask(orders control.Orders) error {
	content, err := json.Marshal(map[string]any{
		"type":          r.Task.Type,
		"index":         r.Task.Index,
		"is_chief":      r.manifest.Spec.IsChief(r.Task),
		"num_workers":   len(r.manifest.Spec.Sharers()),
		"cluster":       visibleCluster(orders.Cluster, r.Task),
		"attempt":       orders.Restarts,
		"training_done": orders.TrainingDone,
		"base":          r.manifest.Base,
	})
	name := filepath.Join(r.workDir, taskFileName)
	if err == nil {
		err = os.WriteFile(name+".new", content, 0o600)
	}
	if err == nil {
		err = os.Rename(name+".new", name)
	}
	if err != nil {
		return fmt.Errorf("cannot tell the task about its job: %w", err)
	}
	return nil
}
