// Package spec turns TonY's flags and keys into a [Spec], the description of a job.
//
//	arguments ─► ParseFlags ─► Flags ─┐
//	tony.xml, tony-site.xml ──────────┴─► mergeSettings ─► draft ─► Spec
//
// Start reading at [Build]. The tables in flags.go and keys.go list every flag and key. They drive parsing, shell
// completion and docs/reference/configuration.md, so a new key needs one row there, and a field to hold its value.
package spec

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// The task types that have a meaning of their own.
const (
	Chief           = "chief"
	Worker          = "worker"
	ParameterServer = "ps"
	Evaluator       = "evaluator"
	TensorBoard     = "tensorboard"
	// Solo is the one task of a job without instances, or the task that preprocesses. The tony.am
	// keys describe it, because TonY runs that command in its application master.
	Solo = "am"
)

// The frameworks, which differ in the variables that their tasks get.
const (
	TensorFlow = "tensorflow"
	PyTorch    = "pytorch"
	MXNet      = "mxnet"
	Standalone = "standalone"
)

// A Stage orders task types. A stage's containers are requested when the tracked tasks of earlier stages have ended.
type Stage int

// Types are in the Training stage unless a setting moves them.
const (
	Preprocessing Stage = iota
	Preparing
	Training
)

// Role says what a task's end means for its job.
type Role string

// The job waits for tracked tasks only.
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
	text := fmt.Sprintf("%d MB, %s", r.MemoryMB, plural.Count(r.VCores, "vcore"))
	if r.GPUs > 0 {
		text += ", " + plural.Count(r.GPUs, "GPU")
	}
	return text
}

// TaskType is a group of like tasks.
type TaskType struct {
	Name      string    `json:"name"`
	Instances int       `json:"instances"`
	Resources Resources `json:"resources"`
	Command   string    `json:"command"`
	Role      Role      `json:"role"`
	Stage     Stage     `json:"stage"`
	// Vital says that the failure of one such task halts the gang. The chief's failure always does.
	Vital bool `json:"vital"`
	// MaxRestarts is how often each task may be started again by itself.
	MaxRestarts int       `json:"max_restarts"`
	Deadline    *Deadline `json:"deadline,omitempty"`

	// InMaster tasks run in the application master's container, and have none of what follows.
	InMaster bool `json:"in_master,omitempty"`

	Label     string   `json:"label"`
	Placement string   `json:"placement"`
	Tags      []string `json:"tags"`
	// Image is empty unless the task runs in Docker.
	Image string `json:"image"`
}

// Deadline limits how long a type's tasks outlive a group of other types.
type Deadline struct {
	Group string        `json:"group"`
	Types []string      `json:"types"`
	Limit time.Duration `json:"limit"`
	// Lenient makes the job stop waiting for the tasks, rather than fail.
	Lenient bool `json:"lenient"`
}

// FileList is files for containers, as the user has listed them.
type FileList struct {
	// Origin is the key or the flag.
	Origin string `json:"origin"`
	// Items are each SOURCE[::NAME][#archive].
	Items []string `json:"items"`
	// Type is empty for all tasks.
	Type string `json:"type,omitempty"`
	// Optional files may be missing.
	Optional bool `json:"optional,omitempty"`
}

// PortRange includes both ends. The zero range leaves the choice to the kernel.
type PortRange struct {
	First int `json:"first"`
	Last  int `json:"last"`
}

// Spec is a job. A timeout of zero is none.
type Spec struct {
	Name      string   `json:"name"`
	Kind      string   `json:"kind"`
	Queue     string   `json:"queue"`
	Label     string   `json:"label"`
	Tags      []string `json:"tags"`
	Framework string   `json:"framework"`
	// Gang holds each stage's commands until all its runners are ready.
	Gang bool `json:"gang"`
	// Types are in name order.
	Types []TaskType `json:"types"`

	// Master is what the master itself needs. [Spec.MasterContainer] is what YARN is asked for.
	Master      Resources `json:"am"`
	MasterLabel string    `json:"am_label"`
	MasterImage string    `json:"am_image"`
	Mounts      string    `json:"mounts"`

	// Env is the user's variables. Those named in NodeEnv may refer to the node's, as in $PATH:/opt/bin.
	Env       map[string]string `json:"env"`
	NodeEnv   []string          `json:"node_env"`
	Classpath string            `json:"classpath"`
	// LogDir is the folder that TensorBoard reads. It is set only if that sidecar is on.
	LogDir   string `json:"log_dir"`
	HoldPort bool   `json:"hold_port"`
	// RemoteFiles says whether TensorFlow gets the file system plugin without asking.
	RemoteFiles bool `json:"remote_files"`
	// FeedOpenFiles is how many files a feed reads at once, or 0 if it chooses.
	FeedOpenFiles int `json:"feed_open_files,omitempty"`
	// FeedCacheMB is the disk space of each task's cache.
	FeedCacheMB int64 `json:"feed_cache_mb,omitempty"`

	// Interfaces are names, patterns or networks, in order of preference.
	Interfaces []string `json:"interfaces,omitempty"`

	Source string     `json:"source"`
	Venv   string     `json:"venv"`
	Files  []FileList `json:"files"`
	// Interpreter and Script start the command that --executes makes. They are empty if no task runs it.
	Interpreter string `json:"interpreter"`
	Script      string `json:"script"`
	// HadoopFiles are read after Hadoop's own site files.
	HadoopFiles []string `json:"hadoop_files"`

	Retries          int           `json:"retries"`
	MaxInterruptions int           `json:"max_interruptions"`
	MaxNodeFailures  int           `json:"max_node_failures"`
	GangPatience     time.Duration `json:"gang_patience"`
	StallTimeout     time.Duration `json:"stall_timeout"`
	StallFails       bool          `json:"stall_fails"`
	MaxAttempts      int           `json:"max_attempts"`
	FailureWindow    time.Duration `json:"failure_window"`
	RecoveryTimeout  time.Duration `json:"recovery_timeout"`

	Timeout             time.Duration `json:"timeout"`
	StartupTimeout      time.Duration `json:"startup_timeout"`
	AllocationTimeout   time.Duration `json:"allocation_timeout"`
	RegistrationTimeout time.Duration `json:"registration_timeout"`
	BarrierTimeout      time.Duration `json:"barrier_timeout"`
	CommandTimeout      time.Duration `json:"command_timeout"`
	HeartbeatInterval   time.Duration `json:"heartbeat_interval"`
	MaxMissedHeartbeats int           `json:"max_missed_heartbeats"`
	StopGrace           time.Duration `json:"stop_grace"`
	StderrLines         int           `json:"stderr_lines"`
	ControlPorts        PortRange     `json:"control_ports"`

	SampleInterval time.Duration `json:"sample_interval"`
	SampleGPUs     bool          `json:"sample_gpus"`
	NvidiaSMI      string        `json:"nvidia_smi"`

	StagingDir     string        `json:"staging_dir"`
	CacheRetention time.Duration `json:"cache_retention"`
	HistoryDir     string        `json:"history_dir"`
	HistoryLogMB   int64         `json:"history_log_mb"`

	// Principal logs in with Keytab, a file on the submitter's machine. Both are set, or neither.
	Principal string `json:"principal,omitempty"`
	Keytab    string `json:"keytab,omitempty"`
	// Viewers may see the job's page, besides its user. It is an ACL in Hadoop's form.
	Viewers string `json:"viewers,omitempty"`
	// OtherFileSystems are URLs that the job needs tokens for.
	OtherFileSystems []string `json:"other_file_systems,omitempty"`

	// Settings are the keys as given, merged, for tony-final.xml.
	Settings hadoopconf.Conf `json:"settings"`
	// Secrets are the values in its variables and commands that are to stay out of its history.
	Secrets []string `json:"secrets,omitempty"`
	// PublicSettings are those that may be shown, with secrets and the values of variables masked.
	PublicSettings hadoopconf.Conf `json:"public_settings"`
}

// LaunchEnv is what YARN itself must see of a container's variables. Image may be empty.
func (s *Spec) LaunchEnv(image string) map[string]string {
	variables := map[string]string{}
	if image != "" {
		variables["YARN_CONTAINER_RUNTIME_TYPE"], variables["YARN_CONTAINER_RUNTIME_DOCKER_IMAGE"] = "docker", image
		if s.Mounts != "" {
			variables["YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS"] = s.Mounts
		}
	}
	for _, name := range s.NodeEnv {
		if strings.HasPrefix(name, "YARN_CONTAINER_") {
			variables[name] = s.Env[name]
		}
	}
	return variables
}

// Size is the number of tasks.
func (s *Spec) Size() (tasks int) {
	for _, kind := range s.Types {
		tasks += kind.Instances
	}
	return tasks
}

// MaxSilence is how long an application master waits to hear from a runner.
func (s *Spec) MaxSilence() time.Duration {
	return s.HeartbeatInterval * time.Duration(max(3, s.MaxMissedHeartbeats))
}

// Type returns the named task type. If the job has no such type, Instances is 0.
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
