package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/submit"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

func newListCommand() *cobra.Command {
	var asJSON bool
	var limit uint
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, _ []string) error {
		if limit == 0 {
			limit = math.MaxInt
		}
		listing, err := finder.List(command.Context(), int(min(limit, math.MaxInt)))
		if err != nil {
			return err
		}
		for _, problem := range listing.Problems {
			command.PrintErrln("treadle: warning: the list may be incomplete:", problem)
		}
		if err := printAs(command, asJSON, listing.Jobs, manage.Table(listing.Jobs)); err != nil {
			return err
		}
		if listing.Older > 0 {
			command.PrintErrf("treadle: %s left out; --limit=0 shows all\n", plural.Count(listing.Older, "older job"))
		}
		return nil
	})
	command.Use, command.Short, command.Args = "list", "List your jobs, on YARN and on this machine", cobra.NoArgs
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	command.Flags().UintVarP(&limit, "limit", "n", 50, "show the newest `N` of the jobs that have ended, or for 0 all")
	return command
}

func newStatusCommand() *cobra.Command {
	var asJSON bool
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		status, err := job.Status(command.Context())
		if err != nil {
			return err
		}
		return printAs(command, asJSON, status, status.String())
	})
	command.Use, command.Short = "status ID", "Show a job's state, its tasks, and why it waits or has failed"
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return command
}

func newLogsCommand() *cobra.Command {
	var task string
	var follow bool
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		return job.Logs(command.Context(), command.OutOrStdout(), command.ErrOrStderr(), task, follow)
	})
	command.Use, command.Short = "logs ID", "Print what a job's tasks have printed"
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the job ends; Ctrl-C leaves it running")
	command.Flags().StringVar(&task, "task", "", "only this `task`, such as worker:0, or this type")
	return command
}

func newStopCommand() *cobra.Command {
	var noWait bool
	var timeout time.Duration
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		result, err := job.Stop(command.Context(), manage.NewTerminal(command.OutOrStdout(), command.ErrOrStderr()),
			!noWait, timeout)
		if result.IsFailure() {
			return submit.ErrJobFailed
		}
		return err
	})
	command.Use, command.Short = "stop ID", "Drain a job's feeds, so that its tasks finish and it succeeds"
	command.PreRunE = func(*cobra.Command, []string) error {
		if timeout < 0 || timeout > 0 && noWait {
			return jobspec.Usagef("--timeout takes a time above zero, such as 5m, and does not go with --no-wait")
		}
		return nil
	}
	command.Flags().BoolVar(&noWait, "no-wait", false, "return at once, and leave the job stopping")
	command.Flags().DurationVar(&timeout, "timeout", 0,
		"fail after this `time`, such as 5m, and leave the job stopping")
	return command
}

func newKillCommand() *cobra.Command {
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		return job.Kill(command.Context(), manage.NewTerminal(command.OutOrStdout(), command.ErrOrStderr()),
			"`treadle kill` was run")
	})
	command.Use, command.Short = "kill ID", "End a job now; its tasks get SIGTERM and treadle.stop.grace"
	return command
}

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

func printAs(command *cobra.Command, asJSON bool, value any, text string) error {
	if asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(value)
	}
	_, err := io.WriteString(command.OutOrStdout(), text)
	return err
}
