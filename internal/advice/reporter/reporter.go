package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

const (
	outputVariable = "RAPIDS_USER_TOOLS_OUTPUT_DIRECTORY"
	// historiesAtOnce bounds the memory too, since a summary is dropped once it has been digested.
	historiesAtOnce = 8
)

// A reporter is one run of a command that reads jobs' histories and writes a report.
type reporter struct {
	command *cobra.Command
	finder  *manage.Finder
	// sources are ids and paths. With none, all the user's jobs are read.
	sources                   []string
	localFolder, remoteFolder string
}

// An unreadHistory is one that a report goes without.
type unreadHistory struct {
	ID     string `json:"id"`
	Folder string `json:"folder"`
	Cause  string `json:"cause"`
}

func newReportCommand(run func(*reporter) error) *cobra.Command {
	var r reporter
	var eventlogs []string
	command := newFinderCommand(func(command *cobra.Command, finder *manage.Finder, args []string) error {
		r.command, r.finder, r.sources = command, finder, args
		for _, list := range eventlogs {
			r.sources = append(r.sources, splitSources(list)...)
		}
		// An unset variable in a script must not stand for the current folder, or for all jobs.
		if slices.Contains(r.sources, "") || len(eventlogs) > 0 && len(r.sources) == len(args) {
			return jobspec.Usagef("a source is empty; give a job's id, or a folder with jobs' histories")
		}
		if err := r.resolveFolders(); err != nil {
			return err
		}
		return run(&r)
	})
	flags := command.Flags()
	flags.StringArrayVar(&eventlogs, "eventlogs", nil, "more jobs' ids or histories' `PATHS`, with commas between them")
	flags.StringVar(&r.localFolder, "local_folder", "",
		"make the report's folder in this `FOLDER` (default $"+outputVariable+", or else here)")
	flags.StringVar(&r.remoteFolder, "remote_folder", "",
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

// splitSources leaves alone the commas of a pattern such as {a,b}.
func splitSources(list string) (sources []string) {
	depth := 0
	for source := range strings.FieldsFuncSeq(list, func(r rune) bool {
		switch r {
		case '{':
			depth++
		case '}':
			depth--
		}
		return r == ',' && depth <= 0
	}) {
		sources = append(sources, strings.TrimSpace(source))
	}
	return sources
}

func (r *reporter) resolveFolders() error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	r.localFolder = storage.Resolve(here, cmp.Or(r.localFolder, os.Getenv(outputVariable), here))
	if !storage.IsLocal(r.localFolder) {
		return jobspec.Usagef("--local_folder and %s take a folder on this machine; give %s as --remote_folder",
			outputVariable, r.localFolder)
	}
	if r.remoteFolder != "" {
		r.remoteFolder = storage.Resolve(here, r.remoteFolder)
	}
	return nil
}

func (r *reporter) warn(problem error) {
	r.command.PrintErrln("treadle: warning:", escape.Controls(problem.Error()))
}

// digestHistories gives what digest, which runs concurrently, makes of each job, in the sources' order.
// It warns of a history that it cannot read, and fails only if that leaves none.
func digestHistories[T any](r *reporter, digest func(manage.Record, *history.Summary) T) ([]T, []unreadHistory, error) {
	ctx := r.command.Context()
	records, err := r.finder.Records(ctx, r.sources, func(problem error) {
		r.warn(fmt.Errorf("some jobs may be missing: %w", problem))
	})
	if err != nil {
		return nil, nil, err
	}
	if len(records) == 0 {
		return nil, nil, errors.New(
			"you have no jobs here; give the folder of their histories, or --conf treadle.history.dir=FOLDER")
	}
	digests, failures := make([]T, len(records)), make([]error, len(records))
	var readers errgroup.Group
	readers.SetLimit(historiesAtOnce)
	for i, record := range records {
		readers.Go(func() error {
			var summary *history.Summary
			summary, failures[i] = record.Summary(ctx)
			if failures[i] == nil {
				digests[i] = digest(record, summary)
			}
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, nil, err
	}
	read, unread := digests[:0], []unreadHistory{}
	for i, record := range records {
		if failures[i] == nil {
			read = append(read, digests[i])
			continue
		}
		r.warn(fmt.Errorf("%s is left out: %w", record.ID, failures[i]))
		unread = append(unread, unreadHistory{record.ID, record.Folder, failures[i].Error()})
	}
	if len(read) == 0 {
		return nil, nil, errors.New("no job's history could be read")
	}
	return read, unread, nil
}

// unreadSections tell a page's reader what the warnings have told the terminal's.
func unreadSections(unread []unreadHistory) []report.Section {
	if len(unread) == 0 {
		return nil
	}
	table := report.Table{Columns: []report.Column{{Title: "App ID"}, {Title: "Cause", Wraps: true}}}
	for _, each := range unread {
		table.Rows = append(table.Rows, []report.Cell{report.Code(each.ID), report.Text(each.Cause)})
	}
	return []report.Section{{Title: "Histories that could not be read", PageOnly: true, Blocks: []report.Block{table}}}
}

// publish prints the document, and writes it as page, with the files, to a new folder whose name starts with prefix.
func (r *reporter) publish(prefix, page string, document report.Document, files ...report.File) error {
	store, err := r.finder.Storage()
	if err != nil {
		return err
	}
	ctx := r.command.Context()
	folder := report.NewFolder(prefix, time.Now(), append(files, report.File{Name: page, Content: document.HTML()}))
	// The files come first, since a reader of the output that stops early ends the process.
	local, err := folder.Write(ctx, store, r.localFolder)
	if err != nil {
		err = fmt.Errorf("the report's files cannot be written: %w; name another place with --local_folder", err)
	}
	_, printErr := io.WriteString(r.command.OutOrStdout(), document.Text())
	if err != nil {
		return err
	}
	r.command.PrintErrf("\ntreadle: the report is %s\n", escape.Controls(storage.Join(local, page)))
	return errors.Join(printErr, r.mirror(ctx, store, folder, local))
}

func (r *reporter) mirror(ctx context.Context, store *storage.Store, folder report.Folder, local string) error {
	if r.remoteFolder == "" {
		return nil
	}
	remote, err := folder.Write(ctx, store, r.remoteFolder)
	if err != nil {
		return fmt.Errorf("the report was not copied to --remote_folder, and is kept in %s: %w", local, err)
	}
	r.command.PrintErrf("treadle: its folder is copied to %s\n", escape.Controls(remote))
	return nil
}
