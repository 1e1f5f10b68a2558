package manifest

import (
	"cmp"
	"regexp"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

var jobID = regexp.MustCompile(`^(application|local)_\d+_\d+$`)

// IsJobID says whether a name has the form of a job's id, on YARN or on this machine.
func IsJobID(name string) bool { return jobID.MatchString(name) }

// Folders returns the parents of all jobs' staging folders and of all jobs' histories. In both, a job's folder is
// named by its id. Base is as in a Manifest, and home is the submitter's home folder.
func Folders(spec *jobspec.Spec, base, home string) (jobs, histories string) {
	root := StagingRoot(spec, base, home)
	return storage.Join(root, "jobs"), storage.Resolve(base, cmp.Or(spec.HistoryDir, storage.Join(root, "history")))
}

// StagingRoot returns treadle.staging.dir as a full path. Base and home are as for Folders.
func StagingRoot(spec *jobspec.Spec, base, home string) string {
	return storage.Resolve(base, cmp.Or(spec.StagingDir, storage.Join(home, ".treadle")))
}
