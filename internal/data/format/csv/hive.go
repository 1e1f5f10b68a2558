package csv

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/treadle-ml/treadle/internal/data/batch"
)

// Hive's text has no quoting. It separates cells, the items of a list, and the parts of an item (such
// as a map's key and value) by control characters. An item keeps its parts together.
const (
	hiveDelimiter = "\x01"
	itemDelimiter = '\x02'
	partDelimiter = '\x03'
	hiveNull      = `\N`
)

// showsHive says that Ctrl-A separates the cells, whatever other delimiters the text has.
func (t table) showsHive() bool {
	return t.width > 1 && len(t.rows[0].cells) > 1 && t.isMostlyRectangular()
}

// quotesCtrlA says that some rows have Ctrl-A, and that each of those is well quoted and has its first in quotes.
func (t table) quotesCtrlA(from sample) (found bool) {
	for _, row := range t.rows {
		before, _, hasCtrlA := bytes.Cut(from.text[row.start:row.textEnd], []byte(hiveDelimiter))
		if hasCtrlA && (row.isFlawed() || bytes.Count(before, []byte{t.quote})%2 == 0) {
			return false
		}
		found = found || hasCtrlA
	}
	return found
}

// items gives those of a cell as they are written. An empty cell and a null have none.
func (d *dialect) items(cell []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if len(cell) == 0 || string(cell) == hiveNull {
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

func (d *dialect) isList(cell []byte) bool {
	return d.family == hiveFamily && bytes.IndexByte(cell, itemDelimiter) >= 0
}

// checkLists refuses features of a variable length, but for Hive's lists.
func (d *dialect) checkLists(targets []target, features []batch.Feature) error {
	for _, wanted := range targets {
		if feature := &features[wanted.feature]; feature.Ragged && d.family != hiveFamily {
			return fmt.Errorf(`feature %q has a variable length, but CSV rows have a fixed one; give it a shape, or dialect="hive" for lists with Ctrl-B`, feature.Name)
		}
	}
	return nil
}

func (d *decoder) decodeList(cell []byte, into *batch.Builder, out *batch.Column, row int) error {
	out.StartRow(row)
	if d.hasNulls && d.isStatedNull(cell) {
		return nil
	}
	for item := range d.items(cell) {
		index, err := out.Extend(row, 1)
		if err == nil {
			err = d.decodeCell(item, into, out, index)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
