package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/treadle-ml/treadle/am"
	"github.com/treadle-ml/treadle/container"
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
			// Dying of `| head` would leave the job running unwatched.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// A second Ctrl-C leaves the job to stop unwatched. The jar follows the first with SIGTERM.
			context.AfterFunc(command.Context(), func() { signal.Reset(syscall.SIGINT) })
			return submit.Run(command.Context(), flags, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		_, _ = fmt.Fprint(command.OutOrStdout(), submitHelp, jobspec.FlagUsage()) // there is nowhere to report to
	})
	return command
}

func newKeeperCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "keep",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// Its submitter may be gone before it is told.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return submit.Keep(command.Context(), command.OutOrStdout())
		},
	}
}

func newMasterCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "am",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(command *cobra.Command, _ []string) error { return am.Run(command.Context(), newLogger()) },
	}
}

func newContainerCommand() *cobra.Command {
	var task, master string
	command := &cobra.Command{
		Use:    "container",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return container.Run(command.Context(), task, master, newLogger())
		},
	}
	command.Flags().StringVar(&task, "task", "", "the task to run, such as worker:0")
	command.Flags().StringVar(&master, "master", "", "the application master's host and port")
	return command
}

// newLogger writes to the container's own log.
func newLogger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.InfoLevel))
}
