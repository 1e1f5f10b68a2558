package taskenv

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const taskFileVariable = "TREADLE_TASK_FILE"

// taskFile holds what treadle.task() returns. It is a file so that it can change.
func (r *runner) taskFile() string { return filepath.Join(r.workDir, "__treadle_task__") }

// marker is in the environment of this task's processes, and of no others.
func (r *runner) marker() string { return taskFileVariable + "=" + r.taskFile() }

func (r *runner) describeTask(orders control.Orders) error {
	content := asJSON(map[string]any{
		"type":          r.Task.Type,
		"index":         r.Task.Index,
		"is_chief":      r.manifest.Spec.IsChief(r.Task) || r.Task.Type == jobspec.Solo,
		"num_workers":   max(len(r.manifest.Spec.Sharers()), 1),
		"cluster":       visibleCluster(orders.Cluster.Addresses(), r.Task),
		"attempt":       orders.Run - 1,
		"training_done": orders.TrainingDone,
		"stopping":      orders.Drain,
		"base":          r.manifest.Base,
		"framework":     r.manifest.Spec.Framework,
		"shares_rows":   slices.Contains(r.manifest.Spec.Sharers(), r.Task),
	})
	err := os.WriteFile(r.taskFile()+".new", []byte(content), 0o600)
	if err == nil {
		err = os.Rename(r.taskFile()+".new", r.taskFile())
	}
	if err != nil {
		return fmt.Errorf("cannot tell the task about its job: %w", err)
	}
	return nil
}

// writeSettings leaves the files that TonY's tasks find in their working directory. The user's
// own files of those names stay.
func (r *runner) writeSettings() error {
	files := map[string]hadoopconf.Conf{"tony-final.xml": r.manifest.Spec.Settings}
	if !r.manifest.Local {
		core, hdfs, yarn := hadoopconf.Conf{}, hadoopconf.Conf{}, hadoopconf.Conf{}
		for key, value := range r.manifest.Hadoop {
			switch {
			case strings.HasPrefix(key, "dfs."):
				hdfs[key] = value
			case strings.HasPrefix(key, "yarn."):
				yarn[key] = value
			default:
				core[key] = value
			}
		}
		files["core-site.xml"], files["hdfs-site.xml"], files["yarn-site.xml"] = core, hdfs, yarn
	}
	for name, settings := range files {
		if _, err := os.Lstat(filepath.Join(r.workDir, name)); err == nil {
			continue
		}
		if err := os.WriteFile(filepath.Join(r.workDir, name), settings.XML(), 0o600); err != nil {
			return fmt.Errorf("cannot write the task's settings: %w", err)
		}
	}
	return nil
}
