package bucket

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Tune sets a transport up for many long transfers from one host.
func Tune(transport *http.Transport, network storage.Network) {
	transport.DialContext = network.Dial
	// A shuffled feed has a request under way for each of 128 lanes, beside those that it makes ahead.
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	transport.DisableCompression = true
	// HTTP/2 would put every transfer on one connection, and every retry on the one that has stalled.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
}

// A Sender makes one HTTP request.
type Sender = func(*http.Request) (*http.Response, error)

// An IdleTransport cancels a request when the server is silent for longer than Timeout. Time that the caller
// spends between reads does not count.
type IdleTransport struct {
	Send    Sender
	Timeout time.Duration
}

// Do is RoundTrip under the name that the AWS SDK calls.
func (w IdleTransport) Do(request *http.Request) (*http.Response, error) { return w.RoundTrip(request) }

// RoundTrip implements [http.RoundTripper].
func (w IdleTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	expire := func() { cancel(fmt.Errorf("%s sent nothing for %v", request.URL.Host, w.Timeout)) }
	sending := time.AfterFunc(w.Timeout, expire)
	defer sending.Stop()
	watched := request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		watched.Body = sentBody{request.Body, func() {
			if sending.Stop() {
				sending.Reset(w.Timeout)
			}
		}}
	}
	response, err := w.Send(watched)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	receiving := time.AfterFunc(w.Timeout, expire)
	receiving.Stop()
	response.Body = receivedBody{response.Body, receiving, w.Timeout, cancel}
	return response, nil
}

type sentBody struct {
	io.ReadCloser
	progressed func()
}

func (b sentBody) Read(buffer []byte) (int, error) {
	b.progressed()
	return b.ReadCloser.Read(buffer)
}

type receivedBody struct {
	body    io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

func (b receivedBody) Read(buffer []byte) (int, error) {
	b.timer.Reset(b.timeout)
	defer b.timer.Stop()
	return b.body.Read(buffer)
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// CheckEndpoint refuses an endpoint that is not an HTTP URL. Settings names where the user can correct it.
func CheckEndpoint(endpoint, settings string) error {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("the endpoint %q is not a URL such as http://HOST:PORT; correct %s", endpoint, settings)
	}
	return nil
}
