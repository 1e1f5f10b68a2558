package manifest

import (
	"context"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/storage"
)

// PublishAddress tells runners and clients where the current master listens.
func (m *Manifest) PublishAddress(ctx context.Context, store *storage.Store, address string) error {
	return store.WriteFile(ctx, storage.Join(m.Folder, addressFile), []byte(address))
}

// PublishedAddress returns where the latest master listens. Until a master has started, the error matches
// fs.ErrNotExist.
func (m *Manifest) PublishedAddress(ctx context.Context, store *storage.Store) (string, error) {
	published, err := store.ReadFile(ctx, storage.Join(m.Folder, addressFile))
	return string(published), err
}

// lookUpInterval keeps the runners of a big job from swamping storage while they have no master.
func (m *Manifest) lookUpInterval() time.Duration {
	return min(time.Duration(m.Spec.Size())*4*time.Millisecond, 20*time.Second)
}

// NewClient returns a client of whichever master has last published its address. Address is the one to try first, and
// may be empty. RetryFor is how long a call goes on trying while no master answers.
func (m *Manifest) NewClient(store *storage.Store, address string, retryFor time.Duration) (*control.Client, error) {
	return control.NewClient(control.ClientConfig{
		Key: m.Key, Address: address, RetryTimeout: retryFor, MaxDelay: m.lookUpInterval(),
		Locate: func(ctx context.Context) (string, error) { return m.PublishedAddress(ctx, store) },
	})
}
