// Package rpc is a client of version 9 of Hadoop's RPC. Start reading at [Client.Call], which retries and fails over.
// conn.go has one connection, and login.go its login.
//
//	client                                       server
//	  │── preamble: "hrpc", 9, SASL follows ───────►│
//	  │── SASL NEGOTIATE ──────────────────────────►│
//	  │◄─ offers: TOKEN, KERBEROS, SIMPLE ──────────│
//	  │── SASL INITIATE, with one offer ───────────►│   a token: DIGEST-MD5, one round trip (package digest)
//	  │◄─ challenge or success ─────────────────────│   Kerberos: GSSAPI, two round trips (gssapi.go)
//	  │                                             │   SIMPLE: no reply
//	  │── connection context: user, protocol ──────►│
//	  │── header, method, request ─────────────────►│   any number of calls, one at a time
//	  │◄─ header, and a response or an exception ───│
//
// Each arrow after the preamble is one [Frame]. If the login agrees on integrity or privacy, all later frames travel
// inside SASL WRAP messages.
package rpc

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	attemptTimeout = 30 * time.Second
	firstPause     = 50 * time.Millisecond
	longestPause   = 2 * time.Second
)

// ErrUnreachable means that no server answered in time. The call may have been carried out.
var ErrUnreachable = errors.New("no answer")

// Service says what to call and as whom.
type Service struct {
	Protocol string
	// Addresses are tried in turn. At most one of them is expected to be active.
	Addresses []string
	// Login is consulted for every new connection.
	Login  func() Login
	Policy Policy
	// Timeout bounds a call, with all its retries.
	Timeout time.Duration
	// FailFast ends a call once every address has failed, if no call has ever been answered. Until then, a wrong
	// address is likelier than a restart.
	FailFast bool
}

// Client calls one service. It is safe for concurrent use, and makes one call at a time.
type Client struct {
	service  Service
	lifetime context.Context
	end      context.CancelFunc
	id       [16]byte

	turn     chan struct{} // holds a value while a call uses the fields below
	conn     *conn
	current  int
	answered bool
	calls    int32
}

// NewClient returns a client that connects when it is first used.
func NewClient(service Service) *Client {
	lifetime, end := context.WithCancel(context.Background())
	c := &Client{service: service, lifetime: lifetime, end: end, turn: make(chan struct{}, 1)}
	cryptorand.Read(c.id[:])
	return c
}

// Call sends a request until it is answered, so the method must be safe to repeat. An exception
// comes back as a *RemoteError.
func (c *Client) Call(ctx context.Context, method string, request, response proto.Message) error {
	bounded, cancel := context.WithTimeout(ctx, c.service.Timeout)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	err := c.retry(bounded, method, request, response)
	switch {
	case !errors.Is(err, ErrUnreachable):
		return err
	case c.lifetime.Err() != nil:
		return net.ErrClosed
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}

// Close ends the calls in progress and drops the connection.
func (c *Client) Close() {
	c.end()
	c.turn <- struct{}{}
	c.disconnect()
	<-c.turn
}

func (c *Client) retry(ctx context.Context, method string, request, response proto.Message) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return c.unreachable(ctx.Err())
	}
	if err := c.lifetime.Err(); err != nil {
		return c.unreachable(err)
	}
	// A NameNode knows a repeated call by the client's id and the call's, and answers as it did before.
	current := call{id: c.calls, method: method, request: request, response: response}
	c.calls = (c.calls + 1) & math.MaxInt32
	var cause error
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := c.attempt(ctx, current)
		if !isTransient(err) {
			return err
		}
		// The attempt that the deadline cut short says less than the one before it.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if c.service.FailFast && !c.answered && int(current.retries)+1 >= len(c.service.Addresses) {
			return c.unreachable(cause)
		}
		c.current = (c.current + 1) % len(c.service.Addresses)
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return c.unreachable(cause)
		}
		current.retries++
	}
}

func (c *Client) attempt(ctx context.Context, current call) (err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	address := c.service.Addresses[c.current]
	if c.conn == nil {
		c.conn, err = dial(ctx, address, c.service, c.id[:])
	}
	if err == nil {
		err = c.conn.call(ctx, current)
	}
	remote, isRemote := errors.AsType[*RemoteError](err)
	c.answered = c.answered || err == nil || isRemote
	// A context that has ended closes the socket, and so does the server after a fatal exception.
	if err != nil && (!isRemote || remote.fatal || isTransient(err)) || ctx.Err() != nil {
		c.disconnect()
	}
	switch {
	case errors.Is(err, errMalformed):
		return fmt.Errorf("%s: %w; check that this is the service's RPC port", address, err)
	case errors.Is(err, net.ErrClosed) && ctx.Err() != nil:
		return ctx.Err()
	}
	return err
}

func (c *Client) disconnect() {
	if c.conn != nil {
		c.conn.close()
		c.conn = nil
	}
}

func (c *Client) unreachable(cause error) error {
	return fmt.Errorf("%w from %s: %w", ErrUnreachable, strings.Join(c.service.Addresses, " or "), cause)
}

func isTransient(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, context.Canceled) ||
		IsRemote(err, "StandbyException", "RetriableException", "NMNotYetReadyException") ||
		// A standby cannot check a token.
		IsRemote(err, "InvalidToken", "SaslException") && strings.Contains(err.Error(), "StandbyException")
}
