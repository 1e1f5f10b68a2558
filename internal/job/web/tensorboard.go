package web

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// boardWriteTimeout is long, since TensorBoard may read a large file before it answers.
const boardWriteTimeout = 10 * time.Minute

// boardTransport ignores proxy variables, as all traffic within a job does.
var boardTransport = &http.Transport{ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute}

// NewBoardServer serves the whole of a TensorBoard beneath prefix, and nothing elsewhere. Unlike YARN's
// proxy it passes on every method and query. Dial connects to that TensorBoard.
func NewBoardServer(prefix string, dial func(context.Context) (net.Conn, error)) *http.Server {
	transport := &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		IdleConnTimeout: time.Minute,
	}
	server := newPrefixServer(prefix, func(reply http.ResponseWriter, call *http.Request, rest string) {
		if call.URL.Path == strings.TrimSuffix(prefix, "/") { // TensorBoard's relative URLs need the slash
			http.Redirect(reply, call, prefix, http.StatusFound)
			return
		}
		relay(reply, withPath(call, rest), &url.URL{Scheme: "http", Host: "localhost"}, transport)
	})
	server.WriteTimeout = boardWriteTimeout
	return server
}

// relayBoard passes a request on to the job's TensorBoard, for those who can reach only YARN's proxy.
func relayBoard(reply http.ResponseWriter, call *http.Request, board string) {
	target, err := url.Parse(board)
	if board == "" || err != nil {
		http.Error(reply, "This job's TensorBoard is not running.", http.StatusNotFound)
		return
	}
	relay(reply, call, target, boardTransport)
}

func relay(reply http.ResponseWriter, call *http.Request, target *url.URL, transport http.RoundTripper) {
	// TensorBoard sends its own.
	reply.Header().Del("Content-Security-Policy")
	reply.Header().Del("Cache-Control")
	proxy := httputil.ReverseProxy{
		Transport: transport,
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		ErrorLog:  discardLog,
		ErrorHandler: func(reply http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(reply, "TensorBoard does not answer. It may still be starting.", http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(reply, call)
}
