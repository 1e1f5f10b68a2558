package example

import (
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

var (
	errMissing     = errors.New("the record has no value for it; check its name, or give it a default")
	errMissingList = errors.New(
		"the record has no feature list of that name; check the name, or say allow_missing=True")
	errEmpty = errors.New(
		"its list is empty, and a FixedLenFeature's default fills only a missing one; treadle.Feature's fills both")
	errIsList = errors.New("it is a feature list of a SequenceExample; " +
		"read it with shape=[None, None] or a FixedLenSequenceFeature, " +
		"or wrap a VarLenFeature or RaggedFeature in treadle.FeatureList")
	errIsFlat = errors.New("it is a flat list, not a feature list of a SequenceExample; give it one None in its shape")
	errInBoth = errors.New("the record has both a context feature and a feature list of that name; " +
		"pick one with treadle.Context or treadle.FeatureList")
)

// onlyInLists says that the record has the key as a feature list, which must not pass for a missing feature.
func (d *decoder) onlyInLists(i int, column *batch.Column) bool {
	return d.hasLists && d.lists[i] != nil && len(d.values[i]) == 0 && column.Place != batch.InContext
}

func (d *decoder) setFixed(i int, into *batch.Builder, row int) error {
	column, width := &into.Columns[i], d.widths[i]
	if err := d.list.read(d.values[i]); err != nil {
		return err
	}
	if !d.list.fits(column) {
		return d.list.kindError(column)
	}
	switch {
	case d.list.count == 1 && width == 1 && d.list.kind == bytesList:
		into.SetString(column, row, d.list.parts[0])
		return nil
	case d.list.count == width:
		return d.list.store(into, column, row*width)
	case d.list.count > 0:
		return fmt.Errorf("the record has %d values, but shape %v needs %d", d.list.count, column.Shape, width)
	case d.onlyInLists(i, column):
		return errIsList
	// A Feature of no kind is missing to parse_example, but empty to parse_sequence_example.
	case column.Strict && (d.list.kind != 0 || column.Place == batch.InContext && d.values[i] != nil):
		return errEmpty
	case len(column.Default) == 0:
		return errMissing
	}
	for element := range width {
		into.SetDefault(column, row*width+element)
	}
	return nil
}

func (d *decoder) setRagged(i int, into *batch.Builder, row int) error {
	column := &into.Columns[i]
	inContext, inLists := len(d.values[i]) > 0, d.hasLists && d.lists[i] != nil
	column.StartRow(row)
	switch anywhere := column.Place == batch.Anywhere; {
	case anywhere && column.Nested && inContext && !inLists:
		return errIsFlat
	case column.Place == batch.InLists || anywhere && (column.Nested || !inContext):
		return d.setSteps(i, into, row)
	case anywhere && inLists:
		return errInBoth
	case d.onlyInLists(i, column):
		return errIsList
	default:
		return d.addItems(d.values[i], into, column, row, d.widths[i])
	}
}

func (d *decoder) setSteps(i int, into *batch.Builder, row int) (err error) {
	column, steps := &into.Columns[i], d.lists[i]
	if d.listsMalformed {
		return errMalformed
	}
	if steps == nil && column.Required {
		return errMissingList
	}
	for index := 0; len(steps) > 0; {
		var tag uint64
		var step []byte
		tag, step, steps = nextField(steps)
		switch {
		case tag == 0:
			return errMalformed
		case tag != firstField:
			continue
		case column.Nested:
			err = d.addItems(step, into, column, row, d.widths[i])
		default:
			err = d.addItem(step, into, column, row, d.widths[i])
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", index, err)
		}
		index++
	}
	return nil
}

// addItems cuts a Feature message into any number of items of the column's shape.
func (d *decoder) addItems(feature []byte, into *batch.Builder, column *batch.Column, row, width int) error {
	if err := d.list.read(feature); err != nil {
		return err
	}
	if !d.list.fits(column) {
		return d.list.kindError(column)
	}
	items := d.list.count
	if width > 1 {
		items /= width
		if items*width != d.list.count {
			return fmt.Errorf("the record has %d values, but items of shape %v need a multiple of %d",
				d.list.count, column.Shape, width)
		}
	}
	first, err := column.Extend(row, items)
	if err != nil {
		return err
	}
	return d.list.store(into, column, first)
}

// addItem takes a step that is exactly one item. Any other would shift the steps after it.
func (d *decoder) addItem(step []byte, into *batch.Builder, column *batch.Column, row, width int) error {
	first, err := column.Extend(row, 1)
	if err != nil || width == 1 && setScalar(step, column, first) {
		return err
	}
	if err := d.list.read(step); err != nil {
		return err
	}
	if !d.list.fits(column) {
		return d.list.kindError(column)
	}
	if d.list.count != width {
		return fmt.Errorf(
			"it has %d values, but a step of shape %v needs %d; steps that vary in length need shape=[None, None]",
			d.list.count, column.Shape, width)
	}
	return d.list.store(into, column, first)
}
