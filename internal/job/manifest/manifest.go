// Package staging is what a submitter leaves on storage for a job's containers.
//
//	<treadle.staging.dir>/          private to its owner
//	    jobs/<id>/                  the manifest, the key, small files, and the master's address and checkpoints
//	    cache/<key>/<name>          shared by the owner's jobs; never replaced or touched,
//	                                because YARN fails a job whose file has a new mtime
//	    cache/<key>.used            rewritten by each job that uses that entry
//	    cache/<key>.expiring-<any>  there while a submitter considers removing it
//	    cache/<key>.survey          what one version of a remote archive holds
//	    cache/treadle-swept         rewritten by each search for what has expired
//
// A key is "treadle-" and a hash. The folders may hold others' files too, which are left alone.
package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// The names under which files appear in a container's working directory.
const (
	BundleName   = "__treadle__"
	SourceName   = "__treadle_src__"
	manifestName = "__treadle_job__"
	keyName      = "__treadle_key__"

	// Executable is the treadle binary there.
	Executable = "./" + BundleName + "/bin/treadle"
	// NVML is the treadle-nvml binary, if the submitter had one.
	NVML = "./" + BundleName + "/bin/treadle-nvml"
	// PythonDir holds the Python package, and sitecustomize.py.
	PythonDir = BundleName + "/python"
)

const manifestVersion = 1

// The files in a job's folder.
const (
	manifestFile  = "job.json"
	keyFile       = "key"
	addressFile   = "am-address"
	heartbeatFile = "alive"
	stopFile      = "stop"
)

// File is a staged file that containers get.
type File struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Archive bool   `json:"archive,omitempty"`
	// Cached files may be kept on a node from one job to the next.
	Cached bool `json:"cached,omitempty"`
	// Master files go to the application master as well as to tasks.
	Master bool `json:"master,omitempty"`
	// Type is the task type that gets the file, and empty for all.
	Type string `json:"type,omitempty"`
	// Marker is set for an entry of the cache, and says when that was last used.
	Marker string `json:"marker,omitempty"`
	// Ready says that a local job's Path is already as a container wants it.
	Ready bool `json:"ready,omitempty"`
	// Size and ModTime are set for a file that stays where its owner keeps it. They hold YARN to the
	// version that was vetted.
	Size    int64     `json:"size,omitempty"`
	ModTime time.Time `json:"mod_time,omitzero"`
}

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
	// Seed is for the feeds that set none.
	Seed uint64 `json:"seed"`
	// Base is the folder that paths without a scheme are resolved against.
	Base string `json:"base"`
	// Folder and History are this job's own.
	Folder  string `json:"folder"`
	History string `json:"history"`
	Files   []File `json:"files"`
	// TokenSystems are the authorities of the file systems that a job on a secure cluster has tokens for.
	TokenSystems []string `json:"token_systems,omitempty"`

	// Key travels in a file of its own.
	Key control.Key `json:"-"`
}

// FilesFor lists what a task of a type gets, or for "" what the application master does.
func (m *Manifest) FilesFor(taskType string) []File { return selectFor(taskType, m.Files) }

// selectFor lets a type's own file hide the one of that name which is for every type.
func selectFor[F interface{ file() File }](taskType string, all []F) []F {
	own := map[string]bool{}
	for _, each := range all {
		if file := each.file(); file.Type == taskType {
			own[file.Name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(each F) bool {
		file := each.file()
		return !file.Master && (taskType == "" || file.Type != taskType && (file.Type != "" || own[file.Name]))
	})
}

func (f File) file() File { return f }

// HostedLogPrefix starts the names of a task's logs among those of the master that hosts it. They
// have no folder of their own, because YARN's log aggregation skips folders.
func HostedLogPrefix(task jobspec.TaskID) string { return fmt.Sprintf("%s-%d.", task.Type, task.Index) }

var jobID = regexp.MustCompile(`^(application|local)_\d+_\d+$`)

// IsJobID says whether a name is like those of jobs, on YARN or on this machine.
func IsJobID(name string) bool { return jobID.MatchString(name) }

// Folders returns the folders in which each job has one of its own, named by its id: for its staged
// files, and for its history. Base and home are the submitter's, as in a manifest and for Inspect.
func Folders(spec *jobspec.Spec, base, home string) (jobs, histories string) {
	root := rootFolder(spec, base, home)
	return storage.Join(root, "jobs"), storage.Resolve(base, cmp.Or(spec.HistoryDir, storage.Join(root, "history")))
}

func rootFolder(spec *jobspec.Spec, base, home string) string {
	return storage.Resolve(base, cmp.Or(spec.StagingDir, storage.Join(home, ".treadle")))
}

// Load reads the manifest, the key and the tokens in a container's working directory.
func Load(workDir string) (*Manifest, error) {
	content, err := os.ReadFile(filepath.Join(workDir, manifestName))
	if err != nil {
		return nil, fmt.Errorf("this command is for a job's containers; run `treadle submit`: %w", err)
	}
	key, err := os.ReadFile(filepath.Join(workDir, keyName))
	if err != nil {
		return nil, err
	}
	manifest, err := decode(content, key)
	if err != nil {
		return nil, err
	}
	return manifest, manifest.restoreProof()
}

// Fetch reads the manifest and the key in a job's folder on storage. Once the job has ended, the
// error matches fs.ErrNotExist.
func Fetch(ctx context.Context, store *storage.Store, folder string) (*Manifest, error) {
	content, err := store.ReadFile(ctx, storage.Join(folder, manifestFile))
	if err != nil {
		return nil, err
	}
	key, err := store.ReadFile(ctx, storage.Join(folder, keyFile))
	if err != nil {
		return nil, err
	}
	// A manifest says where to connect, and which folders to write and remove.
	if err := store.CheckOwners(ctx, storage.Join(folder, manifestFile)); err != nil {
		return nil, err
	}
	return decode(content, key)
}

func decode(content, key []byte) (*Manifest, error) {
	manifest := &Manifest{}
	if err := json.Unmarshal(content, manifest); err != nil || manifest.Version != manifestVersion {
		return nil, errors.New("the job's manifest is damaged, or of another version of Treadle")
	}
	if copy(manifest.Key[:], key) != len(manifest.Key) {
		return nil, errors.New("the job's key is cut short")
	}
	return manifest, nil
}

// OpenStore returns a store that acts as the submitter.
func (m *Manifest) OpenStore() *storage.Store {
	return storage.New(func() (storage.Access, error) {
		if m.HadoopProblem != "" {
			return storage.Access{}, errors.New(m.HadoopProblem)
		}
		access := storage.AccessAs(m.Hadoop, m.User)
		if !m.Local {
			access.Base = m.Base
		}
		return access, nil
	})
}

// PublishAddress tells runners and clients where the current application master listens.
func (m *Manifest) PublishAddress(ctx context.Context, store *storage.Store, address string) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, addressFile), []byte(address))
}

// PublishedAddress gives an error that matches fs.ErrNotExist until a master has started.
func (m *Manifest) PublishedAddress(ctx context.Context, store *storage.Store) (string, error) {
	published, err := store.ReadFile(ctx, storage.Join(m.Folder, addressFile))
	return string(published), err
}

// IsAdoptable says that the job's tasks outlive their master, for the next to adopt.
func (m *Manifest) IsAdoptable() bool { return !m.Local && !m.Spec.Hosted().InMaster }

// lookUpInterval keeps the runners of a big job from swamping storage while they have no master.
func (m *Manifest) lookUpInterval() time.Duration {
	return min(time.Duration(m.Spec.Size())*4*time.Millisecond, 20*time.Second)
}

// NewClient returns a client of whichever application master has last published its address.
// Address may be empty.
func (m *Manifest) NewClient(store *storage.Store, address string, patience time.Duration) (*control.Client, error) {
	return control.NewClient(control.ClientConfig{
		Key: m.Key, Address: address, Patience: patience, MaxDelay: m.lookUpInterval(),
		Locate: func(ctx context.Context) (string, error) { return m.PublishedAddress(ctx, store) },
	})
}
