// Package tables lays out what `treadle list`, `treadle status` and `treadle stats` print.
package tables

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/client/manage"
	"github.com/treadle-ml/treadle/internal/client/terminal"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/text/escape"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// Jobs returns a table with a row for each job.
func Jobs(jobs []manage.Overview) string {
	rows := [][]string{{"ID", "STATE", "SUBMITTED", "TIME", "QUEUE", "NAME"}}
	for _, job := range jobs {
		rows = append(rows, []string{
			job.ID, describeState(job), describeTime(job.Submitted), describeElapsed(job), job.Queue, job.Name,
		})
	}
	return align(rows)
}

// Status returns a job's details, tables of its tasks and its feeds, and then its latest notice or the summary of its
// failure.
func Status(s *manage.Status) string {
	state := describeState(s.Overview)
	if s.Stopping {
		state += ", stopping"
	}
	rows := [][]string{{"Job", s.ID}, {"Name", s.Name}, {"State", state}}
	for _, row := range [][]string{
		{"User", s.User},
		{"Queue", s.Queue},
		{"Submitted", describeTime(s.Submitted)},
		{"Time", describeElapsed(s.Overview)},
		{"Master", describeMaster(s)},
		{"Page", s.Page},
		{"TensorBoard", s.TensorBoard},
		{"History", s.History},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	text := align(rows)
	if len(s.Tasks) > 0 {
		rows = [][]string{{"TASK", "STATE", "HOST", "CONTAINER", "RESTARTS", "EXIT", "USAGE"}}
		for _, t := range s.Tasks {
			rows = append(rows, []string{
				t.Task.String(), string(t.State), t.Host, t.Container, strconv.Itoa(t.Restarts), describeExit(t.Exit),
				describeUsage(t.Usage),
			})
		}
		text += "\n" + align(rows)
	}
	closing := s.Notice
	if s.Failure != nil || len(s.Shortfalls) > 0 {
		closing = s.Summary()
	}
	if len(s.Feeds) > 0 {
		text += "\n" + tabulateFeeds(s.Feeds)
	}
	if notes := terminal.FeedNotes(s.Feeds, closing); len(notes) > 0 {
		text += "\n" + strings.Join(notes, "\n") + "\n"
	}
	if closing != "" {
		text += "\n"
		for line := range strings.SplitSeq(closing, "\n") {
			text += escape.Controls(line) + "\n"
		}
	}
	return text
}

func tabulateFeeds(feeds []account.Feed) string {
	rows := [][]string{{"FEED", "PROGRESS", "ROWS", "REPEATED", "UNDELIVERED"}}
	for _, feed := range feeds {
		undelivered := humanize.Comma(feed.UndeliveredRows)
		if feed.UndeliveredRows > 0 {
			undelivered = "about " + undelivered
		}
		rows = append(rows, []string{
			feed.Name, describeProgress(feed.Progress), humanize.Comma(feed.Rows), humanize.Comma(feed.RepeatedRows),
			undelivered,
		})
	}
	return align(rows)
}

// describeProgress keeps 100% for a feed that is done.
func describeProgress(progress float64) string {
	if progress < 1 {
		progress = min(progress, 0.99)
	}
	return fmt.Sprintf("%.0f%%", 100*progress)
}

func describeMaster(s *manage.Status) string {
	if s.Attempt > 1 && s.Host != "" {
		return fmt.Sprintf("%s, attempt %d", s.Host, s.Attempt)
	}
	return s.Host
}

func describeTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func describeElapsed(job manage.Overview) string {
	if elapsed := job.Elapsed(); elapsed > 0 {
		return elapsed.Round(time.Second).String()
	}
	return ""
}

func describeExit(exit *history.Exit) string {
	if exit == nil {
		return ""
	}
	return cmp.Or(exit.Signal, strconv.Itoa(exit.Code))
}

func describeUsage(usage *history.Usage) string {
	if usage == nil {
		return ""
	}
	text := fmt.Sprintf("peak %d MB, CPU %.1fs", usage.PeakMemoryMB, usage.CPUSeconds)
	if usage.GPUPercent > 0 || usage.PeakGPUMemoryMB > 0 {
		text += fmt.Sprintf(", GPU %.0f%% and %d MB", usage.GPUPercent, usage.PeakGPUMemoryMB)
	}
	return text
}

func align(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(escape.Controls(cell), "-")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t")) // a Builder never fails
	}
	_ = columns.Flush()
	return text.String()
}

func describeState(o manage.Overview) string {
	if o.MissingParts > 0 {
		return fmt.Sprintf("%s, %s missing", o.State, plural.Count(o.MissingParts, "part"))
	}
	return string(o.State)
}
