package submitter

import (
	"cmp"
	"context"
	"os"

	"github.com/treadle-ml/treadle/internal/client/staging"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// ResolveSubmitter fills in who submits and to which Hadoop, and returns that user's home. The
// manifest must have its Spec, and say whether it is Local.
func ResolveSubmitter(manifest *staging.Manifest) (home string, _ error) {
	files := hadoopconf.SiteFiles(os.Getenv)
	for _, file := range manifest.Spec.HadoopFiles {
		files = append(files, localPath(file))
	}
	hadoop, err := hadoopconf.Load(files...)
	if err == nil {
		manifest.User, err = manifest.LogIn(hadoop)
	}
	if err != nil {
		if !manifest.Local {
			return "", jobspec.UsageError{Cause: err}
		}
		manifest.HadoopProblem, manifest.User.Name = err.Error(), cmp.Or(os.Getenv("USER"), "unknown")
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
		// A task's own directory is deleted with its container.
		manifest.Base, err = os.Getwd()
		return home, err
	}
	return home, nil
}

// localPath takes the scheme off a file: URL, in any spelling. A relative path stays one.
func localPath(name string) string { return storage.Join(name) }

// FetchConfFile returns flags whose --conf_file is on this machine, until discard is called.
func FetchConfFile(ctx context.Context, flags jobspec.Flags) (_ *jobspec.Flags, discard func(), err error) {
	if storage.IsLocal(flags.ConfFile) {
		flags.ConfFile = localPath(flags.ConfFile)
		return &flags, func() {}, nil
	}
	// The file cannot say which Hadoop it is on.
	site := &staging.Manifest{
		Local: true, Spec: &jobspec.Spec{StagingDir: ".", Principal: flags.Principal, Keytab: flags.Keytab},
	}
	if _, err := ResolveSubmitter(site); err != nil {
		return nil, nil, err
	}
	store := site.OpenStore()
	defer store.Close() //nolint:errcheck // it was only read
	content, err := store.ReadFile(ctx, storage.Resolve(site.Hadoop.DefaultFS(), flags.ConfFile))
	if err != nil {
		return nil, nil, jobspec.Usagef("--conf_file: %w", err)
	}
	folder, err := os.MkdirTemp("", "treadle-conf-")
	if err != nil {
		return nil, nil, err
	}
	discard = func() { _ = os.RemoveAll(folder) } // it is small, and private
	flags.ConfFile = storage.Join(folder, storage.Info{Path: flags.ConfFile}.Name())
	if err := os.WriteFile(flags.ConfFile, content, 0o600); err != nil {
		discard()
		return nil, nil, err
	}
	return &flags, discard, nil
}
