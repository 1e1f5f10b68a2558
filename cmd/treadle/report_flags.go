package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/advice/reporter"
	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// newReportCommand returns a command with the arguments and flags that profile and qualify share.
func newReportCommand(run func(*cobra.Command, *reporter.Reporter) error) *cobra.Command {
	var r reporter.Reporter
	var eventlogs []string
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, args []string) error {
		r.Finder = finder
		r.Sources = args
		r.Stdout, r.Stderr = command.OutOrStdout(), command.ErrOrStderr()
		for _, list := range eventlogs {
			r.Sources = append(r.Sources, splitSources(list)...)
		}
		// An unset variable in a script must not stand for the current folder, or for all jobs.
		if slices.Contains(r.Sources, "") || len(eventlogs) > 0 && len(r.Sources) == len(args) {
			return jobspec.Usagef("a source is empty; give a job's id, or a folder with jobs' histories")
		}
		if err := r.ResolveFolders(); err != nil {
			return err
		}
		return run(command, &r)
	})
	flags := command.Flags()
	flags.StringArrayVar(&eventlogs, "eventlogs", nil, "more jobs' ids or histories' `PATHS`, with commas between them")
	flags.StringVar(&r.LocalFolder, "local_folder", "",
		"make the report's folder in this `FOLDER` (default $"+reporter.OutputVariable+", or else here)")
	flags.StringVar(&r.RemoteFolder, "remote_folder", "",
		"copy the report's folder into this `FOLDER`, such as s3://bucket/reports")
	command.ValidArgsFunction = func(
		command *cobra.Command, _ []string, word string,
	) ([]string, cobra.ShellCompDirective) {
		if !strings.ContainsAny(word, "/.") {
			if ids, directive := completeJobID(command, nil, word); len(ids) > 0 {
				return ids, directive
			}
		}
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	return command
}

// splitSources splits a list at its commas, except for those in a pattern such as {a,b}.
func splitSources(list string) (sources []string) {
	depth := 0
	isSeparator := func(r rune) bool {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
		}
		return r == ',' && depth <= 0
	}
	for source := range strings.FieldsFuncSeq(list, isSeparator) {
		sources = append(sources, strings.TrimSpace(source))
	}
	return sources
}
