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

// These variables lead the Python package to the files that it shares with the runner.
const (
	TaskFileVariable   = "TREADLE_TASK_FILE"
	StacksFileVariable = "TREADLE_STACKS_FILE"
)

// StacksFile is where the task's Python processes write their stacks when the runner asks.
func (t *Task) StacksFile() string { return filepath.Join(t.WorkDir, "__treadle_stacks__") }

// taskFile holds what treadle.task() returns. It is a file so that it can change while the task runs.
func (t *Task) taskFile() string { return filepath.Join(t.WorkDir, "__treadle_task__") }

// Marker is a NAME=VALUE that is in the environment of this task's processes, and of no others.
func (t *Task) Marker() string { return TaskFileVariable + "=" + t.taskFile() }

// WriteTaskFile replaces the task file in one step, so that a reader never sees half of it.
func (t *Task) WriteTaskFile(desired control.DesiredState) error {
	content := asJSON(map[string]any{
		"type":          t.ID.Type,
		"index":         t.ID.Index,
		"is_chief":      t.Manifest.Spec.IsChief(t.ID) || t.ID.Type == jobspec.Solo,
		"num_workers":   max(len(t.Manifest.Spec.Sharers()), 1),
		"cluster":       visibleCluster(desired.Cluster.Addresses(), t.ID),
		"attempt":       desired.Run - 1,
		"training_done": desired.TrainingDone,
		"stopping":      desired.Drain,
		"base":          t.Manifest.Base,
		"framework":     t.Manifest.Spec.Framework,
		"node_rank":     slices.Index(t.Manifest.Spec.Sharers(), t.ID),
		"shares_rows":   slices.Contains(t.Manifest.Spec.Sharers(), t.ID),
	})
	err := os.WriteFile(t.taskFile()+".new", []byte(content), 0o600)
	if err == nil {
		err = os.Rename(t.taskFile()+".new", t.taskFile())
	}
	if err != nil {
		return fmt.Errorf("cannot tell the task about its job: %w", err)
	}
	return nil
}

// WriteSettings leaves the files that TonY's tasks find in their working directory. The user's
// own files of those names stay.
func (t *Task) WriteSettings() error {
	files := map[string]hadoopconf.Conf{"tony-final.xml": t.Manifest.Spec.Settings}
	if !t.Manifest.Local {
		core, hdfs, yarn := hadoopconf.Conf{}, hadoopconf.Conf{}, hadoopconf.Conf{}
		for key, value := range t.Manifest.Hadoop {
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
		if _, err := os.Lstat(filepath.Join(t.WorkDir, name)); err == nil {
			continue
		}
		if err := os.WriteFile(filepath.Join(t.WorkDir, name), settings.XML(), 0o600); err != nil {
			return fmt.Errorf("cannot write the task's settings: %w", err)
		}
	}
	return nil
}
