package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/feed"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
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
			cacheBytes, err := jobspec.ParseCacheSize(os.Getenv(jobspec.CacheSizeVariable))
			if err != nil {
				return err
			}
			service, err := feed.Listen(feed.Config{
				Key:   strings.TrimSpace(key),
				Host:  feed.WarnFunc(func(message string) { command.PrintErrln("treadle: warning:", message) }),
				Seed:  rand.Uint64(),
				Cache: feed.CacheConfig{Bytes: cacheBytes, Setting: jobspec.CacheSizeVariable},
			})
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(command.Context())
			defer cancel()
			go func() {
				_, _ = io.Copy(io.Discard, input) // however the input ends, the script is gone
				service.FinishWrites()
				service.AwaitRanks(ctx)
				cancel()
			}()
			if _, err := fmt.Fprintln(command.OutOrStdout(), service.Address()); err != nil {
				return err
			}
			return service.Serve(ctx)
		},
	}
}
