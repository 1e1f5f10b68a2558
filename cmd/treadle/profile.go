package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/advice/profile"
	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

func newProfileCommand() *cobra.Command {
	var workerInfo string
	command := newReportCommand(func(r *reporter) error {
		if len(r.sources) == 0 {
			return jobspec.Usagef("give a job's id, or a folder with jobs' histories; `treadle list` shows your jobs")
		}
		hardware, err := findHardware(r, workerInfo)
		if err != nil {
			return err
		}
		return writeProfiles(r, hardware)
	})
	command.Use = "profile ID|PATH..."
	command.Short = "Say where a job's time and memory went, and what to set"
	command.Long = `Say where a job's time and memory went: start-up, input wait, stragglers, idle GPUs, and peak
against request. It ends with --conf lines to paste, each with the measurement behind it.

Tasks are fitted to the nodes of --worker_info, or else to those of the live cluster, if there is
one. The same goes to a new prof_ folder as CSV, JSON and one web page.`
	command.Example = `  treadle profile application_1700000000000_0001
  treadle profile --eventlogs s3://bucket/history --worker_info worker_info.yaml`
	command.Flags().StringVar(&workerInfo, "worker_info", "",
		"fit tasks to the nodes in this YAML `FILE` of the RAPIDS tools")
	return command
}

// findHardware gives nil where there is neither a file nor a cluster that answers.
func findHardware(r *reporter, workerInfo string) (hardware *profile.Hardware, _ error) {
	if r.command.Flags().Changed("worker_info") {
		hardware, err := readWorkerInfo(r, workerInfo)
		if err != nil {
			return nil, jobspec.Usagef("--worker_info %s: %s", workerInfo, escape.Controls(err.Error()))
		}
		return hardware, nil
	}
	client, conf, err := r.finder.ResourceManager()
	if client != nil {
		hardware, err = profile.Survey(r.command.Context(), client, conf)
	}
	if err != nil && r.command.Context().Err() == nil {
		r.warn(fmt.Errorf("tasks are not fitted to the cluster's nodes: %w", err))
	}
	return hardware, nil
}

func readWorkerInfo(r *reporter, path string) (*profile.Hardware, error) {
	store, err := r.finder.Storage()
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	content, err := store.ReadFile(r.command.Context(), storage.Resolve(here, path))
	if err != nil {
		return nil, err
	}
	return profile.ParseWorkerInfo(path, content)
}

func writeProfiles(r *reporter, hardware *profile.Hardware) error {
	profiles, unread, err := digestHistories(r, func(_ manage.Record, job *history.Summary) *profile.Profile {
		return profile.Of(job, hardware)
	})
	if err != nil {
		return err
	}
	data, err := report.JSON("treadle-profile", 1, struct {
		Hardware *profile.Hardware  `json:"hardware"`
		Jobs     []*profile.Profile `json:"jobs"`
		Unread   []unreadHistory    `json:"unread"`
	}{hardware, profiles, unread})
	if err != nil {
		return err
	}
	document := profile.Document(profiles, hardware)
	files := append(profile.Tables(profiles),
		report.File{Name: "profiling_summary.json", Content: data},
		report.File{Name: "profiling_summary.log", Content: profile.Log(document)})
	document.Sections = append(document.Sections, unreadSections(unread)...)
	return r.publish("prof", "profiling_summary.html", document, files...)
}
