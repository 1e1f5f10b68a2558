package submitter

import (
	"context"
	"os"

	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// FetchConfFile returns flags whose --conf_file is on this machine. A remote file is downloaded, and discard removes
// the download.
func FetchConfFile(ctx context.Context, flags jobspec.Flags) (_ *jobspec.Flags, discard func(), err error) {
	if storage.IsLocal(flags.ConfFile) {
		flags.ConfFile = LocalPath(flags.ConfFile)
		return &flags, func() {}, nil
	}
	// The file's own settings cannot help to reach it, so only the site's Hadoop configuration is used.
	site := &jobmanifest.Manifest{
		Local: true, Spec: &jobspec.Spec{StagingDir: ".", Principal: flags.Principal, Keytab: flags.Keytab},
	}
	if _, err := Resolve(site); err != nil {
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
