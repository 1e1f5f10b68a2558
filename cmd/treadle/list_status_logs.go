package main

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/terminal/tables"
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
		if err := printAs(command, asJSON, listing.Jobs, tables.Jobs(listing.Jobs)); err != nil {
			return err
		}
		if listing.Older > 0 {
			command.PrintErrf("treadle: %s left out; --limit=0 shows all\n", plural.Count(listing.Older, "older job"))
		}
		return nil
	})
	command.Use, command.Short = "list", "List your jobs, on YARN and on this machine"
	command.Args = cobra.NoArgs
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	command.Flags().UintVarP(&limit, "limit", "n", 50, "show the newest `N` of the jobs that have ended; 0 shows all")
	return command
}

func newStatusCommand() *cobra.Command {
	var asJSON bool
	command := newJobCommand(func(command *cobra.Command, job *manage.Job) error {
		status, err := job.Status(command.Context())
		if err != nil {
			return err
		}
		return printAs(command, asJSON, status, tables.Status(status))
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
	command.Flags().StringVar(&task, "task", "", "print only this `task`, such as worker:0, or this task type")
	return command
}
