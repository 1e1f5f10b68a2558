package main

import (
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/treadle-ml/treadle/am"
	"github.com/treadle-ml/treadle/container"
	"github.com/treadle-ml/treadle/internal/job/control"
)

// newMasterCommand is the process in a job's first container.
func newMasterCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "am",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(command *cobra.Command, _ []string) error { return am.Run(command.Context(), newLogger()) },
	}
}

// newContainerCommand is the runner, which is the first process in each task's container.
func newContainerCommand() *cobra.Command {
	var task, master string
	command := &cobra.Command{
		Use:    control.RunnerCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return container.Run(command.Context(), task, master, newLogger())
		},
	}
	command.Flags().StringVar(&task, control.TaskFlag, "", "the task to run, such as worker:0")
	command.Flags().StringVar(&master, control.MasterFlag, "", "the master's host and port")
	return command
}

// newLogger writes to the container's own log.
func newLogger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.InfoLevel))
}
