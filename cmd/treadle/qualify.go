package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/advice/qualify"
	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/advice/reporter"
)

func newQualifyCommand() *cobra.Command {
	var options qualify.Options
	command := newReportCommand(func(command *cobra.Command, r *reporter.Reporter) error {
		return runQualify(command.Context(), r, options)
	})
	command.Use, command.Short = "qualify [ID|PATH...]", "Rank jobs by whether GPUs would pay"
	command.Long = `Rank jobs by whether GPUs would pay. Without ids or folders of histories, it reads all your jobs.

A run on CPUs gives a ceiling on its speed-up, and with your prices the speed-up that breaks even.
An estimate needs a run of the same name and script on GPUs, or --speedup. No factor is made up.`
	command.Example = `  treadle qualify --cpu_price 0.05 --gpu_price 0.90
  treadle qualify --eventlogs hdfs:///history --speedup ranker=6 --filter_apps ALL`
	command.PreRunE = func(*cobra.Command, []string) error { return options.Check() }

	flags := command.Flags()
	flags.Float64Var(&options.VCore, "cpu_price", 0, "the `PRICE` of one vcore for an hour, in any currency")
	flags.Float64Var(&options.Gigabyte, "memory_price", 0,
		"the `PRICE` of one GB for an hour, if --cpu_price does not cover it")
	flags.Float64Var(&options.GPU, "gpu_price", 0,
		"the `PRICE` of one GPU for an hour, on top of its task's vcores and memory")
	flags.Float64Var(&options.CPUDiscount, "cpu_discount", 0, "the `PERCENT` off a run without GPUs")
	flags.Float64Var(&options.GPUDiscount, "gpu_discount", 0, "the `PERCENT` off a run with GPUs")
	flags.Float64Var(&options.GlobalDiscount, "global_discount", 0, "the `PERCENT` off both")
	flags.Float64Var(&options.GPUsPerWorker, "gpus_per_worker", 1, "the `NUMBER` of GPUs that each worker would get")
	flags.StringArrayVar(&options.Speedups, "speedup", nil,
		"how many times as fast a model computes on GPUs, as `[NAME=|ID=]FACTOR`")
	flags.StringSliceVar(&options.Pairs, "pair", nil, "two runs of the same work, as `CPU_ID=GPU_ID`")
	flags.Float64Var(&options.Frequency, "monthly_frequency", 0,
		"the `RUNS` of each job in a month (default from the histories)")
	flags.Float64Var(&options.StrongSavings, "strong_savings", qualify.DefaultStrongSavings,
		"the `PERCENT` of savings from which a job is Strongly Recommended")
	flags.StringVar(&options.Filter, "filter_apps", "",
		"the ranking's `FILTER`: SAVINGS, SPEEDUPS or ALL (default the first that leaves a job)")
	flags.IntVarP(&options.Limit, "limit", "n", 20, "print `N` rows of each table; 0 prints all")
	completeFlag(command, "filter_apps", qualify.Filters...)
	return command
}

func runQualify(ctx context.Context, r *reporter.Reporter, options qualify.Options) error {
	measured, unread, err := reporter.ReadHistories(ctx, r, qualify.Measure)
	if err != nil {
		return err
	}
	ranking, err := qualify.Rank(measured, options)
	if err != nil {
		return err
	}
	data, err := report.JSON("treadle-qualification", 1, struct {
		*qualify.Ranking
		Unread []reporter.UnreadHistory `json:"unread"`
	}{ranking, unread})
	if err != nil {
		return err
	}
	const name = "qualification_summary"
	return r.Publish(ctx, "qual", name+".html", ranking.Document(reporter.UnreadSections(unread)...),
		report.File{Name: name + ".csv", Content: ranking.CSV()}, report.File{Name: name + ".json", Content: data})
}
