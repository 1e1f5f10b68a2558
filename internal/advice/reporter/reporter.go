// Package reporter does what `treadle profile` and `treadle qualify` have in common: it reads jobs' histories, and
// prints and stores the report that a command makes of them. Start reading at [ReadHistories].
package reporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/advice/report"
	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/escape"
)

// OutputVariable names the default for --local_folder, as it does in the RAPIDS tools.
const OutputVariable = "RAPIDS_USER_TOOLS_OUTPUT_DIRECTORY"

// parallelReads bounds the memory too, since a summary is dropped once it has been analysed.
const parallelReads = 8

// A Reporter is one run of a command that reads jobs' histories and writes a report.
type Reporter struct {
	Finder *manage.Finder
	// Sources are ids and paths. With none, all the user's jobs are read.
	Sources []string
	// LocalFolder gets the report's folder, and RemoteFolder, if it is set, gets a copy.
	LocalFolder, RemoteFolder string
	Stdout, Stderr            io.Writer
}

// An UnreadHistory is one that a report leaves out, because it could not be read.
type UnreadHistory struct {
	ID     string `json:"id"`
	Folder string `json:"folder"`
	Cause  string `json:"cause"`
}

// ResolveFolders gives LocalFolder its default, and makes both folders absolute. It must be called before Publish.
func (r *Reporter) ResolveFolders() error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	r.LocalFolder = storage.Resolve(here, cmp.Or(r.LocalFolder, os.Getenv(OutputVariable), here))
	if !storage.IsLocal(r.LocalFolder) {
		return jobspec.Usagef("--local_folder and %s take a folder on this machine; give %s as --remote_folder",
			OutputVariable, r.LocalFolder)
	}
	if r.RemoteFolder != "" {
		r.RemoteFolder = storage.Resolve(here, r.RemoteFolder)
	}
	return nil
}

// Warn tells the user of a problem that does not stop the report.
func (r *Reporter) Warn(problem error) {
	r.printf("treadle: warning: %s\n", escape.Controls(problem.Error()))
}

func (r *Reporter) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Stderr, format, args...) // there is nowhere to report a failure
}

// ReadHistories returns what analyse makes of each job, in the order of the sources. It calls analyse concurrently. It
// warns of each history that it cannot read, and fails only if it can read none.
func ReadHistories[T any](
	ctx context.Context, r *Reporter, analyse func(*history.Summary) T,
) ([]T, []UnreadHistory, error) {
	histories, err := r.Finder.Histories(ctx, r.Sources, func(problem error) {
		r.Warn(fmt.Errorf("some jobs may be missing: %w", problem))
	})
	if err != nil {
		return nil, nil, err
	}
	if len(histories) == 0 {
		return nil, nil, errors.New(
			"you have no jobs here; give the folder of their histories, or --conf treadle.history.dir=FOLDER")
	}
	analyses, failures := make([]T, len(histories)), make([]error, len(histories))
	var readers errgroup.Group
	readers.SetLimit(parallelReads)
	for i, stored := range histories {
		readers.Go(func() error {
			var summary *history.Summary
			summary, failures[i] = stored.Summary(ctx)
			if failures[i] == nil {
				analyses[i] = analyse(summary)
			}
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, nil, err
	}
	read, unread := analyses[:0], []UnreadHistory{}
	for i, stored := range histories {
		if failures[i] == nil {
			read = append(read, analyses[i])
			continue
		}
		r.Warn(fmt.Errorf("%s is left out: %w", stored.ID, failures[i]))
		unread = append(unread, UnreadHistory{stored.ID, stored.Folder, failures[i].Error()})
	}
	if len(read) == 0 {
		return nil, nil, errors.New("no job's history could be read")
	}
	return read, unread, nil
}

// UnreadSections lists on the report's page the histories that the terminal got warnings about.
func UnreadSections(unread []UnreadHistory) []report.Section {
	if len(unread) == 0 {
		return nil
	}
	table := report.Table{Columns: []report.Column{{Title: "App ID"}, {Title: "Cause", Wraps: true}}}
	for _, each := range unread {
		table.Rows = append(table.Rows, []report.Cell{report.Code(each.ID), report.Text(each.Cause)})
	}
	return []report.Section{{Title: "Histories that could not be read", PageOnly: true, Blocks: []report.Block{table}}}
}

// Publish prints the document. It also writes the files, and the document under the name page, to a new folder whose
// name starts with prefix.
func (r *Reporter) Publish(
	ctx context.Context, prefix, page string, document report.Document, files ...report.File,
) error {
	store, err := r.Finder.Storage()
	if err != nil {
		return err
	}
	files = append(files, report.File{Name: page, Content: document.HTML()})
	folder := report.NewFolder(prefix, time.Now(), files)
	// The files come first, since a reader of the output that stops early ends the process.
	local, err := folder.Write(ctx, store, r.LocalFolder)
	if err != nil {
		err = fmt.Errorf("the report's files cannot be written: %w; name another place with --local_folder", err)
	}
	_, printErr := io.WriteString(r.Stdout, document.Text())
	if err != nil {
		return err
	}
	r.printf("\ntreadle: the report is %s\n", escape.Controls(storage.Join(local, page)))
	return errors.Join(printErr, r.copyToRemote(ctx, store, folder, local))
}

func (r *Reporter) copyToRemote(ctx context.Context, store *storage.Store, folder report.Folder, local string) error {
	if r.RemoteFolder == "" {
		return nil
	}
	remote, err := folder.Write(ctx, store, r.RemoteFolder)
	if err != nil {
		return fmt.Errorf("the report was not copied to --remote_folder, and is kept in %s: %w", local, err)
	}
	r.printf("treadle: its folder is copied to %s\n", escape.Controls(remote))
	return nil
}
