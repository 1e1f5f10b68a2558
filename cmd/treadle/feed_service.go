package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/feed"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/shard/results"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/tfplugin"
)

// newFeedServiceCommand serves a Python script that runs outside a job. It reads a key from its
// input, prints its address, and serves until its input closes.
func newFeedServiceCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "feed-service",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			input := bufio.NewReader(command.InOrStdin())
			key, err := input.ReadString('\n')
			if err != nil {
				return errors.New("the feed service is for the Python package to start")
			}
			store := storage.New(accessFromEnvironment)
			defer store.Close() //nolint:errcheck // its writes have ended
			warn := func(message string) { command.PrintErrln("treadle: warning:", message) }
			files := tfplugin.NewServer(store, warn)
			service, err := feed.Listen(feed.Config{
				Key:     strings.TrimSpace(key),
				Store:   store,
				Seed:    rand.Uint64(),
				Threads: max(runtime.GOMAXPROCS(0), 2),
				Warn:    warn,
				Tally: func(tally results.Tally) {
					if tally.IsLeft && tally.MissingParts > 0 {
						warn(tally.String())
					}
				},
				Files: func(ctx context.Context, conn *net.UnixConn) { files.Serve(ctx, conn) },
			})
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(command.Context())
			defer cancel()
			go func() {
				_, _ = io.Copy(io.Discard, input) // however the input ends, the script is gone
				files.Finish()
				cancel()
			}()
			if _, err := fmt.Fprintln(command.OutOrStdout(), service.Address()); err != nil {
				return err
			}
			return service.Serve(ctx)
		},
	}
}

func accessFromEnvironment() (storage.Access, error) {
	hadoop, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
	if err != nil {
		return storage.Access{}, err
	}
	user, err := identity.Resolve(hadoop, os.Getenv)
	return storage.AccessAs(hadoop, user), err
}
