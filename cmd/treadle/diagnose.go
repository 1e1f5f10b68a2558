package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/container"
	"github.com/treadle-ml/treadle/internal/advice/diagnose"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/probe"
	"github.com/treadle-ml/treadle/internal/advice/diagnose/sweep"
	"github.com/treadle-ml/treadle/internal/advice/reporter"
)

const diagnoseHelp = `Checks this client and its cluster, and then runs a probe container on every node. It prints
each finding with its fix, and writes one archive with secrets removed. Given a job's id, it adds
that job's logs and first failure.

Give the flags that you give to submit, and the probes see what your tasks see.
The exit code is 1 if a check has failed.`

const diagnoseExamples = `  treadle diagnose --python_venv env.tar.gz --conf tony.yarn.queue=gpu
  treadle diagnose application_1700000000000_0001
  treadle diagnose --local`

func newDiagnoseCommands() []*cobra.Command {
	master := &cobra.Command{
		Use:    sweep.Command,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(command *cobra.Command, _ []string) error { return sweep.Run(command.Context()) },
	}
	return []*cobra.Command{newDiagnoseCommand(), master, newProbeCommand()}
}

func newDiagnoseCommand() *cobra.Command {
	var options diagnose.Options
	command := &cobra.Command{
		Use:               "diagnose [ID]",
		Short:             "Check the client, the cluster and every node, and explain a job's failure",
		Long:              diagnoseHelp,
		Example:           diagnoseExamples,
		ValidArgsFunction: completeJobID,
		Args: func(_ *cobra.Command, ids []string) error {
			if len(ids) > 1 {
				return errors.New("diagnose takes one job's id at most")
			}
			return nil
		},
		RunE: func(command *cobra.Command, ids []string) error {
			// Without this, a closed pipe, as after `| head`, would kill the client and leave the probes' files behind.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// A second Ctrl-C ends the client at once, without cleaning up.
			context.AfterFunc(command.Context(), func() { signal.Reset(syscall.SIGINT) })
			options.Version = thisBuild().String()
			if len(ids) > 0 {
				options.JobID = ids[0]
			}
			options.LocalFolder = cmp.Or(options.LocalFolder, os.Getenv(reporter.OutputVariable), ".")
			return diagnose.Run(command.Context(), options, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags, job := command.Flags(), &options.Flags
	flags.SortFlags = false
	flags.BoolVar(&job.Local, "local", false, "check this machine alone, without Hadoop")
	flags.StringArrayVar(&options.Nodes, "node", nil, "probe only this `HOST`, or HOST:PORT; may be repeated")
	flags.StringArrayVar(&options.Paths.Read, "read", nil,
		"also read this `PATH` of data from each node; may be repeated")
	flags.StringArrayVar(&options.Paths.Write, "write", nil,
		"also write in this `FOLDER` from each node; may be repeated")
	flags.DurationVar(&options.Wait, "wait", time.Minute, "the `TIME` to wait for a container")
	flags.DurationVar(&options.Limit, "timeout", 5*time.Minute,
		"the `TIME` that a probe has to start, and again to run its checks")
	flags.StringVar(&options.LocalFolder, "local_folder", "",
		"the `FOLDER` for the archive (default $"+reporter.OutputVariable+", or else here)")
	flags.StringVar(&options.RemoteFolder, "remote_folder", "", "a `FOLDER` on any storage that gets a copy")
	flags.BoolVar(&options.JSON, "json", false, "print the report as one JSON object")
	flags.BoolVarP(&options.Verbose, "verbose", "v", false, "print each node's findings separately")
	flags.BoolP("yes", "y", false, "has no effect; accepted because the RAPIDS tools have it")

	flags.StringArrayVar(&job.Conf, "conf", nil, "a `KEY=VALUE`, as for submit")
	flags.StringVar(&job.ConfFile, "conf_file", "", "a `FILE` of settings, as for submit")
	flags.StringVar(&job.PythonVenv, "python_venv", "", "a `FILE` with a Python environment, as for submit")
	flags.StringVar(&job.PythonBinaryPath, "python_binary_path", "", "the interpreter's `PATH`, as for submit")
	flags.StringVar(&job.SrcDir, "src_dir", "", "a `DIR` for the working directory, as for submit")
	flags.StringArrayVar(&job.ShellEnv, "shell_env", nil, "a `NAME=VALUE`, as for submit")
	flags.StringArrayVar(&job.ContainerEnv, "container_env", nil, "a `NAME=VALUE`, as for submit")
	flags.StringVar(&job.Principal, "principal", "", "the Kerberos `NAME` of --keytab")
	flags.StringVar(&job.Keytab, "keytab", "", "log in with this `FILE`")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("conf", completeSetting))
	return command
}

func newProbeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    probe.Command + " [MASTER]",
		Hidden: true,
		Args:   cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, master []string) error {
			ctx := command.Context()
			if len(master) == 0 {
				return probe.RunAlone(ctx, container.DryRun, command.InOrStdin(), command.OutOrStdout())
			}
			err := probe.Run(ctx, container.DryRun, master[0])
			if ctx.Err() != nil {
				os.Exit(exitTerminated)
			}
			return err
		},
	}
}
