package manifest

import (
	"context"

	"github.com/treadle-ml/treadle/internal/storage"
)

// RequestStop writes the stop marker, which tells the current master and every later one to drain the job's feeds.
func (m *Manifest) RequestStop(ctx context.Context, store *storage.Store) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, stopFile), nil)
}

// IsStopRequested says whether the stop marker exists. It is false while storage cannot be read.
func (m *Manifest) IsStopRequested(ctx context.Context, store *storage.Store) bool {
	_, err := store.Stat(ctx, storage.Join(m.Folder, stopFile))
	return err == nil
}
