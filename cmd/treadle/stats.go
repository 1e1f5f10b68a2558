package main

import (
	"errors"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/terminal/tables"
	"github.com/treadle-ml/treadle/internal/data/inspect"
)

func newStatsCommand() *cobra.Command {
	var asJSON bool
	var maxTokens int
	command := newInspectCommand(func(command *cobra.Command, files inspect.Inspector) error {
		keptTokens := tables.ShownTokens
		if asJSON {
			keptTokens = math.MaxInt
		}
		answer, err := files.Statistics(command.Context(), maxTokens, keptTokens)
		if err != nil {
			return err
		}
		if asJSON {
			return answer.WriteJSON(command.OutOrStdout())
		}
		_, err = io.WriteString(command.OutOrStdout(), tables.Statistics(answer))
		return err
	})
	command.Use, command.Short = "stats PATH…", "Print each column's counts, range, mean and most frequent values"
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, with the whole vocabularies")
	command.Flags().IntVar(&maxTokens, "max-tokens", 0,
		"count the values of every column, however many, and keep the `N`-1 most frequent")
	checkPaths := command.Args
	command.Args = func(command *cobra.Command, paths []string) error {
		if command.Flags().Changed("max-tokens") && maxTokens < 2 {
			return errors.New("--max-tokens must be at least 2, since it counts the place for unknown values")
		}
		return checkPaths(command, paths)
	}
	return command
}
