package convert

import (
	"context"
	"fmt"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// countClasses reads every label to find the number of classes. That also checks the labels that are one-hot.
func (c *conversion) countClasses(ctx context.Context, work *plan) (classes int, _ error) {
	last := work.features[len(work.features)-1]
	label := last[len(last)-1:]
	classes = label[0].Width()
	if classes == 1 {
		classes = mnistClasses
	}
	read := label
	if work.isTable {
		read = last
	}
	// Each slice of rows is encoded as its greatest label, in two bytes.
	labels := &plan{features: [][]batch.Feature{read}, outputs: []output{{
		check: func(from []batch.Values, row int) error {
			class, err := labelOf(&from[len(read)-1], row)
			if err == nil && (class < 0 || class >= maxClasses) {
				err = labelError{
					fmt.Errorf("the label %d cannot be one-hot, which takes labels from 0 to %d", class, maxClasses-1),
				}
			}
			return err
		},
		encode: func(dst, finished []byte, from, to int) ([]byte, error) {
			values, greatest := batch.ValuesOf(read, finished), int64(0)
			for row := from; row < to; row++ {
				class, _ := labelOf(&values[len(read)-1], row)
				greatest = max(greatest, class)
			}
			return append(dst, byte(greatest), byte(greatest>>8)), nil
		},
	}}}
	c.progress.start("reading labels", work.rows())
	for _, each := range work.sets {
		each.inputs = each.inputs[len(each.inputs)-1:]
		converted := convertSet(ctx, labels, each, 1)
		next, err := converted.next()
		for ; next != nil; next, err = converted.next() {
			classes = max(classes, 1+int(next.encoded[0][0])+int(next.encoded[0][1])<<8)
			c.progress.add(next.rows)
		}
		converted.close()
		if err != nil {
			return 0, err
		}
	}
	return classes, nil
}

// A labelError is about a row's label, which may come from another file than its image.
type labelError struct{ error }

func numberAt(values *batch.Values, index int) (_ int64, isWhole bool) {
	if !values.DType.IsFloat() {
		return values.Int(index), true
	}
	value := values.Float(index)
	return int64(value), value == math.Trunc(value) && math.Abs(value) < 1<<63
}

// labelOf returns a row's label, which is stored as one number or as a one-hot vector.
func labelOf(labels *batch.Values, row int) (label int64, _ error) {
	first, end := labels.Row(row)
	if end-first == 1 {
		label, isWhole := numberAt(labels, first)
		if !isWhole {
			return 0, labelError{fmt.Errorf("the label %g is not an integer", labels.Float(first))}
		}
		return label, nil
	}
	ones, others := 0, 0
	for index := first; index < end; index++ {
		if value, isWhole := numberAt(labels, index); isWhole && value == 1 {
			label, ones = int64(index-first), ones+1
		} else if !isWhole || value != 0 {
			others++
		}
	}
	if ones != 1 || others > 0 {
		return 0, labelError{
			fmt.Errorf("the label has %d values, but is not one-hot: a single 1 among zeros", end-first),
		}
	}
	return label, nil
}

// fillNumber and fillOneHot write the first column, and fillImage the last.
func fillNumber(into *batch.Builder, from []batch.Values, row int) error {
	label, err := labelOf(&from[labelAt], row)
	if least, greatest := into.Columns[0].DType.Range(); label < least || label > greatest {
		return labelError{fmt.Errorf("the label %d does not fit the bytes of an IDX file", label)}
	}
	into.Columns[0].SetInt(row, label)
	return err
}

func fillOneHot(into *batch.Builder, from []batch.Values, row int) error {
	column := &into.Columns[0]
	label, err := labelOf(&from[labelAt], row)
	classes := column.Width()
	if label < 0 || label >= int64(classes) {
		return errChanged
	}
	for class := range classes {
		column.SetInt(row*classes+class, 0)
	}
	column.SetInt(row*classes+int(label), 1)
	return err
}
