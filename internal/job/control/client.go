package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	locateTimeout   = 10 * time.Second
	dialTimeout     = 5 * time.Second
	firstRetryDelay = 20 * time.Millisecond
	maxRetryDelay   = 2 * time.Second
)

// ErrUnreachable marks a call that got no response, as opposed to one that the master refused.
var ErrUnreachable = errors.New("cannot reach the application master")

// ClientConfig says how to find an application master, and how long to try.
type ClientConfig struct {
	Key Key
	// Address is tried first, if it is known.
	Address string
	// Locate looks the address up again after a failure, since each attempt has its own.
	Locate func(context.Context) (string, error)
	// RetryTimeout is how long a call is repeated while no call of this client gets a response.
	RetryTimeout time.Duration
	// MaxDelay is the longest pause between retries. It is two seconds unless this is longer.
	MaxDelay time.Duration
}

// A Client calls a job's master, and follows it from one attempt to the next. It is safe for concurrent use.
type Client struct {
	config    ClientConfig
	transport *http.Transport

	mu               sync.Mutex
	address          string
	isAddressSuspect bool
	// answered is closed by the next response to any call. It is nil unless a call has failed since the last
	// response.
	answered chan struct{}
}

// NewClient returns a client, which connects at its first call.
func NewClient(config ClientConfig) (*Client, error) {
	tlsConfig, err := config.Key.tlsConfig()
	if err != nil {
		return nil, err
	}
	// The transport has no Proxy: a cluster's proxy variables are meant for the world outside.
	return &Client{config: config, address: config.Address, transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: handshakeTimeout,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http2,
	}}, nil
}

// Close drops the connection.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Call makes a call, and repeats it while it gets no answer.
func Call[Request, Response any](
	ctx context.Context, client *Client, endpoint Endpoint[Request, Response], request Request,
) (response Response, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	var deadline time.Time
	var answered <-chan struct{}
	for delay := firstRetryDelay; ; delay = min(2*delay, max(maxRetryDelay, client.config.MaxDelay)) {
		status, answer, err := client.post(ctx, string(endpoint), body)
		switch {
		case err == nil && status == http.StatusOK:
			return response, decodeResponse(answer, &response)
		case err == nil:
			return response, errors.New(strings.TrimSpace(string(answer)))
		case ctx.Err() != nil:
			return response, ctx.Err()
		}
		// A call may wait for days, and so see one outage after another. Each outage gets the whole RetryTimeout.
		failed := time.Now()
		if next := client.suspectAddress(); next != answered {
			answered = next
			deadline = failed.Add(client.config.RetryTimeout)
			delay = firstRetryDelay
		}
		if !failed.Before(deadline) {
			return response, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		select {
		case <-time.After(delay):
		case <-answered:
		case <-ctx.Done():
		}
	}
}

func (c *Client) post(ctx context.Context, path string, body []byte) (status int, answer []byte, _ error) {
	address, err := c.findAddress(ctx)
	if err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close() //nolint:errcheck // it was only read
	answer, err = io.ReadAll(reply.Body)
	if err == nil {
		c.noteAnswer()
	}
	return reply.StatusCode, answer, err
}

func (c *Client) findAddress(ctx context.Context) (string, error) {
	c.mu.Lock()
	known, isInDoubt := c.address, c.isAddressSuspect
	c.mu.Unlock()
	if known != "" && !isInDoubt {
		return known, nil
	}
	if known != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, locateTimeout)
		defer cancel()
	}
	found, err := c.config.Locate(ctx)
	if err != nil && known == "" {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isAddressSuspect = false
	if err == nil { // storage may be down while the master is not
		c.address = found
	}
	return c.address, nil
}

// suspectAddress makes the next call look the address up again. It returns a channel that the next response closes.
func (c *Client) suspectAddress() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isAddressSuspect = true
	if c.answered == nil {
		c.answered = make(chan struct{})
	}
	return c.answered
}

func (c *Client) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered != nil {
		close(c.answered)
		c.answered = nil
	}
}
