package manifest

import (
	"context"

	"github.com/treadle-ml/treadle/internal/storage"
)

// RequestStop leaves word, for every application master that the job has or will have, that its
// feeds are to be drained.
func (m *Manifest) RequestStop(ctx context.Context, store *storage.Store) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, stopFile), nil)
}

// IsStopRequested is false while storage cannot tell.
func (m *Manifest) IsStopRequested(ctx context.Context, store *storage.Store) bool {
	_, err := store.Stat(ctx, storage.Join(m.Folder, stopFile))
	return err == nil
}
