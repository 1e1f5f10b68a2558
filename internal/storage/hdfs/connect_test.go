package hdfs

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestOnlyAwaitConnectionTriesANameNodeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, dials := newStore(func() (storage.Access, error) { return storage.Access{User: "user"}, nil }), 0
		store.Network.Dial = func(context.Context, string, string) (net.Conn, error) {
			dials++
			return nil, syscall.ECONNREFUSED
		}
		const name = "hdfs://127.0.0.1:1/x"
		if _, err := store.Stat(t.Context(), name); !errors.Is(err, storage.ErrNoNameNode) || dials != 1 {
			t.Errorf("got %v after %d tries", err, dials)
		}
		dials = 0
		if err := store.AwaitConnection(t.Context(), name); !errors.Is(err, storage.ErrNoNameNode) ||
			dials != 1+storage.Retries {
			t.Errorf("got %v after %d tries", err, dials)
		}
	})
}

func TestTheUmaskIsOctalOrSymbolic(t *testing.T) {
	for setting, want := range map[string]fs.FileMode{
		"": 0o022, "077": 0o077, "2": 0o002, "u=rwx,g=rwx,o=": 0o007, "a=rx,u=rwx": 0o022,
	} {
		if got := parseUmask(setting); got != want {
			t.Errorf("%q: got %o", setting, got)
		}
	}
}

func newStore(access func() (storage.Access, error)) *storage.Store {
	return storage.New(local.Backend(), []storage.Driver{Driver}, access)
}

func TestAQuotaCountsAsFullAndKeepsItsWords(t *testing.T) {
	thrown := rpc.NewRemoteError("a.DSQuotaExceededException", "The DiskSpace quota of /a is exceeded")
	if err := explain(storage.Access{}, "/a/b", thrown); !storage.IsFull(err) || err.Error() != thrown.Error() {
		t.Errorf("got %v", err)
	}
	if err := explain(storage.Access{}, "/a/b", rpc.NewRemoteError("IOException", "no")); storage.IsFull(err) {
		t.Errorf("%v counts as full", err)
	}
}
