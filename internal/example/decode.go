package example

import (
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// A key is one of the names in an Example's map.
type key struct {
	name string
	// feature is the first that reads the key, or -1 if none does.
	feature int
	// successor followed this key last time. Writers mostly keep their order, and trying it first
	// is much cheaper than a map.
	successor *key
}

// maxKeys bounds what files with ever new keys can make a decoder remember.
const maxKeys = 1 << 16

// An alias is a feature that reads the same key as an earlier one.
type alias struct{ feature, earlier int }

type decoder struct {
	keys map[string]*key
	// Their successors are a record's first keys.
	firstValue, firstList key
	// values and lists hold each feature's Feature and FeatureList message in the current record,
	// or nil. A repeated key replaces the earlier one, so nothing is decoded before the whole
	// record has been seen.
	values, lists [][]byte
	hasLists      bool
	// listsMalformed matters only to a feature that looks there: an Example may use the same field
	// number for anything.
	listsMalformed bool
	aliases        []alias
	widths         []int
	list           list
}

// NewDecoder returns a decoder of whole TFRecords, framing included, that hold Examples or
// SequenceExamples.
func NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	d := &decoder{keys: map[string]*key{}, values: make([][]byte, len(features)), lists: make([][]byte, len(features))}
	for i := range features {
		feature := &features[i]
		if len(feature.Columns) > 0 {
			return nil, fmt.Errorf("feature %q has columns=, but this file holds TFRecords, whose features go by name", feature.Name)
		}
		name := feature.ExampleKey()
		if known := d.keys[name]; known != nil {
			d.aliases = append(d.aliases, alias{i, known.feature})
		} else {
			d.keys[name] = &key{name: name, feature: i}
		}
		d.widths = append(d.widths, feature.Width())
	}
	return d, nil
}

func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return err
	}
	if !d.find(example) {
		return errMalformed
	}
	for i, value := range d.values {
		column := &into.Columns[i]
		if d.widths[i] == 1 && !column.Ragged && setScalar(value, column, row) {
			continue
		}
		switch {
		case !column.Ragged:
			err = d.setFixed(i, into, row)
		case !d.hasLists && !column.Nested && column.Place != batch.InLists: // as in any plain Example
			column.StartRow(row)
			err = d.addItems(value, into, column, row, d.widths[i])
		default:
			err = d.setRagged(i, into, row)
		}
		if err != nil {
			return fmt.Errorf("feature %q: %w", column.Name, err)
		}
	}
	return nil
}

// find fills d.values and d.lists.
func (d *decoder) find(example []byte) (wellFormed bool) {
	clear(d.values)
	if d.hasLists {
		clear(d.lists)
		d.hasLists, d.listsMalformed = false, false
	}
	for len(example) > 0 {
		var tag uint64
		var entries []byte
		if tag, entries, example = nextField(example); tag == 0 || tag == firstField && !d.collect(entries, &d.firstValue, d.values) {
			return false
		}
		if tag == secondField {
			d.hasLists = true
			d.listsMalformed = !d.collect(entries, &d.firstList, d.lists) || d.listsMalformed
		}
	}
	for _, each := range d.aliases {
		d.values[each.feature], d.lists[each.feature] = d.values[each.earlier], d.lists[each.earlier]
	}
	return true
}

// collect notes the values of the wanted keys in a Features or FeatureLists message.
func (d *decoder) collect(entries []byte, previous *key, values [][]byte) (wellFormed bool) {
	for len(entries) > 0 {
		var name, value []byte
		if name, value, entries, wellFormed = nextEntry(entries); !wellFormed {
			return false
		}
		current := previous.successor
		if current == nil || current.name != string(name) {
			if current = d.lookUp(name); current == nil {
				continue
			}
			previous.successor = current
		}
		if current.feature >= 0 && name != nil {
			values[current.feature] = value
		}
		previous = current
	}
	return true
}

func (d *decoder) lookUp(name []byte) *key {
	found := d.keys[string(name)]
	if found == nil && len(d.keys) < maxKeys && len(name) < 256 {
		found = &key{name: string(name), feature: -1}
		d.keys[found.name] = found
	}
	return found
}
