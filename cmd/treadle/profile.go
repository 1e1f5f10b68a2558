package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/advice/profile"
	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/advice/reporter"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

func newProfileCommand() *cobra.Command {
	var workerInfo string
	command := newReportCommand(func(command *cobra.Command, r *reporter.Reporter) error {
		if len(r.Sources) == 0 {
			return jobspec.Usagef("give a job's id, or a folder with jobs' histories; `treadle list` shows your jobs")
		}
		hardware, err := findHardware(command, r, workerInfo)
		if err != nil {
			return err
		}
		return writeProfiles(command.Context(), r, hardware)
	})
	command.Use = "profile ID|PATH..."
	command.Short = "Say where a job's time and memory went, and what to set"
	command.Long = `Say where a job's time and memory went: start-up, input wait, stragglers, idle GPUs, and peak
against request. It ends with --conf lines to paste, each with the measurement behind it.

Tasks are fitted to the nodes of --worker_info, or else to those of the live cluster, if there is
one. The report is also written to a new prof_ folder, as CSV, JSON and one web page.`
	command.Example = `  treadle profile application_1700000000000_0001
  treadle profile --eventlogs s3://bucket/history --worker_info worker_info.yaml`
	command.Flags().StringVar(&workerInfo, "worker_info", "",
		"fit tasks to the nodes in this YAML `FILE` of the RAPIDS tools")
	return command
}

// findHardware describes the nodes that tasks are fitted to. It returns nil if there is neither a --worker_info file
// nor a cluster that answers.
func findHardware(command *cobra.Command, r *reporter.Reporter, workerInfo string) (*profile.Hardware, error) {
	ctx := command.Context()
	if command.Flags().Changed("worker_info") {
		hardware, err := readWorkerInfo(ctx, r, workerInfo)
		if err != nil {
			return nil, jobspec.Usagef("--worker_info %s: %s", workerInfo, escape.Controls(err.Error()))
		}
		return hardware, nil
	}
	var hardware *profile.Hardware
	client, conf, err := r.Finder.ResourceManager()
	if client != nil {
		hardware, err = profile.FetchHardware(ctx, client, conf)
	}
	if err != nil && ctx.Err() == nil {
		r.Warn(fmt.Errorf("tasks are not fitted to the cluster's nodes: %w", err))
	}
	return hardware, nil
}

func readWorkerInfo(ctx context.Context, r *reporter.Reporter, path string) (*profile.Hardware, error) {
	store, err := r.Finder.Storage()
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	content, err := store.ReadFile(ctx, storage.Resolve(here, path))
	if err != nil {
		return nil, err
	}
	return profile.ParseWorkerInfo(path, content)
}

func writeProfiles(ctx context.Context, r *reporter.Reporter, hardware *profile.Hardware) error {
	profiles, unread, err := reporter.ReadHistories(ctx, r, func(job *history.Summary) *profile.Profile {
		return profile.Of(job, hardware)
	})
	if err != nil {
		return err
	}
	data, err := report.JSON("treadle-profile", 1, struct {
		Hardware *profile.Hardware        `json:"hardware"`
		Jobs     []*profile.Profile       `json:"jobs"`
		Unread   []reporter.UnreadHistory `json:"unread"`
	}{hardware, profiles, unread})
	if err != nil {
		return err
	}
	document := profile.Document(profiles, hardware)
	files := append(profile.Tables(profiles),
		report.File{Name: "profiling_summary.json", Content: data},
		report.File{Name: "profiling_summary.log", Content: profile.Log(document)})
	document.Sections = append(document.Sections, reporter.UnreadSections(unread)...)
	return r.Publish(ctx, "prof", "profiling_summary.html", document, files...)
}
