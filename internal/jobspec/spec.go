// Package jobspec turns TonY's flags and keys into the description of a job.
package jobspec

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The task types that have a meaning of their own.
const (
	Chief           = "chief"
	Worker          = "worker"
	ParameterServer = "ps"
	Evaluator       = "evaluator"
	TensorBoard     = "tensorboard"
)

// Role says what a task's end means for its job.
type Role string

// The job waits for tracked tasks only. It fails when any task does, except a sidecar.
const (
	Tracked   Role = "tracked"
	Untracked Role = "untracked"
	Sidecar   Role = "sidecar"
)

// Resources is the size of a container.
type Resources struct {
	MemoryMB int64 `json:"memory_mb"`
	VCores   int   `json:"vcores"`
	GPUs     int   `json:"gpus"`
}

func (r Resources) String() string {
	text := fmt.Sprintf("%d MB, %s", r.MemoryMB, Count(r.VCores, "vcore"))
	if r.GPUs > 0 {
		text += ", " + Count(r.GPUs, "GPU")
	}
	return text
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// TaskType is a group of like tasks.
type TaskType struct {
	Name      string    `json:"name"`
	Instances int       `json:"instances"`
	Resources Resources `json:"resources"`
	Command   string    `json:"command"`
	Role      Role      `json:"role"`
}

// PortRange includes both ends. The zero range leaves the choice to the kernel.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Spec is a job. A timeout of zero is none.
type Spec struct {
	Name  string    `json:"name"`
	Kind  string    `json:"kind"`
	Queue string    `json:"queue"`
	Tags  []string  `json:"tags"`
	AM    Resources `json:"am"`
	// Types are in name order.
	Types []TaskType        `json:"types"`
	Env   map[string]string `json:"env"`

	Timeout             time.Duration `json:"timeout"`
	AllocationTimeout   time.Duration `json:"allocation_timeout"`
	RegistrationTimeout time.Duration `json:"registration_timeout"`
	HeartbeatInterval   time.Duration `json:"heartbeat_interval"`
	MaxMissedHeartbeats int           `json:"max_missed_heartbeats"`
	StopGrace           time.Duration `json:"stop_grace"`
	StderrLines         int           `json:"stderr_lines"`
	ControlPorts        PortRange     `json:"control_ports"`

	StagingDir   string `json:"staging_dir"`
	HistoryDir   string `json:"history_dir"`
	HistoryLogMB int64  `json:"history_log_mb"`
}

// MaxSilence is how long a runner and its application master wait to hear from each other.
func (s *Spec) MaxSilence() time.Duration {
	return s.HeartbeatInterval * time.Duration(max(3, s.MaxMissedHeartbeats))
}

// Type finds a task type. For one that the job lacks, Instances is 0.
func (s *Spec) Type(name string) TaskType {
	for _, taskType := range s.Types {
		if taskType.Name == name {
			return taskType
		}
	}
	return TaskType{Name: name}
}

// Tasks lists the tasks of the types that match.
func (s *Spec) Tasks(match func(TaskType) bool) []TaskID {
	var tasks []TaskID
	for _, taskType := range s.Types {
		if match(taskType) {
			for index := range taskType.Instances {
				tasks = append(tasks, TaskID{taskType.Name, index})
			}
		}
	}
	return tasks
}

// IsChief is true of a chief or, in a job without one, of worker 0.
func (s *Spec) IsChief(task TaskID) bool {
	return task.Type == Chief || task == TaskID{Worker, 0} && s.Type(Chief).Instances == 0
}

// Sharers are the tasks among which a feed shares its rows. The chief of a job with parameter
// servers is not one, because it only coordinates.
func (s *Spec) Sharers() []TaskID {
	chiefTrains := s.Type(ParameterServer).Instances == 0
	return s.Tasks(func(t TaskType) bool { return t.Name == Worker || t.Name == Chief && chiefTrains })
}

// TaskID is written as "worker:0".
type TaskID struct {
	Type  string
	Index int
}

func (t TaskID) String() string { return t.Type + ":" + strconv.Itoa(t.Index) }

// MarshalText implements encoding.TextMarshaler.
func (t TaskID) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *TaskID) UnmarshalText(text []byte) error {
	name, number, _ := strings.Cut(string(text), ":")
	index, err := strconv.Atoi(number)
	if err != nil || name == "" || index < 0 {
		return fmt.Errorf("%q is not a task such as worker:0", text)
	}
	*t = TaskID{name, index}
	return nil
}
