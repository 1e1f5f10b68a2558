package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/submit"
	"github.com/treadle-ml/treadle/internal/client/terminal"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func newStopCommand() *cobra.Command {
	var noWait bool
	var timeout time.Duration
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		printer := terminal.NewPrinter(command.OutOrStdout(), command.ErrOrStderr())
		result, err := job.Stop(command.Context(), printer, !noWait, timeout)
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
		printer := terminal.NewPrinter(command.OutOrStdout(), command.ErrOrStderr())
		return job.Kill(command.Context(), printer, "`treadle kill` was run")
	})
	command.Use, command.Short = "kill ID", "End a job now; its tasks get SIGTERM and treadle.stop.grace"
	return command
}
