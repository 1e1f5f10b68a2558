package container

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/job/control"
)

const tokenRetryPause = 5 * time.Second

// followTokens takes the tokens that a master with a keytab hands out, until ctx ends.
func (r *runner) followTokens(ctx context.Context) {
	if r.manifest.Local || r.manifest.User.Proof == nil || r.manifest.Spec.Keytab == "" {
		return
	}
	for version := ""; ctx.Err() == nil; {
		file, err := control.Call(ctx, r.client, control.Tokens, version)
		if err == nil {
			version = file.Version
			if err := r.storeTokens(file.Content); err != nil {
				r.warn("cannot pass the job's new tokens on to the task's own processes: " + err.Error())
			}
			continue
		}
		select {
		case <-time.After(tokenRetryPause):
			r.logger.Warn("cannot ask for new tokens", zap.Error(err))
		case <-ctx.Done():
		}
	}
}

// storeTokens also replaces the token file, for the task's own uses of Hadoop.
func (r *runner) storeTokens(content []byte) error {
	fresh, err := credentials.Parse(content)
	if err != nil {
		return err
	}
	proof, file := r.manifest.User.Proof, os.Getenv(credentials.FileVariable)
	proof.Add(*fresh)
	folder, name := filepath.Split(file)
	temporary := filepath.Join(folder, "."+name+".new")
	if err := os.WriteFile(temporary, proof.Credentials().Marshal(), 0o600); err != nil {
		return err
	}
	// Hadoop would check the new file against the checksum that the NodeManager has left of the old.
	if err := os.Remove(filepath.Join(folder, "."+name+".crc")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return os.Rename(temporary, file)
}
