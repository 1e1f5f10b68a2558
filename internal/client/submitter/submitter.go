// Package submitter finds out who runs a client command, and which Hadoop cluster that user has configured. Start
// reading at [Resolve].
package submitter

import (
	"cmp"
	"os"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// Resolve fills in a manifest's user, Hadoop configuration and base folder, and returns the user's home folder. The
// manifest must already have its Spec, and say whether it is Local.
func Resolve(manifest *jobmanifest.Manifest) (home string, _ error) {
	files := hadoopconf.SiteFiles(os.Getenv)
	for _, file := range manifest.Spec.HadoopFiles {
		files = append(files, LocalPath(file))
	}
	hadoop, err := hadoopconf.Load(files...)
	if err == nil {
		manifest.User, err = manifest.LogIn(hadoop)
	}
	if err != nil {
		if !manifest.Local {
			return "", jobspec.UsageError{Cause: err}
		}
		manifest.HadoopProblem = err.Error()
		manifest.User.Name = cmp.Or(os.Getenv("USER"), "unknown")
	}
	manifest.Hadoop = hadoop.WithoutSecrets()
	home, err = os.UserHomeDir()
	if !manifest.Local && !storage.IsLocal(hadoop.DefaultFS()) {
		home = storage.Join(hadoop.DefaultFS(), hadoop.HomesFolder(), manifest.User.Name)
	} else if err != nil && manifest.Spec.StagingDir == "" {
		return "", jobspec.Usagef("%w; set treadle.staging.dir", err)
	}
	manifest.Base = cmp.Or(home, "/")
	if manifest.Local {
		// Relative paths mean the submitter's directory, since a task's own is deleted with its container.
		manifest.Base, err = os.Getwd()
		return home, err
	}
	return home, nil
}

// LocalPath takes the scheme off a file: URL, in any spelling. A relative path stays relative.
func LocalPath(name string) string { return storage.Join(name) }
