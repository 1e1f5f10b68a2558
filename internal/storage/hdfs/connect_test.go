package hdfs

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestOnlyAwaitConnectionTriesANameNodeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, dials := New(func() (Access, error) { return Access{User: "user"}, nil }), 0
		store.network.dial = func(context.Context, string, string) (net.Conn, error) {
			dials++
			return nil, syscall.ECONNREFUSED
		}
		const name = "hdfs://127.0.0.1:1/x"
		if _, err := store.Stat(t.Context(), name); !errors.Is(err, errNoNameNode) || dials != 1 {
			t.Errorf("got %v after %d tries", err, dials)
		}
		dials = 0
		if err := store.AwaitConnection(t.Context(), name); !errors.Is(err, errNoNameNode) || dials != 1+retries {
			t.Errorf("got %v after %d tries", err, dials)
		}
	})
}
