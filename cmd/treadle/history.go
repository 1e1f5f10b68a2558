package main

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/historyserver"
	"github.com/treadle-ml/treadle/internal/client/manage"
)

func newHistoryCommand() *cobra.Command {
	var options historyserver.Options
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, sources []string) error {
		options.Sources = sources
		if !command.Flags().Changed("path") {
			options.Path = strings.ToLower(rand.Text())
		}
		return historyserver.Serve(command.Context(), finder, options, func(url string) error {
			command.PrintErrln("treadle: serving until Ctrl-C; whoever has this URL can read these jobs' logs")
			_, err := fmt.Fprintln(command.OutOrStdout(), url)
			return err
		})
	})
	command.Use, command.Short = "history [ID|PATH...]", "Serve the web pages of your jobs, or of those that you name"
	command.ValidArgsFunction = nil
	command.Flags().StringVar(&options.Host, "host", "127.0.0.1",
		"the `address` to listen on; 0.0.0.0 lets other machines in")
	command.Flags().Uint16Var(&options.Port, "port", 0, "the `port` to listen on; by default any free one")
	command.Flags().StringVar(&options.Path, "path", "",
		"the URL's `path`, such as /; by default a random one, which keeps others out")
	return command
}
