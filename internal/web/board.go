package web

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"
)

// boardTransport ignores proxy variables, as all traffic within a job does.
var boardTransport = &http.Transport{ResponseHeaderTimeout: time.Minute, IdleConnTimeout: time.Minute}

// relayBoard passes a request on to the job's TensorBoard, for those who can reach only YARN's proxy.
func relayBoard(reply http.ResponseWriter, call *http.Request, board string) {
	target, err := url.Parse(board)
	if board == "" || err != nil {
		http.Error(reply, "This job's TensorBoard is not running.", http.StatusNotFound)
		return
	}
	reply.Header().Del("Content-Security-Policy") // it sends its own
	relay := httputil.ReverseProxy{
		Transport: boardTransport,
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		ErrorHandler: func(reply http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(reply, "TensorBoard does not answer. It may still be starting.", http.StatusBadGateway)
		},
	}
	relay.ServeHTTP(reply, call)
}
