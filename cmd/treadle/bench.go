package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/treadle-ml/treadle/internal/client/bench"
	"github.com/treadle-ml/treadle/internal/data/inspect"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// A benchReport is what `treadle bench --json` prints.
type benchReport struct {
	Files         int    `json:"files"`
	Bytes         int64  `json:"bytes"`
	Format        string `json:"format"`
	Features      int    `json:"features"`
	VectorColumns int    `json:"vector_columns"`
	BatchSize     int    `json:"batch_size"`
	Shuffle       bool   `json:"shuffle"`
	Ordered       bool   `json:"ordered"`
	bench.Speed
	Baseline baseline `json:"tf_data"`
}

func newBenchCommand() *cobra.Command {
	const maxSeconds = 24 * 60 * 60
	var trial bench.Trial
	var seconds float64
	var asJSON bool
	command := newInspectCommand(func(command *cobra.Command, files inspect.Inspector) error {
		dataset, err := files.Examine(command.Context())
		if err != nil {
			return err
		}
		trial.Duration = time.Duration(seconds * float64(time.Second))
		speed, err := bench.Measure(command.Context(), files, dataset, trial)
		if err != nil {
			return err
		}
		report := benchReport{
			Files: len(dataset.Paths), Bytes: dataset.Bytes, Format: dataset.Format,
			Features: len(dataset.Features), VectorColumns: dataset.VectorColumns,
			BatchSize: trial.BatchSize, Shuffle: trial.Shuffle, Ordered: trial.Ordered, Speed: speed,
		}
		out := command.OutOrStdout()
		if !asJSON { // TensorFlow takes a while
			if _, err := io.WriteString(out, report.describeFeed()); err != nil {
				return err
			}
		}
		report.Baseline = measureBaseline(command.Context(), dataset, trial)
		if err := command.Context().Err(); err != nil {
			return err
		}
		if asJSON {
			return json.NewEncoder(out).Encode(report)
		}
		_, err = io.WriteString(out, report.describeBaseline())
		return err
	})
	command.Use, command.Short = "bench PATH…", "Measure how fast the feed reads these files, and what limits it"
	flags := command.Flags()
	flags.IntVar(&trial.BatchSize, "batch-size", 1024, "`N` rows in a batch")
	flags.IntVar(&trial.Threads, "threads", 0, "decode on `N` threads (default: the cores allowed)")
	flags.BoolVar(&trial.Shuffle, "shuffle", false, "mix files and rows")
	flags.BoolVar(&trial.Ordered, "ordered", false, "keep file order, as a Feed does by default")
	flags.Float64Var(&seconds, "seconds", 3, "how long to measure each side")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object")

	checkReading := command.Args
	command.Args = func(command *cobra.Command, paths []string) error {
		if trial.BatchSize < 1 || flags.Changed("threads") && trial.Threads < 1 {
			return errors.New("--batch-size and --threads must be at least 1")
		}
		if isInRange := seconds > 0 && seconds <= maxSeconds; !isInRange {
			return fmt.Errorf("--seconds must be above 0, and at most %d", maxSeconds)
		}
		return checkReading(command, paths)
	}
	return command
}

func (r benchReport) describeFeed() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Data     %s of %s, %.1f MB, as %s\n",
		plural.Count(r.Files, "file"), r.Format, float64(r.Bytes)/1e6, plural.Count(r.Features, "inferred feature"))
	if r.VectorColumns > 0 {
		fmt.Fprintf(&text, "         %d unnamed columns in runs of one number type are read as vectors\n",
			r.VectorColumns)
	}
	order := "ordered=False"
	if r.Shuffle {
		order = "shuffle=True"
	} else if r.Ordered {
		order = "ordered=True"
	}
	fmt.Fprintf(&text, "Feed     batch_size=%d, threads=%d, %s\n\n", r.BatchSize, r.Threads, order)
	fmt.Fprintf(&text, "Treadle  %s rows/s, %.0f MB/s read, %.1f cores busy\n",
		abbreviated(r.RowsPerSecond), r.MegabytesPerSecond, r.CoresBusy)
	for _, stage := range r.Stages {
		fmt.Fprintf(&text, "         %-15s %.2f of %.1f threads busy\n", stage.Name, stage.Busy, stage.Available)
	}
	fmt.Fprintf(&text, "Limit    %s: %s\n\n", r.Bottleneck, r.Recommendation)
	return text.String()
}

func (r benchReport) describeBaseline() string {
	if r.Baseline.Unavailable != "" {
		return "tf.data  not measured: " + r.Baseline.Unavailable + "\n"
	}
	return fmt.Sprintf("tf.data  %s rows/s, %.1f cores busy (%s)\n"+
		"Ratio    Treadle is %.1f times as fast, counting up to its batches in shared memory\n",
		abbreviated(r.Baseline.RowsPerSecond), r.Baseline.CoresBusy, r.Baseline.Pipeline,
		r.RowsPerSecond/r.Baseline.RowsPerSecond)
}

func abbreviated(rate float64) string {
	switch {
	case rate >= 1e6:
		return fmt.Sprintf("%.2fM", rate/1e6)
	case rate >= 1e3:
		return fmt.Sprintf("%.1fk", rate/1e3)
	default:
		return fmt.Sprintf("%.1f", rate)
	}
}
