// Command treadle runs distributed TensorFlow on Hadoop YARN. The same binary is the client, the master and the runner
// in each container.
//
// This package has only flags and wiring. Each file is named after the commands that it holds, and the two files that
// end in _flags.go hold the flags that several commands share.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/submit"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	exitError = 1
	exitUsage = 2
	// exitJobFailed is the code that TonY's client exits with.
	exitJobFailed = 255
	// exitTerminated is the code of a process that SIGTERM has ended. If a container that a NodeManager is killing
	// exits with any other code, the NodeManager reports that code instead of its own reason for the kill.
	exitTerminated = 143
)

// defaultPath is the one that Docker and systemd give a process.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func main() { os.Exit(run()) }

func run() int {
	// A NodeManager passes only the variables in its whitelist, and many leave PATH out.
	if os.Getenv("PATH") == "" {
		_ = os.Setenv("PATH", defaultPath) // it fails only for a malformed name
	}
	stopSignals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		stopSignals = append(stopSignals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()

	// Whatever goes wrong before a command has started is a mistake in its arguments.
	started := false
	root := &cobra.Command{
		Use:              "treadle",
		Short:            "Run distributed TensorFlow on Hadoop YARN",
		Version:          thisBuild().String(),
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(
		newSubmitCommand(), newListCommand(), newStatusCommand(), newLogsCommand(), newStopCommand(), newKillCommand(),
		newHistoryCommand(), newProfileCommand(), newQualifyCommand(),
		newCatCommand(), newSchemaCommand(), newStatsCommand(), newConvertCommand(), newBenchCommand(),
		newVersionCommand(), newSupervisorCommand(), newMasterCommand(), newContainerCommand(), newFeedServiceCommand(),
	)
	root.AddCommand(newDiagnoseCommands()...)
	addCompletionCommand(root)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, submit.ErrJobFailed):
		return exitJobFailed
	}
	root.PrintErrln("treadle:", err)
	if _, isUsage := errors.AsType[jobspec.UsageError](err); isUsage || !started {
		return exitUsage
	}
	if ctx.Err() != nil && command.Name() == "container" {
		return exitTerminated
	}
	return exitError
}

// printAs prints value as JSON, or else prints text.
func printAs(command *cobra.Command, asJSON bool, value any, text string) error {
	if asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(value)
	}
	_, err := io.WriteString(command.OutOrStdout(), text)
	return err
}
