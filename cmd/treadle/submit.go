package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/submit"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const submitHelp = `Runs a job and shows its tasks' output as it happens.

Usage:
  treadle submit FLAGS
  yarn jar treadle.jar FLAGS

Example:
  treadle submit --src_dir src --executes train.py \
      --conf tony.worker.instances=2 --conf tony.worker.gpus=1

Flags:
`

func newSubmitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:                "submit FLAGS",
		Short:              "Run a job",
		DisableFlagParsing: true, // TonY's flags follow rules of their own
		ValidArgsFunction:  completeSubmit,
		RunE: func(command *cobra.Command, args []string) error {
			flags, err := jobspec.ParseFlags(args)
			if err != nil {
				return err
			}
			if flags.Help {
				return command.Help()
			}
			// Without this, a closed pipe, as after `| head`, would kill the client and leave the job running.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// A second Ctrl-C ends the client while the job is still being killed. SIGTERM stays caught, because
			// the jar sends one after the first Ctrl-C.
			context.AfterFunc(command.Context(), func() { signal.Reset(syscall.SIGINT) })
			return submit.Run(command.Context(), flags, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		_, _ = fmt.Fprint(command.OutOrStdout(), submitHelp, jobspec.FlagUsage()) // there is nowhere to report to
	})
	return command
}

// newSupervisorCommand is the process that `submit --local --detach` leaves behind with its job.
func newSupervisorCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "keep",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// The client may have gone before the supervisor writes to it.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return submit.Supervise(command.Context(), command.OutOrStdout())
		},
	}
}
