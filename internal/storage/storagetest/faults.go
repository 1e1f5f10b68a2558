package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// checkFaults reads through a proxy. The other store reaches the server directly.
func checkFaults(t *testing.T, direct *storage.Store, newStore func() *storage.Store, root string) {
	name, content := storage.Join(root, "faults"), RandomBytes(6, 12*faultBytes+11)
	open := func(ctx context.Context, t *testing.T, proxy *faultyProxy, silence time.Duration) io.Reader {
		Must(t, direct.WriteFile(ctx, name, content))
		store := newStore()
		store.Network = storage.Network{Dial: proxy.dial, IdleTimeout: silence}
		file, err := store.OpenAt(ctx, name, 5, 3*faultBytes)
		Must(t, err)
		t.Cleanup(func() { Must(t, errors.Join(file.Close(), store.Close())) })
		return file
	}

	t.Run("a read resumes after every cut", func(t *testing.T) {
		proxy := startFaultyProxy(t, cut, math.MaxInt)
		if got, err := io.ReadAll(open(t.Context(), t, proxy, time.Minute)); !bytes.Equal(got, content[5:]) ||
			err != nil || len(proxy.injected) <= storage.Retries {
			t.Errorf("got %d bytes after %d faults, %v", len(got), len(proxy.injected), err)
		}
	})

	t.Run("a read resumes after a stall", func(t *testing.T) {
		proxy := startFaultyProxy(t, stall, 1)
		if got, err := io.ReadAll(open(t.Context(), t, proxy, time.Second)); !bytes.Equal(got, content[5:]) ||
			err != nil || len(proxy.injected) != 1 {
			t.Errorf("got %d bytes after %d faults, %v", len(got), len(proxy.injected), err)
		}
	})

	t.Run("a stalled read is cancelled", func(t *testing.T) {
		proxy := startFaultyProxy(t, stall, 1)
		ctx, cancel := context.WithCancel(t.Context())
		file := open(ctx, t, proxy, time.Hour)
		go func() {
			<-proxy.injected
			time.AfterFunc(100*time.Millisecond, cancel) // the bytes before the stall have been read by then
		}()
		if _, err := io.ReadAll(file); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a read does not resume in another version", func(t *testing.T) {
		file := open(t.Context(), t, startFaultyProxy(t, cut, 1), time.Minute)
		_, err := io.ReadFull(file, make([]byte, 1))
		Must(t, err)
		Must(t, direct.WriteFile(t.Context(), name, RandomBytes(7, len(content))))
		if rest, err := io.ReadAll(file); !bytes.HasPrefix(content[6:], rest) || !errors.Is(err, storage.ErrChanged) {
			t.Errorf("got %d bytes, %v", len(rest), err)
		}
	})
}
