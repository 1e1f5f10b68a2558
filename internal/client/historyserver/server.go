// Package historyserver is `treadle history`: it serves the web pages of jobs from their stored histories. Package web
// has the pages themselves. Start reading at [Serve].
package historyserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/job/web"
)

// Options say which jobs are served, and where.
type Options struct {
	// Sources are as for manage.Finder.Histories.
	Sources []string
	Host    string
	Port    uint16
	// Path starts the path of every URL. It is all that keeps other users out.
	Path string
}

// Serve serves until ctx ends. Once it listens, it calls announce with the URL to open, which is that of the job's
// own page if the sources have just one job.
func Serve(ctx context.Context, finder *manage.Finder, options Options, announce func(url string) error) error {
	jobs, keys, err := newLibrary(ctx, finder, options.Sources)
	if err != nil {
		return err
	}
	address := net.JoinHostPort(options.Host, strconv.Itoa(int(options.Port)))
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return jobspec.Usagef("%w; choose another --port or --host", err)
	}
	page := url.URL{
		Scheme: "http",
		Host:   reachableAddress(listener),
		Path:   strings.TrimSuffix(path.Join("/", options.Path), "/") + "/",
	}
	server := web.NewServer(page.Path, web.Jobs(jobs))
	defer server.Close() //nolint:errcheck // it has written nothing
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if len(keys) == 1 {
		page.Path += "jobs/" + keys[0] + "/"
	}
	if err := announce(page.String()); err != nil {
		return errors.Join(err, listener.Close())
	}
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// reachableAddress names this machine for a listener on all its addresses.
func reachableAddress(listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	if name, err := os.Hostname(); address.IP.IsUnspecified() && err == nil {
		return net.JoinHostPort(name, strconv.Itoa(address.Port))
	}
	return address.String()
}
