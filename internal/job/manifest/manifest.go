// Package manifest is what the processes of a job know about it, and what they share through the job's staging
// folder. The client writes the manifest when it stages the job, and each master and runner starts by calling [Load].
//
//	<treadle.staging.dir>/jobs/<id>/
//	    job.json      the Manifest; containers get it as ./__treadle_job__
//	    key           the control channel's key; containers get it as ./__treadle_key__
//	    am-address    where the current master listens
//	    alive         rewritten each hour by the master, so that the folder does not expire
//	    stop          there once `treadle stop` has been run
//
// The folder also holds the job's small files and the master's snapshots, and is removed when the job ends.
//
// Import this package as jobmanifest, since variables are named manifest.
package manifest

import (
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// The names under which files appear in a container's working directory.
const (
	// BundleName is the folder of Treadle's own files.
	BundleName = "__treadle__"
	// SourceName is the folder of --src_dir, whose content the runner copies into the working directory.
	SourceName   = "__treadle_src__"
	manifestName = "__treadle_job__"
	keyName      = "__treadle_key__"

	// Executable is the treadle binary.
	Executable = "./" + BundleName + "/bin/treadle"
	// NVML is the treadle-nvml binary, if the submitter had one.
	NVML = "./" + BundleName + "/bin/treadle-nvml"
	// PythonDir holds the Python package, and sitecustomize.py.
	PythonDir = BundleName + "/python"
)

const manifestVersion = 1

// The files in a job's staging folder.
const (
	manifestFile = "job.json"
	keyFile      = "key"
	addressFile  = "am-address"
	aliveFile    = "alive"
	stopFile     = "stop"
)

// Manifest is all that a container knows of its job. Containers often run as another user and with
// another configuration than the submitter, so they look at neither.
type Manifest struct {
	Version   int             `json:"version"`
	ID        string          `json:"id"`
	Submitted time.Time       `json:"submitted"`
	Local     bool            `json:"local"`
	Spec      *jobspec.Spec   `json:"spec"`
	User      identity.User   `json:"user"`
	Hadoop    hadoopconf.Conf `json:"hadoop"`
	// HadoopProblem is why a local job cannot use HDFS, which matters only if it tries to.
	HadoopProblem string `json:"hadoop_problem,omitempty"`
	// Seed is the shuffle seed of the feeds that set none.
	Seed uint64 `json:"seed"`
	// Base is the folder that paths without a scheme are resolved against.
	Base string `json:"base"`
	// Folder is the job's staging folder, and History is the folder of its history.
	Folder  string `json:"folder"`
	History string `json:"history"`
	Files   []File `json:"files"`
	// TokenSystems are the authorities of the file systems that a job on a secure cluster has tokens for.
	TokenSystems []string `json:"token_systems,omitempty"`

	// Key secures the control channel. It is stored in a file of its own.
	Key control.Key `json:"-"`
}

// IsAdoptable says that the job's tasks outlive their master, so that the next attempt can adopt them.
func (m *Manifest) IsAdoptable() bool { return !m.Local && !m.Spec.Hosted().InMaster }
