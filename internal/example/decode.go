package example

import (
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// A key is one of the names in an Example's map.
type key struct {
	name string
	// feature is -1 for a key that nobody asked for.
	feature int
	// successor followed this key last time. Writers mostly keep their order, and trying it first
	// is much cheaper than a map.
	successor *key
}

// maxKeys bounds what files with ever new keys can make a decoder remember.
const maxKeys = 1 << 16

type decoder struct {
	keys  map[string]*key
	first key // its successor is a record's first key
	// values holds each feature's Feature message in the current record. A repeated key replaces
	// the earlier one, so nothing is decoded before the whole record has been seen.
	values [][]byte
	widths []int
	// parts holds the pieces of the list that is being decoded.
	parts [][]byte
}

// NewDecoder returns a decoder of whole TFRecords, framing included.
func NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	d := &decoder{keys: map[string]*key{}, values: make([][]byte, len(features))}
	for i := range features {
		feature := &features[i]
		if len(feature.Columns) > 0 {
			return nil, fmt.Errorf("feature %q has columns=, but this file holds TFRecords, whose features go by name", feature.Name)
		}
		d.keys[feature.Name] = &key{name: feature.Name, feature: i}
		d.widths = append(d.widths, feature.Width())
	}
	return d, nil
}

func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return err
	}
	clear(d.values)
	for len(example) > 0 {
		var tag uint64
		var features []byte
		if tag, features, example = nextField(example); tag == 0 || tag == firstField && !d.collect(features) {
			return errMalformed
		}
		if tag == secondField {
			if err := d.refuseFeatureLists(features); err != nil {
				return err
			}
		}
	}
	for i, value := range d.values {
		column := &into.Columns[i]
		if d.widths[i] == 1 && !column.Ragged && setScalar(value, column, row) {
			continue
		}
		if err := d.setList(value, into, column, row, d.widths[i]); err != nil {
			return fmt.Errorf("feature %q: %w", column.Name, err)
		}
	}
	return nil
}

// collect notes the values of the wanted keys in a Features message.
func (d *decoder) collect(features []byte) (wellFormed bool) {
	previous := &d.first
	for len(features) > 0 {
		var name, value []byte
		if name, value, features, wellFormed = nextEntry(features); !wellFormed {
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
			d.values[current.feature] = value
		}
		previous = current
	}
	return true
}

// refuseFeatureLists keeps a SequenceExample's lists from passing for missing features.
func (d *decoder) refuseFeatureLists(lists []byte) error {
	for len(lists) > 0 {
		var name []byte
		name, _, lists, _ = nextEntry(lists) // in an Example this is an unknown field, in any form
		if found := d.keys[string(name)]; found != nil && found.feature >= 0 {
			return fmt.Errorf("feature %q is among the feature lists of a SequenceExample, of which only the context can be read", name)
		}
	}
	return nil
}

func (d *decoder) lookUp(name []byte) *key {
	found := d.keys[string(name)]
	if found == nil && len(d.keys) < maxKeys && len(name) < 256 {
		found = &key{name: string(name), feature: -1}
		d.keys[found.name] = found
	}
	return found
}

// nextEntry splits the first field off a Features message. Name is nil if that is not an entry.
func nextEntry(features []byte) (name, value, rest []byte, wellFormed bool) {
	// The usual form of a short entry: its key and its value, in that order and nothing else.
	if len(features) > 4 && uint64(features[0]) == firstField && features[1] < 0x80 && uint64(features[2]) == firstField {
		end, nameEnd := 2+int(features[1]), 4+int(features[3])
		if end <= len(features) && nameEnd+2 <= end && uint64(features[nameEnd]) == secondField && nameEnd+2+int(features[nameEnd+1]) == end {
			return features[4:nameEnd], features[nameEnd+2 : end], features[end:], true
		}
	}
	tag, entry, rest := nextField(features)
	if tag != firstField {
		return nil, nil, rest, tag != 0
	}
	name = entry[:0]
	for len(entry) > 0 {
		var field []byte
		switch tag, field, entry = nextField(entry); tag {
		case 0:
			return nil, nil, nil, false
		case firstField:
			name = field
		case secondField:
			if len(value) > 0 { // protobuf merges a message that is written twice
				field = append(append(make([]byte, 0, len(value)+len(field)+batch.Padding), value...), field...)
			}
			value = field
		}
	}
	return name, value, rest, true
}

// setList decodes a Feature message in any form that protobuf allows.
func (d *decoder) setList(feature []byte, into *batch.Builder, column *batch.Column, row, width int) error {
	kind, err := d.findParts(feature)
	if err != nil {
		return err
	}
	count, err := countValues(kind, d.parts)
	if err != nil {
		return err
	}
	if count > 0 && !accepts(column.DType, kind) {
		return fmt.Errorf("the record holds %s, which cannot be read as %s", kindNames[kind], column.DType)
	}
	first := row * width
	switch {
	case column.Ragged:
		first = column.Resize(row, count)
	case count == 0 && len(column.Default) == 0:
		return errors.New("the record has no value for it; check its name, or give it a default")
	case count == 0:
		for i := range width {
			into.SetDefault(column, first+i)
		}
	case count != width:
		return fmt.Errorf("the record has %d values, but shape %v needs %d", count, column.Shape, width)
	}
	if count == 0 {
		return nil
	}
	return setValues(kind, d.parts, into, column, first, count)
}

// findParts leaves in d.parts each string of the feature's list, or each run of its numbers.
func (d *decoder) findParts(feature []byte) (kind uint64, err error) {
	d.parts = d.parts[:0]
	for len(feature) > 0 {
		var tag uint64
		var list []byte
		if tag, list, feature = nextField(feature); tag == 0 {
			return 0, errMalformed
		} else if tag != bytesList && tag != floatList && tag != int64List {
			continue
		}
		if tag != kind { // of a oneof, the last kind stands
			kind, d.parts = tag, d.parts[:0]
		}
		for len(list) > 0 {
			var part []byte
			if tag, part, list = nextField(list); tag == 0 {
				return 0, errMalformed
			}
			if tag == firstField || kind == floatList && tag == unpackedFloat || kind == int64List && tag == unpackedInt64 {
				d.parts = append(d.parts, part)
			}
		}
	}
	return kind, nil
}
