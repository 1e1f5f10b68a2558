package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	maxRequestBytes  = 256 << 20
	handshakeTimeout = 10 * time.Second
)

// Pings detect a dead peer during a call that waits without a deadline. Header tables are off, since they would cost
// each of a master's connections 5 KB.
var http2 = http.HTTP2Config{
	SendPingTimeout: 10 * time.Second, PingTimeout: 15 * time.Second, MaxDecoderHeaderTableSize: 1,
	MaxEncoderHeaderTableSize: 1,
}

// A Server answers the calls of those who hold the job's key.
type Server struct {
	// Host and Port are where it can be reached.
	Host string
	Port int
	// Page, if it is set before Serve, answers plain HTTP on the same port.
	Page *http.Server

	listener net.Listener
	routes   *http.ServeMux
	http     *http.Server
}

// Listen opens the first free port of a range, for peers that know this machine as host.
func Listen(ctx context.Context, key Key, host string, ports jobspec.PortRange) (*Server, error) {
	config, err := key.tlsConfig()
	if err != nil {
		return nil, err
	}
	local := LocalAddress(ctx, host)
	var listener net.Listener
	for port := ports.First; port <= ports.Last && listener == nil; port++ {
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(local, strconv.Itoa(port)))
	}
	if err != nil {
		return nil, fmt.Errorf("no control port is free on %s; widen treadle.control.ports: %w", host, err)
	}
	routes := http.NewServeMux()
	return &Server{
		Host: host, Port: listener.Addr().(*net.TCPAddr).Port, listener: listener, routes: routes,
		http: &http.Server{
			Handler: routes, TLSConfig: config, HTTP2: &http2, ReadHeaderTimeout: handshakeTimeout,
			ErrorLog: log.New(io.Discard, "", 0), // port scanners would fill the log
		},
	}, nil
}

// LocalAddress returns the address to listen on. That is "", for every interface, unless host resolves only to
// loopback addresses.
func LocalAddress(ctx context.Context, host string) string {
	addresses, err := net.DefaultResolver.LookupIP(ctx, "ip", host)
	if err != nil || slices.ContainsFunc(addresses, func(ip net.IP) bool { return !ip.IsLoopback() }) {
		return ""
	}
	return addresses[max(0, slices.IndexFunc(addresses, func(ip net.IP) bool { return ip.To4() != nil }))].String()
}

// Address is Host and Port together.
func (s *Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// Serve answers calls until Close.
func (s *Server) Serve() error {
	calls := s.listener
	if s.Page != nil {
		var plain net.Listener
		calls, plain = splitPort(s.listener)
		go s.Page.Serve(plain) //nolint:errcheck // it ends with the port
	}
	if err := s.http.ServeTLS(calls, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close breaks off all calls.
func (s *Server) Close() {
	_ = s.http.Close()     // there is nothing to lose
	_ = s.listener.Close() // in case Serve never ran
	if s.Page != nil {
		_ = s.Page.Close()
	}
}

// smallFrames writes a response in small frames, since a connection keeps a buffer as large as its largest frame.
type smallFrames struct{ io.Writer }

func (s smallFrames) Write(answer []byte) (written int, err error) {
	for chunk := range slices.Chunk(answer, max(4<<10, len(answer)/64)) {
		n, err := s.Writer.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Handle registers the handler of an endpoint. The text of the handler's error reaches the caller.
func Handle[Request, Response any](
	server *Server, endpoint Endpoint[Request, Response], handler func(context.Context, Request) (Response, error),
) {
	server.routes.HandleFunc("POST "+string(endpoint), func(reply http.ResponseWriter, call *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(reply, call.Body, maxRequestBytes)).Decode(&request); err != nil {
			http.Error(reply, err.Error(), http.StatusBadRequest)
			return
		}
		response, err := handler(call.Context(), request)
		if call.Context().Err() != nil {
			// A call that was cut off has not been refused, so the caller must see no response, and retry.
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			http.Error(reply, err.Error(), http.StatusConflict)
			return
		}
		_ = encodeResponse(smallFrames{reply}, &response) // a caller that misses it asks again
	})
}
