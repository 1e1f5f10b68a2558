// Package staging is what a submitter leaves on storage for a job's containers.
//
//	<treadle.staging.dir>/               private to its owner
//	    jobs/<id>/                       the manifest, the key, src_dir and the master's address
//	    cache/<hash>/<name>.tar.gz       shared by the owner's jobs; never replaced or touched,
//	                                     because YARN fails a job whose file has a new mtime
//	    cache/<hash>.used                rewritten by each job that uses that entry
package staging

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/treadle-ml/treadle/internal/control"
	"github.com/treadle-ml/treadle/internal/hadoopconf"
	"github.com/treadle-ml/treadle/internal/identity"
	"github.com/treadle-ml/treadle/internal/jobspec"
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
	// PythonDir holds the Python package.
	PythonDir = BundleName + "/python"
)

const (
	manifestVersion = 1
	addressFile     = "am-address"
)

// File is a staged file that containers get.
type File struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Archive bool   `json:"archive,omitempty"`
	// Cached files may be kept on a node from one job to the next.
	Cached bool `json:"cached,omitempty"`
	// TasksOnly files are of no use to the application master.
	TasksOnly bool `json:"tasks_only,omitempty"`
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

	// Key travels in a file of its own.
	Key control.Key `json:"-"`
}

// Load reads the manifest and the key in a container's working directory.
func Load(workDir string) (*Manifest, error) {
	content, err := os.ReadFile(filepath.Join(workDir, manifestName))
	if err != nil {
		return nil, fmt.Errorf("this command is for a job's containers; run `treadle submit`: %w", err)
	}
	manifest := &Manifest{}
	if err := json.Unmarshal(content, manifest); err != nil || manifest.Version != manifestVersion {
		return nil, fmt.Errorf("%s is damaged, or of another version of Treadle", manifestName)
	}
	key, err := os.ReadFile(filepath.Join(workDir, keyName))
	if err != nil {
		return nil, err
	}
	if copy(manifest.Key[:], key) != len(manifest.Key) {
		return nil, fmt.Errorf("%s is cut short", keyName)
	}
	return manifest, nil
}

// OpenStore returns a store that acts as the submitter.
func (m *Manifest) OpenStore() *storage.Store {
	return storage.New(func() (storage.Access, error) {
		if m.HadoopProblem != "" {
			return storage.Access{}, errors.New(m.HadoopProblem)
		}
		return storage.Access{Hadoop: m.Hadoop, User: m.User.Name}, nil
	})
}

// PublishAddress tells runners and clients where the current application master listens.
func (m *Manifest) PublishAddress(ctx context.Context, store *storage.Store, address string) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, addressFile), []byte(address))
}

// NewClient returns a client of whichever application master has last published its address.
// Address may be empty.
func (m *Manifest) NewClient(store *storage.Store, address string, patience time.Duration) (*control.Client, error) {
	return control.NewClient(control.ClientConfig{
		Key: m.Key, Address: address, Patience: patience,
		Locate: func(ctx context.Context) (string, error) {
			published, err := store.ReadFile(ctx, storage.Join(m.Folder, addressFile))
			return string(published), err
		},
	})
}
