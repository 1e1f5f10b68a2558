package convert

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/tfrecord"
)

func (c *conversion) planText(ctx context.Context, work *plan, seen *detect.FullInference) error {
	mayBeImages := c.needsImages() || !seen.HasHeader() && len(c.Strings) == 0
	isText := func(name string) bool { return slices.Contains(c.Strings, name) }
	columns, remarks, err := seen.Columns(isText)
	labelled := withLabel(columns, c.partitions.besideText(columns, isText), func(column detect.Column) string {
		return column.Name
	})
	if err == nil && mayBeImages && (c.needsImages() || len(labelled) == 1+mnistPixels || seen.IsLabelledList()) {
		work.features, err = imageColumns(labelled, seen)
		if err == nil {
			if seen.SeemsLabelledLast() && !seen.HasHeader() && len(labelled) == len(columns) &&
				work.rows() > mnistClasses {
				c.warn("the first column is taken for the label, but it is always 0; " +
					"if the label is the last, move it to the front")
			}
			return c.planImages(ctx, work)
		}
		if !c.needsImages() {
			err = nil
		}
	}
	if c.Format == CSV && !c.needsImages() {
		// Cells keep their spelling.
		isText = func(string) bool { return true }
		columns, remarks, err = seen.Columns(isText)
	}
	if err != nil {
		return err
	}
	// Without a header, the partition columns would lose their names.
	partitions := c.partitions.besideText(columns, isText)
	columns = append(columns, partitions...)
	for _, name := range c.Strings {
		if !slices.ContainsFunc(columns, func(column detect.Column) bool { return column.Name == name }) {
			return noColumnError(name)
		}
	}
	for _, remark := range remarks {
		c.warn(remark)
	}
	return c.planColumns(work, columns, seen.HasHeader() || len(partitions) > 0)
}

func noColumnError(name string) error {
	return fmt.Errorf("--strings names %q, but there is no such column; `treadle schema` prints their names", name)
}

func variableLengthError(name string) error {
	return fmt.Errorf("feature %q has a variable length, but CSV rows have a fixed one; "+
		"use --format parquet or tfrecord, or `treadle cat` for JSON Lines", name)
}

// planColumns decodes a column with gaps twice, with two defaults. A cell is missing where the two differ.
func (c *conversion) planColumns(work *plan, columns []detect.Column, hasHeader bool) error {
	var read, twins, written []batch.Feature
	var withGaps []string
	for _, column := range columns {
		feature := column.Feature
		if feature.DType == batch.String && !feature.Ragged {
			column.HasGaps = c.Format == Parquet // only that tells a null from an empty string
		}
		written = append(written, batch.Feature{
			Name: feature.Name, DType: feature.DType, Ragged: column.HasGaps || feature.Ragged,
		})
		if feature.DType == batch.Bool && c.Format != Parquet {
			c.warnOnce("bools", fmt.Sprintf(
				"an Example has no bools, so columns such as %q become 1 and 0; --strings keeps a column's text",
				feature.Name))
		}
		if column.HasGaps {
			twin := feature
			feature.Default = [][]byte{make([]byte, feature.DType.Size())}
			twin.Default = [][]byte{make([]byte, feature.DType.Size())}
			twin.Default[0][0] = 1
			twins, withGaps = append(twins, twin), append(withGaps, feature.Name)
		}
		read = append(read, feature)
	}
	work.features = [][]batch.Feature{slices.Concat(read, twins)}
	to, err := c.newOutput("", written, hasHeader, withGaps...)
	if len(twins) > 0 {
		to.fill = fillAroundGaps
	}
	if c.Format == TFRecord {
		to.check = c.floatCheck(read, keepText)
	}
	work.outputs = []output{to}
	return err
}

func fillAroundGaps(into *batch.Builder, from []batch.Values, row int) (err error) {
	twins := from[len(into.Columns):]
	for i := range into.Columns {
		column, index := &into.Columns[i], row
		if from[i].Ragged {
			if err := copyList(into, column, &from[i], row); err != nil {
				return err
			}
			continue
		}
		value := valueAt(&from[i], row)
		if column.Ragged {
			isMissing := !bytes.Equal(value, valueAt(&twins[0], row))
			twins = twins[1:]
			column.StartRow(row)
			if isMissing {
				continue
			}
			index, err = column.Extend(row, 1)
			if err != nil {
				return err
			}
		}
		if column.DType == batch.String {
			into.SetString(column, index, value)
		} else {
			copy(column.Data[index*len(value):], value)
		}
	}
	return nil
}

func valueAt(values *batch.Values, index int) []byte {
	if values.DType == batch.String {
		return values.Bytes(index)
	}
	return values.Raw(index, index+1)
}

func copyList(into *batch.Builder, column *batch.Column, from *batch.Values, row int) error {
	first, end := from.Row(row)
	column.StartRow(row)
	index, err := column.Extend(row, end-first)
	switch {
	case err != nil:
	case column.DType == batch.String:
		for item := range end - first {
			into.SetString(column, index+item, from.Bytes(first+item))
		}
	default:
		copy(column.Data[index*column.DType.Size():], from.Raw(first, end))
	}
	return err
}

var payloads = []batch.Feature{{Name: scan.RawFeature, DType: batch.String}}

func (c *conversion) planExamples(ctx context.Context, work *plan, profiled *profile) (err error) {
	seen := &profiled.examples
	features, err := seen.Features()
	partitions := c.partitions.besideRecords(features, c.Strings)
	if c.copiesRecords() {
		work.features = [][]batch.Feature{payloads}
		work.isImages = isMNIST(features)
		if len(partitions) > 0 && err == nil && !profiled.isOpaque && c.Reading.Format != scan.RawTFRecord {
			return c.planAppending(work, partitions)
		}
		work.outputs = []output{{path: c.partPath(""), open: c.openPlain, encode: appendPayloads}}
		return nil
	}
	if c.Reading.Format == scan.RawTFRecord {
		features = payloads
	} else if err != nil {
		return err
	}
	labelled := withLabel(features, partitions, func(feature batch.Feature) string { return feature.Name })
	if c.Format == TFRecord || c.needsImages() || isMNIST(labelled) {
		work.features, err = imageFeatures(labelled)
		if err == nil {
			err = c.planImages(ctx, work)
		}
		// Labels that are not one-hot are just more columns.
		if c.Format == TFRecord || c.needsImages() || !errors.As(err, new(labelError)) {
			return err
		}
	}
	var withGaps []string
	for _, feature := range slices.Concat(features, partitions) {
		isPartition := slices.ContainsFunc(partitions, func(key batch.Feature) bool { return key.Name == feature.Name })
		if feature.Ragged && (isPartition || seen.HoldsAtMostOne(feature.ExampleKey())) {
			withGaps = append(withGaps, feature.Name)
		} else if feature.Ragged && c.Format == CSV {
			return variableLengthError(feature.Name)
		}
	}
	features, hasHeader := inColumnOrder(features)
	features = slices.Concat(features, partitions)
	to, err := c.newOutput("", features, hasHeader || len(partitions) > 0, withGaps...)
	if c.Format == CSV {
		to.check = c.textCheck(features)
	}
	work.features = [][]batch.Feature{features}
	work.outputs = []output{to}
	work.isImages = false
	return err
}

func appendPayloads(dst, finished []byte, from, to int) ([]byte, error) {
	records := batch.ValuesOf(payloads, finished)[0]
	for row := from; row < to; row++ {
		dst = tfrecord.Append(dst, records.Bytes(row))
	}
	return dst, nil
}

// inColumnOrder restores CSV that had no header, whose columns have been named by their numbers.
func inColumnOrder(features []batch.Feature) (_ []batch.Feature, hasHeader bool) {
	numbered := slices.SortedFunc(slices.Values(features), func(a, b batch.Feature) int {
		return cmp.Or(len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
	})
	for i, feature := range numbered {
		if feature.Name != "column_"+strconv.Itoa(i) || len(feature.Shape) > 0 {
			return features, true
		}
	}
	return numbered, false
}

// newOutput writes parts into a folder within each set's own. withGaps names the ragged features that are one value
// or none, rather than lists.
func (c *conversion) newOutput(
	folder string, features []batch.Feature, hasHeader bool, withGaps ...string,
) (output, error) {
	to := output{path: c.partPath(folder), features: features}
	for i := range features {
		column := encode.ColumnOf(&features[i])
		if slices.Contains(withGaps, column.Name) {
			column.HasGaps = true
			column.Lists--
		}
		to.schema = append(to.schema, column)
	}
	err := c.setEncoder(&to, hasHeader)
	return to, err
}

func (c *conversion) setEncoder(to *output, hasHeader bool) error {
	format := c.Format
	if format == CSV2 {
		format = encode.CSV
	}
	encoder, err := encode.Options{
		HasGaps: true, IsLabelled: c.Format == CSV2, OmitsHeader: !hasHeader,
		Schema: to.schema, Compression: c.Compression, Twinned: to.twinned, QuotesEmpty: to.quotesEmpty,
	}.New(format, to.features)
	if err != nil {
		return err
	}
	to.encode = encoder.Append
	to.open = func(_ set, file io.Writer) (io.WriteCloser, error) { return encoder.NewWriter(file) }
	return nil
}

func (c *conversion) openPlain(_ set, file io.Writer) (io.WriteCloser, error) {
	return encode.NewRecordWriter(file, c.Compression, nil)
}

// partPath names parts as Spark does.
func (c *conversion) partPath(folder string) func(set, int) string {
	pattern := "part-%05d"
	if c.Format == TFRecord {
		pattern = "part-r-%05d"
	}
	return func(of set, part int) string { return path.Join(of.name, folder, fmt.Sprintf(pattern, part)) }
}
