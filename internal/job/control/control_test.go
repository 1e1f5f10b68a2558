package control

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const echo Endpoint[string, string] = "/echo"

func serve(t *testing.T, key Key, ports jobspec.PortRange) (*Server, *atomic.Int32) {
	t.Helper()
	server, err := Listen(t.Context(), key, "localhost", ports)
	if err != nil {
		t.Fatal(err)
	}
	calls := new(atomic.Int32)
	Handle(server, echo, func(_ context.Context, text string) (string, error) {
		calls.Add(1)
		if text == "" {
			return "", errors.New("nothing to echo")
		}
		return text, nil
	})
	server.Page = &http.Server{
		Handler: http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
			reply.WriteHeader(http.StatusTeapot)
		}),
	}
	go func() { _ = server.Serve() }()
	t.Cleanup(server.Close)
	return server, calls
}

func connect(t *testing.T, key Key, first string, current *Server, retryTimeout time.Duration) *Client {
	t.Helper()
	client, err := NewClient(ClientConfig{key, first, func(context.Context) (string, error) {
		return current.Address(), nil
	}, retryTimeout, 0})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestPlainHTTPReachesThePageAndNoCall(t *testing.T) {
	key := NewKey()
	server, calls := serve(t, key, jobspec.PortRange{})
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close() //nolint:errcheck // it is there to hold nobody up
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+server.Address()+string(echo),
		strings.NewReader(`"hello"`))
	answer, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	_ = answer.Body.Close()
	if answer.StatusCode != http.StatusTeapot || calls.Load() != 0 {
		t.Errorf("got %s after %d calls", answer.Status, calls.Load())
	}
}

func TestARefusalIsNotRepeated(t *testing.T) {
	key := NewKey()
	server, calls := serve(t, key, jobspec.PortRange{})
	_, err := Call(t.Context(), connect(t, key, "", server, time.Minute), echo, "")
	if fmt.Sprint(err) != "nothing to echo" || calls.Load() != 1 {
		t.Errorf("got %v after %d calls", err, calls.Load())
	}
}

func TestAClientFindsTheNextAttempt(t *testing.T) {
	key := NewKey()
	lost, _ := serve(t, key, jobspec.PortRange{})
	next, calls := serve(t, key, jobspec.PortRange{})
	lost.Close()
	got, err := Call(t.Context(), connect(t, key, lost.Address(), next, time.Minute), echo, "hello")
	if got != "hello" || calls.Load() != 1 {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBothEndsMustHoldTheKey(t *testing.T) {
	server, calls := serve(t, NewKey(), jobspec.PortRange{})
	_, err := Call(t.Context(), connect(t, NewKey(), "", server, 0), echo, "hello")
	if !errors.Is(err, ErrUnreachable) || !errors.Is(err, errWrongKey) {
		t.Errorf("a client trusted another job's server: %v", err)
	}
	// These callers do not care whom they reach.
	otherKey, _ := NewKey().tlsConfig()
	otherKey.VerifyConnection = nil
	for _, config := range []*tls.Config{otherKey, {InsecureSkipVerify: true}} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+server.Address()+string(echo),
			strings.NewReader(`"hello"`))
		if reply, err := (&http.Transport{TLSClientConfig: config}).RoundTrip(request); err == nil {
			_ = reply.Body.Close()
			t.Errorf("a stranger got %s", reply.Status)
		}
	}
	if calls.Load() != 0 {
		t.Error("a stranger's call was handled")
	}
}

func TestListeningKeepsToTheRangeAndToLoopback(t *testing.T) {
	taken, _ := serve(t, NewKey(), jobspec.PortRange{})
	if address := taken.listener.Addr().String(); !strings.HasPrefix(address, "127.") {
		t.Errorf("localhost is served on %s", address)
	}
	if _, err := Listen(t.Context(), NewKey(), "localhost",
		jobspec.PortRange{First: taken.Port, Last: taken.Port}); err == nil ||
		!strings.Contains(err.Error(), "treadle.control.ports") {
		t.Errorf("got %v", err)
	}
	if next, _ := serve(t, NewKey(), jobspec.PortRange{First: taken.Port, Last: 65535}); next.Port <= taken.Port {
		t.Errorf("got port %d", next.Port)
	}
}

func TestStorageThatHangsDoesNotKeepAClientFromItsMaster(t *testing.T) {
	key := NewKey()
	server, _ := serve(t, key, jobspec.PortRange{})
	client, _ := NewClient(ClientConfig{Key: key, Address: server.Address(),
		Locate: func(ctx context.Context) (string, error) {
			if _, isBounded := ctx.Deadline(); !isBounded {
				t.Error("the look-up may take for ever")
			}
			return "", context.DeadlineExceeded
		}})
	defer client.Close()
	client.suspectAddress()
	if got, err := Call(t.Context(), client, echo, "hello"); got != "hello" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheRetryTimeoutStartsAnewWithEachOutage(t *testing.T) {
	const wait Endpoint[Nothing, int32] = "/wait"
	key := NewKey()
	server, _ := serve(t, key, jobspec.PortRange{})
	// The retry timeout is over by the second failure, unless the response in between renews it.
	client, tries := connect(t, key, server.Address(), server, 10*time.Millisecond), new(atomic.Int32)
	Handle(server, wait, func(ctx context.Context, _ Nothing) (int32, error) {
		if tries.Add(1) == 2 {
			_, _ = Call(ctx, client, echo, "a heartbeat")
		}
		if tries.Load() < 3 {
			panic(http.ErrAbortHandler)
		}
		return tries.Load(), nil
	})
	if got, err := Call(t.Context(), client, wait, Nothing{}); got != 3 {
		t.Errorf("got %d, %v", got, err)
	}
}
