package bucket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// tune suits a transport to many long transfers from one host.
func (n network) tune(transport *http.Transport) {
	transport.DialContext = n.dial
	transport.MaxIdleConnsPerHost = 64
	transport.DisableCompression = true
	// HTTP/2 would put every transfer on one connection, and every retry on the one that has stalled.
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP1(true)
	if transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
}

type sender = func(*http.Request) (*http.Response, error)

// A watchdog ends a request when the server is silent for too long. Time that the caller spends
// between reads does not count.
type watchdog struct {
	send    sender
	silence time.Duration
}

func (w watchdog) Do(request *http.Request) (*http.Response, error) { return w.RoundTrip(request) }

func (w watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	bark := func() { cancel(fmt.Errorf("%s sent nothing for %v", request.URL.Host, w.silence)) }
	sending := time.AfterFunc(w.silence, bark)
	defer sending.Stop()
	watched := request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		watched.Body = sentBody{request.Body, func() {
			if sending.Stop() {
				sending.Reset(w.silence)
			}
		}}
	}
	response, err := w.send(watched)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	receiving := time.AfterFunc(w.silence, bark)
	receiving.Stop()
	response.Body = receivedBody{response.Body, receiving, w.silence, cancel}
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
	silence time.Duration
	cancel  context.CancelCauseFunc
}

func (b receivedBody) Read(buffer []byte) (int, error) {
	b.timer.Reset(b.silence)
	defer b.timer.Stop()
	return b.body.Read(buffer)
}

func (b receivedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// A refusal is a server's answer that is not a success.
type refusal struct {
	status    int
	text      string
	kind      error // an error of io/fs, or nil
	transient bool
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }

func newRefusal(server string, status int, detail string) *refusal {
	text := fmt.Sprintf("%s answered %d %s", server, status, http.StatusText(status))
	detail = strings.Join(strings.Fields(detail), " ")
	if detail != "" && detail != http.StatusText(status) {
		text += fmt.Sprintf(" (%.300s)", detail)
	}
	return &refusal{
		status: status, text: text,
		transient: status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
			status >= 500 && status != http.StatusNotImplemented,
	}
}

func (r *refusal) asMissing() *refusal {
	r.kind, r.text = fs.ErrNotExist, fs.ErrNotExist.Error()
	return r
}

// asNoBucket does not match fs.ErrNotExist, which callers take for something that is safe to ignore.
func (r *refusal) asNoBucket(name, server string) *refusal {
	r.text = fmt.Sprintf("%s has no bucket %q; check the name, or create the bucket", server, name)
	return r
}

func (r *refusal) asDenied(advice string) *refusal {
	r.kind, r.text = fs.ErrPermission, fmt.Sprintf("permission denied: %s; %s", r.text, advice)
	return r
}

func hasStatus(err error, status int) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.status == status
}

func isTransientHTTP(err error) bool {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.transient
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, ErrIsFolder) && !errors.Is(err, http.ErrSchemeMismatch)
}

func checkEndpoint(endpoint, settings string) error {
	if parsed, err := url.Parse(endpoint); err != nil || parsed.Host == "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("the endpoint %q is not a URL such as http://HOST:PORT; correct %s", endpoint, settings)
	}
	return nil
}
