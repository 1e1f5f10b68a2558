package convert

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/format/example"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A profile says what kinds of values some rows hold. All sets share one, so that their dtypes agree.
type profile struct {
	// text is nil for TFRecords.
	text       *detect.FullInference
	examples   example.Inference
	hasRecords bool
	// isOpaque says that payloads which are copied are not all Examples of one schema.
	isOpaque bool
	// table is nil unless the files are tables. Then lengths has an entry for each of its columns.
	table   *table
	lengths []lengthRange
	// rows is set in the profile of one slice of records, which is then merged into that of all.
	rows recordSlice
}

type inputSize struct {
	rows       int
	bytes      int64
	rowsByFile map[string]int
}

// copiesRecords says that TFRecords would be written as they are, whatever they hold.
func (c *conversion) copiesRecords() bool { return c.Format == TFRecord && c.OneHot == nil }

// profileFiles is the first reading. It counts the files' rows, and adds their values to all.
func (c *conversion) profileFiles(ctx context.Context, files []storage.Info, all *profile) (inputSize, error) {
	profiles := startPipeline(ctx, func(ctx context.Context, submit submitter[profile]) error {
		records := c.newRecordReader(files, c.Reading, notice.NewLimiter(c.warn), all.table.read())
		defer records.Close()
		for {
			next, err := records.Next(ctx)
			if next.Len() == 0 {
				return err
			}
			if err := submit(func(into *profile) error { return c.profileRows(next, all.table, into) }); err != nil {
				return err
			}
		}
	})
	defer profiles.close()
	size := inputSize{rowsByFile: map[string]int{}}
	for {
		next, err := profiles.next()
		if next == nil {
			return size, err
		}
		rows := next.rows
		if err := c.mergeProfile(all, next); err != nil {
			return size, fmt.Errorf("%s: %w", rows.Path(), err)
		}
		size.rows += rows.Len()
		size.rowsByFile[rows.Path()] += rows.Len()
		size.bytes += rows.Bytes()
		c.progress.add(rows.Len())
	}
}

func (c *conversion) profileRows(rows recordSlice, of *table, into *profile) (err error) {
	format, isText := rows.Text()
	*into = profile{hasRecords: !isText, rows: rows}
	switch {
	case of != nil:
		into.lengths, err = of.measure(rows)
	case isText:
		into.text = detect.NewFullInference(format)
		for i := range rows.Len() {
			into.text.Add(rows.Record(i))
		}
	case c.copiesRecords() && len(c.partitions.columns) > 0:
		for i := 0; i < rows.Len() && !into.isOpaque; i++ {
			into.isOpaque = into.examples.Add(rows.Record(i)) != nil
		}
	case c.copiesRecords():
		_ = into.examples.Add(rows.Record(0)) // it only tells whether they are images, and any payload can be copied
	case c.Reading.Format != scan.RawTFRecord:
		for i := range rows.Len() {
			if err := into.examples.Add(rows.Record(i)); err != nil {
				return rows.ErrorAt(i, err)
			}
		}
	}
	return err
}

func (c *conversion) mergeProfile(all, next *profile) error {
	isFirst := all.text == nil && !all.hasRecords
	switch {
	case all.table != nil:
		all.lengths = mergeLengths(all.lengths, next.lengths)
		return nil
	case isFirst:
		all.text = next.text
		all.examples = next.examples
		all.hasRecords = next.hasRecords
		all.isOpaque = next.isOpaque
		return nil
	case all.hasRecords != next.hasRecords:
		return errors.New("of this file and the first, one is text and the other holds TFRecords; convert them apart")
	case all.text != nil:
		return all.text.Merge(next.text)
	case c.copiesRecords() && len(c.partitions.columns) > 0:
		all.isOpaque = all.isOpaque || next.isOpaque || all.examples.Merge(&next.examples) != nil
		return nil
	case c.copiesRecords():
		return nil
	default:
		return all.examples.Merge(&next.examples)
	}
}
