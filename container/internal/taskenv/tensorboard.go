package taskenv

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// TensorBoardSocket is where python/treadle/_tensorboard.py has TensorBoard listen. It is relative to
// the working directory, whose path is too long for a socket's name.
const TensorBoardSocket = "__treadle_board__/socket"

// tensorBoardFolder is where the tasks are told to write. A relative one would be another in each container,
// so it becomes what treadle.path makes of it, if TensorFlow can write there.
func (t *Task) tensorBoardFolder() string {
	spec := t.Manifest.Spec
	resolved := storage.Resolve(t.Manifest.Base, spec.LogDir)
	if strings.Contains(spec.LogDir, ":/") || path.IsAbs(spec.LogDir) ||
		!storage.IsLocal(resolved) && !spec.RemoteFiles {
		return spec.LogDir
	}
	return resolved
}

// TensorBoardSources are the folders that the sidecar reads. An absolute path that its node lacks may be on the
// default file system, or on a shared mount where no task has created it yet.
func (t *Task) TensorBoardSources() []string {
	spec, folder := t.Manifest.Spec, t.tensorBoardFolder()
	remote := storage.Resolve(t.Manifest.Base, folder)
	// TensorBoard cannot take a comma in a list, nor open a remote folder without TensorFlow.
	if path.IsAbs(folder) && !storage.IsLocal(remote) && spec.RemoteFiles && spec.Framework == jobspec.TensorFlow &&
		!strings.Contains(folder, ",") {
		if _, err := os.Stat(folder); err != nil {
			return []string{folder, remote}
		}
	}
	return []string{folder}
}

// RunsDefaultTensorBoard says whether the task's command is the one that Treadle gives the sidecar.
func (t *Task) RunsDefaultTensorBoard() bool {
	return strings.Contains(t.Manifest.Spec.Type(t.ID.Type).Command, jobspec.BoardMainVariable)
}

// tensorBoardVariables are empty except in TensorBoard's sidecar.
func (t *Task) tensorBoardVariables() map[string]string {
	if t.ID.Type != jobspec.TensorBoard {
		return nil
	}
	variables := map[string]string{"TREADLE_TB_SOCKET": filepath.Join(t.WorkDir, TensorBoardSocket)}
	if t.RunsDefaultTensorBoard() {
		sources, flag := t.TensorBoardSources(), "--logdir="
		if len(sources) > 1 {
			flag = "--logdir_spec="
		}
		variables[jobspec.BoardMainVariable] = filepath.Join(t.WorkDir, jobmanifest.PythonDir, "treadle",
			"_tensorboard.py")
		variables[jobspec.BoardSourceVariable] = flag + strings.Join(sources, ",")
	}
	return variables
}
