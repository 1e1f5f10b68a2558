package storagetest

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// faultBytes is how much of an answer passes before a fault. Only a file's content is that long.
const faultBytes = 300_001

type fault int

const (
	cut fault = iota
	stall
)

// A faultyProxy relays TCP on loopback, and breaks long answers.
type faultyProxy struct {
	ctx      context.Context
	fault    fault
	left     atomic.Int64
	injected chan struct{} // gets a value for each fault
	relays   sync.WaitGroup
}

func startFaultyProxy(t *testing.T, kind fault, times int64) *faultyProxy {
	proxy := &faultyProxy{ctx: t.Context(), fault: kind, injected: make(chan struct{}, 1000)}
	proxy.left.Store(times)
	t.Cleanup(proxy.relays.Wait)
	return proxy
}

// dial gives each connection a relay of its own, since HDFS learns its DataNodes' addresses as it goes.
func (p *faultyProxy) dial(ctx context.Context, network, address string) (net.Conn, error) {
	server, err := DialLoopback(ctx, network, address)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close() //nolint:errcheck // it has served
	near, err := DialLoopback(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	client, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	p.relay(client, server)
	return near, nil
}

func (p *faultyProxy) relay(client, server net.Conn) {
	disconnect := func() { _, _ = client.Close(), server.Close() }
	context.AfterFunc(p.ctx, disconnect)
	var answered atomic.Int64 // since the client last spoke
	p.relays.Go(func() {
		defer disconnect()
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			answered.Store(0)
			return server.Write(data)
		}), client)
	})
	p.relays.Go(func() {
		defer disconnect()
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			room := faultBytes - answered.Add(int64(len(data))) + int64(len(data))
			if room < 0 || room >= int64(len(data)) || p.left.Add(-1) < 0 {
				return client.Write(data)
			}
			_, _ = client.Write(data[:room])
			p.injected <- struct{}{}
			if p.fault == stall {
				<-p.ctx.Done()
			}
			return 0, io.ErrClosedPipe
		}), server)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
