package control

import jobspec "github.com/treadle-ml/treadle/internal/job/spec"

// A runner's command line is the master's first message to it. cmd/treadle declares the command with these names.
const (
	RunnerCommand = "container"
	TaskFlag      = "task"
	MasterFlag    = "master"
)

// RunnerArgs returns the command line that starts the runner of a task, whose master is at the given address.
func RunnerArgs(executable string, task jobspec.TaskID, master string) []string {
	return []string{executable, RunnerCommand, "--" + TaskFlag, task.String(), "--" + MasterFlag, master}
}
