// Package convert rewrites IDX, CSV, TFRecord and Parquet files as a folder of balanced parts.
//
// All but IDX are read twice. The first reading counts the rows and looks at every value, so
// that no later row can surprise the second, which writes. IDX files say as much in their headers.
//
//	sources ─► plan ─► decode and encode ─► hidden draft folder ─► destination
//	          plan.go  write.go             destination.go
//
// Start reading at [Run].
package convert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

// The formats that can be written.
const (
	CSV      = "csv"
	CSV2     = "csv2"
	TFRecord = "tfrecord"
	Parquet  = "parquet"
	IDX      = "idx"
)

const (
	// MaxShards keeps the parts' numbers to five digits, so that they sort by name.
	MaxShards = 100_000
	// imageShards is TensorFlowOnSpark's number of parts.
	imageShards = 10
	shardBytes  = 128 << 20
)

// Options say what to convert, and how.
type Options struct {
	// Sources and Destination are absolute.
	Sources     []string
	Destination string
	Format      string
	// Shards is the number of parts in each set, or 0 to choose it.
	Shards      int
	Compression codec.Compression
	Overwrite   bool
	// OneHot says how to write labels. If it is nil they are numbers, but TFRecords that stay TFRecords are copied.
	OneHot *bool
	// Strings names the columns that stay text in an Example or in Parquet.
	Strings []string
	Reading scan.Options

	Warn func(message string)
	// Progress gets a bar if it is a terminal.
	Progress io.Writer
}

// Validate refuses ways of writing that suit no files.
func (o *Options) Validate() error {
	switch {
	case !slices.Contains([]string{CSV, CSV2, TFRecord, Parquet, IDX}, o.Format):
		return fmt.Errorf("--format must be %s, %s, %s, %s or %s, not %q", CSV, CSV2, TFRecord, Parquet, IDX, o.Format)
	case o.Format == Parquet && o.Compression.Name == "zlib":
		return errors.New("--format parquet has no zlib; give --compression gzip, which compresses alike")
	case o.Shards < 0 || o.Shards > MaxShards:
		return fmt.Errorf("--shards must be between 1 and %d", MaxShards)
	case o.Format == IDX && o.Shards > 1:
		return errors.New("IDX has one file of images and one of labels; leave --shards out")
	case o.wantsOneHot() && (o.Format == CSV2 || o.Format == IDX):
		return fmt.Errorf("--format %s has one number for each label; leave --one-hot out", o.Format)
	default:
		return nil
	}
}

func (o *Options) wantsOneHot() bool { return o.OneHot != nil && *o.OneHot }

// needsImages says that the output can hold only images and labels, and no other table.
func (o *Options) needsImages() bool { return o.Format == CSV2 || o.Format == IDX || o.wantsOneHot() }

// Summary is what a conversion has written.
type Summary struct {
	Sets  []SetSummary
	Files int
	Bytes int64
}

// SetSummary has no name if the set is the only one.
type SetSummary struct {
	Name string
	Rows int
}

func (s Summary) String() string {
	var counts []string
	rows := 0
	for _, each := range s.Sets {
		rows += each.Rows
		counts = append(counts, fmt.Sprint(each.Name, " ", each.Rows))
	}
	text := plural.Count(rows, "row")
	if len(counts) > 1 {
		text += " (" + strings.Join(counts, ", ") + ")"
	}
	return fmt.Sprintf("%s in %s, %s", text, plural.Count(s.Files, "file"), humanize.Bytes(uint64(s.Bytes)))
}

type conversion struct {
	Options
	store      *storage.Store
	progress   *progressBar
	partitions partitions
	// warned has the topics of the warnings that have been given, so that none is repeated.
	warned sync.Map
}

// Run converts the sources, with options that have been validated. Until all of the new output is written, the
// destination keeps what it had.
func Run(ctx context.Context, store *storage.Store, options Options) (Summary, error) {
	c := &conversion{Options: options, store: store, progress: newProgressBar(options.Progress)}
	defer c.progress.finish()
	summary, err := c.run(ctx)
	if err != nil && ctx.Err() != nil && !errors.Is(err, errIncomplete) {
		return Summary{}, fmt.Errorf("interrupted; %s is as it was, so run the same command to start again",
			c.Destination)
	}
	return summary, err
}

func (c *conversion) run(ctx context.Context) (Summary, error) {
	files, err := c.findFiles(ctx)
	if err != nil {
		return Summary{}, err
	}
	target, err := c.openDestination(ctx, files)
	if err != nil {
		return Summary{}, err
	}
	work, err := c.makePlan(ctx, files)
	if err != nil {
		return Summary{}, err
	}
	summary, err := c.write(ctx, work, target)
	for c.retypeAsBinary(work, err) {
		summary, err = c.write(ctx, work, target)
	}
	return summary, target.finish(ctx, err)
}

func (c *conversion) warn(message string) { c.warnOnce(message, message) }

func (c *conversion) warnOnce(topic, message string) {
	if _, isWarned := c.warned.LoadOrStore(topic, true); !isWarned {
		c.progress.printAbove(func() { c.Warn(message) })
	}
}

func (c *conversion) hasWarned(topic string) bool {
	_, isWarned := c.warned.Load(topic)
	return isWarned
}
