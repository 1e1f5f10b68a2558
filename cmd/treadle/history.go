package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/job/web"
)

func newHistoryCommand() *cobra.Command {
	var host, prefix string
	var port uint16
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, sources []string) error {
		ctx := command.Context()
		library, keys, err := manage.NewLibrary(ctx, finder, sources)
		if err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(port))))
		if err != nil {
			return jobspec.Usagef("%w; choose another --port or --host", err)
		}
		if !command.Flags().Changed("path") {
			prefix = strings.ToLower(rand.Text())
		}
		page := url.URL{
			Scheme: "http",
			Host:   reachableAddress(listener),
			Path:   strings.TrimSuffix(path.Join("/", prefix), "/") + "/",
		}
		server := web.NewServer(page.Path, web.Jobs(library))
		defer server.Close() //nolint:errcheck // it has written nothing
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if len(keys) == 1 {
			page.Path += "jobs/" + keys[0] + "/"
		}
		command.PrintErrln("treadle: serving until Ctrl-C; whoever has this URL can read these jobs' logs")
		if _, err := fmt.Fprintln(command.OutOrStdout(), page.String()); err != nil {
			return errors.Join(err, listener.Close())
		}
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	command.Use, command.Short = "history [ID|PATH...]", "Serve the web pages of your jobs, or of those that you name"
	command.ValidArgsFunction = nil
	command.Flags().StringVar(&host, "host", "127.0.0.1", "the `address` to listen on; 0.0.0.0 lets other machines in")
	command.Flags().Uint16Var(&port, "port", 0, "the `port` to listen on; by default any free one")
	command.Flags().StringVar(&prefix, "path", "",
		"the URL's `path`, such as /; by default a random one, which keeps others out")
	return command
}

// reachableAddress names this machine for a listener on all its addresses.
func reachableAddress(listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	if name, err := os.Hostname(); address.IP.IsUnspecified() && err == nil {
		return net.JoinHostPort(name, strconv.Itoa(address.Port))
	}
	return address.String()
}
