package csv

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Hive's text has no quoting. It separates cells, the items of a list, and the parts of an item (such as a map's key
// and value) by control characters. The decoder splits lists into items, but not items into parts.
const (
	HiveDelimiter = "\x01"
	itemDelimiter = '\x02'
	partDelimiter = '\x03'
	HiveNull      = `\N`
)

// items yields the items of a list as they are written. An empty cell and a null have none.
func (d *Dialect) items(cell []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(cell) == 0 || string(cell) == HiveNull {
			return
		}
		start := 0
		for at := 0; at < len(cell); at++ {
			switch {
			case d.startsEscape(cell[at:]):
				at++
			case cell[at] == itemDelimiter:
				if !yield(cell[start:at]) {
					return
				}
				start = at + 1
			}
		}
		yield(cell[start:])
	}
}

// IsList says whether a cell is one of Hive's lists, of two items or more.
func (d *Dialect) IsList(cell []byte) bool {
	return d.Family == HiveFamily && bytes.IndexByte(cell, itemDelimiter) >= 0
}

// CheckLists refuses ragged features, unless the dialect is Hive's, which has lists.
func (d *Dialect) CheckLists(targets []Target, features []batch.Feature) error {
	for _, wanted := range targets {
		if feature := &features[wanted.Feature]; feature.Ragged && d.Family != HiveFamily {
			return fmt.Errorf(`feature %q has a variable length, but CSV rows have a fixed one; `+
				`give it a shape, or dialect="hive" for lists with Ctrl-B`, feature.Name)
		}
	}
	return nil
}

func (d *decoder) decodeList(cell []byte, into *batch.Builder, out *batch.Column, row int) error {
	out.StartRow(row)
	if d.HasNulls && d.isStatedNull(cell) {
		return nil
	}
	isQuoted := d.IsQuoted(cell)
	if isQuoted {
		cell = cell[1 : len(cell)-1]
	}
	for item := range d.items(cell) {
		text := item
		if isQuoted || d.Escape != NoByte {
			text = d.unescape(item, isQuoted, &into.Scratch)
		}
		index, err := out.Extend(row, 1)
		if err == nil {
			err = d.decodeText(item, text, into, out, index)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
