package example

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/kernel"
	"github.com/treadle-ml/treadle/internal/text/spelling"
	"github.com/treadle-ml/treadle/tfrecord"
)

// scalarKinds are the kinds of list whose lone value can be stored without conversion.
var scalarKinds = map[batch.DType]uint64{batch.Int64: int64List, batch.Float32: floatList}

// An alias is a feature that reads the same key as an earlier one.
type alias struct{ feature, earlier int }

type decoder struct {
	keys keyTable
	// values and lists hold each feature's Feature and FeatureList message in the current record,
	// or nil. A repeated key replaces the earlier one, so nothing but lone numbers is decoded
	// before the whole record has been seen.
	values, lists       [][]byte
	hasValues, hasLists bool
	// storedIn is, for each feature, the number of the last record from which kernel.Scalars stored it.
	storedIn []uint64
	records  uint64
	// batch is the number of the batch at which the keys point.
	batch uint64
	// listsMalformed matters only to a feature that looks there: an Example may use the same field
	// number for anything.
	listsMalformed bool
	aliases        []alias
	widths         []int
	// names has each feature's key, or "" if it has none. A partition column's key may be missing from a record.
	names       []string
	isPartition []bool
	// listed maps each key that is one of several in columns= to its feature.
	listed map[string]int
	list   list
}

// NewDecoder returns a decoder of whole TFRecords, framing included, that hold Examples or
// SequenceExamples.
func NewDecoder(features []batch.Feature) (batch.Decoder, error) {
	d := &decoder{
		storedIn: make([]uint64, len(features)),
		values:   make([][]byte, len(features)),
		lists:    make([][]byte, len(features)),
		listed:   map[string]int{},
	}
	keys := map[string]int{}
	for i := range features {
		feature := &features[i]
		if slices.ContainsFunc(feature.Columns, func(column batch.Source) bool { return !column.IsPartition }) {
			return nil, fmt.Errorf("feature %q has columns=, but this file holds TFRecords, "+
				"whose features go by name; columns= can name only its key=value folders", feature.Name)
		}
		if feature.Ragged && len(feature.Default) > 0 {
			return nil, fmt.Errorf("feature %q has a variable length, so a record that lacks it gives an empty row; "+
				"leave its default out", feature.Name)
		}
		name := feature.ExampleKey()
		if len(feature.Columns) > 0 {
			name = feature.Columns[0].Name
		}
		earlier, isKnown := keys[name]
		switch {
		case len(feature.Columns) > 1:
			name = ""
			for _, column := range feature.Columns {
				d.listed[column.Name] = i
			}
		case isKnown:
			d.aliases = append(d.aliases, alias{i, earlier})
		default:
			keys[name] = i
		}
		d.widths = append(d.widths, feature.Width())
		d.names = append(d.names, name)
		d.isPartition = append(d.isPartition, len(feature.Columns) > 0)
	}
	d.keys = newKeyTable(keys)
	for _, key := range d.keys.keys {
		isAliased := slices.ContainsFunc(d.aliases, func(each alias) bool { return each.earlier == key.Index })
		feature := &features[key.Index]
		if !feature.Ragged && feature.Width() == 1 && !isAliased && !d.isPartition[key.Index] {
			key.Kind = scalarKinds[feature.DType]
			key.Stamp = &d.storedIn[key.Index]
		}
	}
	return d, nil
}

func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return err
	}
	kernel.RequirePadding(record)
	into.RequireRow(row)
	if d.batch != into.Batch {
		d.batch = into.Batch
		for _, key := range d.keys.keys {
			key.Out = unsafe.Pointer(unsafe.SliceData(into.Columns[key.Index].Data))
		}
	}
	d.records++
	if !d.find(example, into, row) {
		return errMalformed
	}
	if len(d.listed) > 0 {
		if err := d.refuseListed(example, into); err != nil {
			return err
		}
	}
	for i, stored := range d.storedIn {
		if stored == d.records {
			continue
		}
		column, value := &into.Columns[i], d.values[i]
		if d.widths[i] == 1 && !column.Ragged && setScalar(value, column, row) {
			continue
		}
		switch {
		case d.isPartition[i] && !d.Holds(i):
		case !column.Ragged:
			err = d.setFixed(i, into, row)
		case !d.hasLists && !column.Nested && column.Place != batch.InLists: // as in any plain Example
			column.StartRow(row)
			err = d.addItems(value, into, column, row, d.widths[i])
		default:
			err = d.setRagged(i, into, row)
		}
		if err != nil {
			return fmt.Errorf("feature %q: %w", column.Name, d.explainMissing(err, example, i))
		}
	}
	return nil
}

// refuseListed refuses a record that has a key which a list in columns= reads from its folder. The two values could not
// be compared, so the folder's would silently hide the record's own.
func (d *decoder) refuseListed(example []byte, into *batch.Builder) error {
	for len(example) > 0 {
		var tag uint64
		var entries, name []byte
		tag, entries, example = nextField(example)
		for wellFormed := tag == firstField; wellFormed && len(entries) > 0; {
			name, _, entries, wellFormed = nextEntry(entries)
			if feature, isListed := d.listed[string(name)]; isListed {
				return fmt.Errorf("feature %q: %q is both a key of the record and of its folder, but a list in "+
					"columns= reads only folders; give %[2]q a feature of its own", into.Columns[feature].Name, name)
			}
		}
	}
	return nil
}

// Holds implements batch.Holder.
func (d *decoder) Holds(feature int) bool {
	return d.isPartition[feature] && (len(d.values[feature]) > 0 || d.hasLists && d.lists[feature] != nil)
}

// A MissingKeyError is a key that a record lacks.
type MissingKeyError struct {
	error
	Key string
}

// Missing returns the key.
func (e *MissingKeyError) Missing() string { return e.Key }

// explainMissing suggests the nearest of the record's keys that no other feature reads.
func (d *decoder) explainMissing(cause error, example []byte, feature int) error {
	if !errors.Is(cause, errMissing) && !errors.Is(cause, errMissingList) {
		return cause
	}
	values, lists, _ := entriesOf(example) // an error only loses the hint
	unread := slices.Concat(slices.Sorted(maps.Keys(values)), slices.Sorted(maps.Keys(lists)))
	unread = slices.DeleteFunc(unread, func(key string) bool { _, isRead := d.keys.long[key]; return isRead })
	if meant := spelling.Nearest(d.names[feature], unread); meant != "" {
		cause = fmt.Errorf("%w (did you mean %q?)", cause, meant)
	}
	return &MissingKeyError{cause, d.names[feature]}
}

func (e *MissingKeyError) Unwrap() error { return e.error }

// find fills d.values and d.lists.
func (d *decoder) find(example []byte, into *batch.Builder, row int) (wellFormed bool) {
	if d.hasValues {
		clear(d.values)
		d.hasValues = false
	}
	if d.hasLists {
		clear(d.lists)
		d.hasLists, d.listsMalformed = false, false
	}
	for len(example) > 0 {
		var tag uint64
		var entries []byte
		tag, entries, example = nextField(example)
		if tag == 0 || tag == firstField && !d.collect(entries, d.values, into, row) {
			return false
		}
		if tag == secondField {
			d.hasLists = true
			d.listsMalformed = !d.collect(entries, d.lists, nil, 0) || d.listsMalformed
		}
	}
	for _, each := range d.aliases {
		d.values[each.feature], d.lists[each.feature] = d.values[each.earlier], d.lists[each.earlier]
	}
	return true
}

// collect notes the values of the wanted keys in a Features or FeatureLists message. If into is not nil, lone numbers
// are stored at once instead.
func (d *decoder) collect(entries []byte, values [][]byte, into *batch.Builder, row int) (wellFormed bool) {
	for {
		if into != nil {
			entries = entries[kernel.Scalars(entries, &d.keys.short, row, d.records):]
		}
		if len(entries) == 0 {
			return true
		}
		var name, value []byte
		name, value, entries, wellFormed = nextEntry(entries)
		if !wellFormed {
			return false
		}
		if feature, isWanted := d.keys.find(name); isWanted {
			values[feature], d.hasValues = value, true
			if into != nil {
				d.storedIn[feature] = 0
			}
		}
	}
}
