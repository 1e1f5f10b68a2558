package manifest

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// KeepAliveInterval is how often a master marks its job's files as in use.
const KeepAliveInterval = time.Hour

// KeepAlive tells other submissions, until ctx ends, that the job's files are still in use.
func (m *Manifest) KeepAlive(ctx context.Context, store *storage.Store) {
	ticker := time.NewTicker(KeepAliveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Errors are ignored, since many writes in a row must fail before anything expires.
		_ = store.WriteFile(ctx, storage.Join(m.Folder, aliveFile), nil)
		for _, file := range m.Files {
			if file.Marker != "" {
				_ = store.WriteFile(ctx, file.Marker, nil)
			}
		}
	}
}
