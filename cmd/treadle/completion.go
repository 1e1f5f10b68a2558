package main

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/manage"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	// completionTimeout is how long the shell may be kept waiting by a cluster that does not answer.
	completionTimeout      = 2 * time.Second
	maxEndedJobsToComplete = 20
)

// completeSubmit finds submit's flags among args, since cobra does not parse them.
func completeSubmit(_ *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
	flag, value, isValue := jobspec.OpenFlag(args, word)
	switch {
	case !isValue:
		return withDescriptions(jobspec.SuggestFlags(word)), cobra.ShellCompDirectiveNoFileComp
	case flag == "conf":
		return completeSetting(nil, nil, value)
	}
	return nil, cobra.ShellCompDirectiveDefault
}

func completeSetting(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
	if strings.Contains(word, "=") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	return withDescriptions(jobspec.SuggestKeys(word)), directive
}

func withDescriptions(suggestions []jobspec.Suggestion) (completions []string) {
	for _, each := range suggestions {
		completions = append(completions, cobra.CompletionWithDesc(each.Word, each.Help))
	}
	return completions
}

func completeJobID(
	command *cobra.Command, ids []string, word string,
) (completions []string, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	if len(ids) > 0 {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	var settings jobspec.Flags
	settings.Conf, _ = command.Flags().GetStringArray("conf") // every such command has both
	settings.ConfFile, _ = command.Flags().GetString("conf_file")
	finder, err := manage.NewFinder(ctx, settings)
	if err != nil {
		return nil, directive
	}
	defer finder.Close()
	// Local jobs are listed first, since a cluster that does not answer would use up the time.
	listing, _ := finder.ListLocal(ctx, maxEndedJobsToComplete) // part of the list is better than none
	// Only a local job's id starts with "l".
	if !strings.HasPrefix(word, "l") {
		if all, err := finder.List(ctx, maxEndedJobsToComplete); err == nil {
			listing = all
		}
	}
	for _, job := range listing.Jobs {
		if strings.HasPrefix(job.ID, word) {
			// A job's name is left out: shells differ in what they would make of its text.
			completions = append(completions, cobra.CompletionWithDesc(job.ID, string(job.State)))
		}
	}
	return completions, directive
}

// addCompletionCommand adds cobra's completion command, and corrects its script for fish, which would take
// --conf=KEY= for an option of fish's own `string split`.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	fish, _, err := root.Find([]string{"completion", "fish"})
	cobra.CheckErr(err)
	fish.RunE = func(*cobra.Command, []string) error {
		bare, _ := fish.Flags().GetBool("no-descriptions") // cobra gives each shell's command this flag
		var script strings.Builder
		if err := root.GenFishCompletion(&script, !bare); err != nil {
			return err
		}
		_, err := io.WriteString(fish.OutOrStdout(),
			strings.Replace(script.String(), `split --max 1 \t`, `split --max 1 -- \t`, 1))
		return err
	}
}

// completeFlag offers a fixed set of values for one of the command's flags.
func completeFlag(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag,
		cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
