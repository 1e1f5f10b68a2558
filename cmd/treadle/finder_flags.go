package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// newJobCommand returns a command that takes one job's id.
func newJobCommand(run func(*cobra.Command, *manage.Job) error) *cobra.Command {
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, ids []string) error {
		job, err := finder.Find(command.Context(), ids[0])
		if err != nil {
			return err
		}
		defer job.Close()
		return run(command, job)
	})
	command.ValidArgsFunction = completeJobID
	command.Args = func(command *cobra.Command, ids []string) error {
		if len(ids) != 1 {
			return fmt.Errorf("%s takes one job's id; `treadle list` shows them", command.Name())
		}
		return nil
	}
	return command
}

// newFinderCommand returns a command with the flags that say where the user's jobs are.
func newFinderCommand(run func(*cobra.Command, *manage.Finder, []string) error) *cobra.Command {
	var settings jobspec.Flags
	command := &cobra.Command{RunE: func(command *cobra.Command, args []string) error {
		// A write to a full pipe cannot be cancelled, so a second signal ends the process.
		context.AfterFunc(command.Context(), func() { signal.Reset() })
		finder, err := manage.NewFinder(command.Context(), settings)
		if err == nil {
			defer finder.Close()
			err = run(command, finder, args)
		}
		if err != nil && command.Context().Err() != nil {
			return errors.New("interrupted")
		}
		return err
	}}
	command.Flags().StringArrayVar(&settings.Conf, "conf", nil,
		"a `KEY=VALUE` that says where jobs are, such as treadle.history.dir")
	command.Flags().StringVar(&settings.ConfFile, "conf_file", "", "a `FILE` of such settings")
	command.ValidArgsFunction = cobra.NoFileCompletions
	cobra.CheckErr(command.RegisterFlagCompletionFunc("conf", completeSetting))
	return command
}
