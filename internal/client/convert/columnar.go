package convert

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/encode"
	"github.com/treadle-ml/treadle/internal/data/format"
)

const keepText = "; --strings keeps a column's text"

// asWritten gives a table's column the dtype that suits the output, and warns of all that this loses.
func (c *conversion) asWritten(column format.Column) format.Column {
	warn := func(text string) { c.warnOnce(text, fmt.Sprintf(text, column.Name)) }
	switch {
	case column.DType == 0:
		column.DType = batch.Float64
	case column.DType == batch.String && slices.Contains(c.Strings, column.Name):
		column.Meaning = batch.Meaning{}
	case c.Format == Parquet:
	case column.Kind == batch.Dates:
		warn("dates, such as %q, become numbers of days since 1970, as in a feed; --format parquet keeps them")
	case column.Kind == batch.Timestamps:
		warn("timestamps, such as %q, become microseconds since 1970, as in a feed; --format parquet keeps them")
	case column.Kind == batch.Times:
		warn("times, such as %q, become microseconds since midnight, as in a feed; --format parquet keeps them")
	case c.Format != TFRecord:
	case column.DType == batch.Bool:
		warn("an Example has no bools, so columns such as %q become 1 and 0")
	case column.Scale > 0:
		column.DType = batch.Float64
		warn("an Example has no decimals, so columns such as %q are rounded to float32" + keepText)
	case column.ExceedsInt:
		warn("columns such as %q become text, since the int64 of an Example cannot hold all their numbers")
	case column.Kind.IsNumberAsText():
		column.DType = batch.Int64
	}
	if column.HasNanoseconds {
		warn("times with nanoseconds, such as in %q, are rounded down to microseconds")
	}
	if column.HasNullLists && c.Format == Parquet {
		warn("null lists, such as in %q, become empty lists")
	} else if column.HasNullLists {
		warn("null lists, such as in %q, are written as empty lists are")
	}
	if column.IsFlattened && c.Format == Parquet {
		warn("structs, maps and vectors become plain columns and lists, such as %q")
	}
	return column
}

// twinDefaults returns two defaults that differ. The first is what a feed has for a null item.
func twinDefaults(dtype batch.DType) (own, twin [][]byte) {
	first, second := make([]byte, dtype.Size()), make([]byte, dtype.Size())
	second[0] = 1
	switch dtype {
	case batch.String:
		first = []byte{}
	case batch.Float32:
		binary.LittleEndian.PutUint32(first, math.Float32bits(float32(math.NaN())))
	case batch.Float64:
		binary.LittleEndian.PutUint64(first, math.Float64bits(math.NaN()))
	}
	return [][]byte{first}, [][]byte{second}
}

// planTable narrows the table's features to the lengths that the first reading has found.
func (c *conversion) planTable(ctx context.Context, work *plan, from *table, lengths []lengthRange) error {
	work.isTable = true
	images, err := tableImages(from, lengths)
	if err != nil && c.needsImages() {
		return err
	}
	isUsual := err == nil && c.Format != Parquet && isMNIST(images[0]) && images[0][labelAt].Width() == 1
	if isUsual || err == nil && (c.needsImages() || c.OneHot != nil) {
		work.features, from.features = images, images[0]
		return c.planImages(ctx, work)
	}
	to := output{path: c.partPath(""), quotesEmpty: true}
	var twins []batch.Feature
	for i, column := range from.columns {
		feature, length := from.features[i], lengths[i]
		switch {
		case column.Lists == 0 && length.least == 1:
			feature.Ragged = false
		case c.Format != CSV || column.Lists < 2 && length.most <= 1:
		case column.Lists == 1 && length.least == length.most:
			feature.Ragged, feature.Shape = false, []int{length.most}
		default:
			return variableLengthError(column.Name)
		}
		written := encode.Column{
			Name: column.Name, Type: column.DType.String(), Lists: column.Lists, Meaning: column.Meaning,
			HasGaps: feature.Ragged && column.Lists == 0,
		}
		if column.Kind == batch.Bytes {
			written.Type = encode.Binary
		}
		if column.HasNullItems {
			twin := feature
			_, twin.Default = twinDefaults(twin.DType)
			twins, to.twinned = append(twins, twin), append(to.twinned, twin.Name)
		}
		to.features, to.schema = append(to.features, feature), append(to.schema, written)
	}
	own := slices.Clip(to.features)
	switch c.Format {
	case CSV:
		to.check = c.textCheck(own)
		if len(own) == 1 && own[0].Ragged && own[0].DType == batch.String {
			c.warn(`a null in the only column is written as "", like an empty string, since readers skip blank rows`)
		}
	case TFRecord:
		to.check = allOf(c.floatCheck(own, ""), c.nullCheck(own, to.twinned))
	}
	to.features = slices.Concat(own, twins)
	err = c.setEncoder(&to, true)
	from.features = to.features
	work.features, work.outputs = [][]batch.Feature{to.features}, []output{to}
	return err
}

// tableImages returns the image and the label of a table that has those and no nulls.
func tableImages(from *table, lengths []lengthRange) ([][]batch.Feature, error) {
	var features []batch.Feature
	for i, column := range from.columns {
		feature := from.features[i]
		if i >= from.own && column.Name != "label" {
			continue // it stays a folder
		}
		if column.HasNullItems || column.Kind != "" {
			return nil, fmt.Errorf("%w, but some values of %q are null or not plain numbers", errNotImages, column.Name)
		}
		if length := lengths[i]; column.Lists < 2 && length.least == length.most && length.least > 0 {
			feature.Ragged = false
			if column.Lists == 1 {
				feature.Shape = []int{length.least}
			}
		}
		if feature.DType == batch.Int32 {
			feature.DType = batch.Int64
		}
		features = append(features, feature)
	}
	return imageFeatures(features)
}

// nullCheck warns of the null items that an Example has a stand-in for, and refuses the others.
func (c *conversion) nullCheck(features []batch.Feature, twinned []string) rowCheck {
	const topic = "null items"
	if len(twinned) == 0 {
		return nil
	}
	var places []int
	for _, name := range twinned {
		places = append(places, slices.IndexFunc(features, func(each batch.Feature) bool { return each.Name == name }))
	}
	return func(from []batch.Values, row int) error {
		for i, place := range places {
			column, twin := &from[place], &from[len(features)+i]
			for index, end := elementsOf(column, row); index < end; index++ {
				switch {
				case !encode.IsNull(column, twin, index):
				case !column.DType.IsFloat() && column.DType != batch.String:
					return fmt.Errorf("a list in %q has a null, which the integers of an Example cannot hold; "+
						"use --format parquet", column.Name)
				case !c.hasWarned(topic):
					c.warnOnce(topic, fmt.Sprintf("an Example's lists have no nulls, so those in columns such as %q "+
						"become NaN or empty strings", column.Name))
				}
			}
		}
		return nil
	}
}

func allOf(checks ...rowCheck) rowCheck {
	checks = slices.DeleteFunc(checks, func(check rowCheck) bool { return check == nil })
	return func(from []batch.Values, row int) (err error) {
		for _, check := range checks {
			err = errors.Join(err, check(from, row))
		}
		return err
	}
}
