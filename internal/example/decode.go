package example

import (
	"fmt"

	"github.com/treadle-ml/treadle/internal/batch"
	"github.com/treadle-ml/treadle/internal/kernel"
	"github.com/treadle-ml/treadle/tfrecord"
)

// An alias is a feature that reads the same key as an earlier one.
type alias struct{ feature, earlier int }

type decoder struct {
	keys keyTable
	// values and lists hold each feature's Feature and FeatureList message in the current record,
	// or nil. A repeated key replaces the earlier one, so nothing but lone numbers is decoded
	// before the whole record has been seen.
	values, lists       [][]byte
	hasValues, hasLists bool
	// storedIn is, for each feature, the number of the last record in which it was stored at once.
	storedIn []uint64
	records  uint64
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
	d := &decoder{storedIn: make([]uint64, len(features)), values: make([][]byte, len(features)), lists: make([][]byte, len(features))}
	keys := map[string]*key{}
	for i := range features {
		feature := &features[i]
		if len(feature.Columns) > 0 {
			return nil, fmt.Errorf("feature %q has columns=, but this file holds TFRecords, whose features go by name", feature.Name)
		}
		name := feature.ExampleKey()
		if known := keys[name]; known != nil {
			d.aliases, known.scalar = append(d.aliases, alias{i, known.feature}), 0
		} else {
			keys[name] = newKey(i, feature)
		}
		d.widths = append(d.widths, feature.Width())
	}
	d.keys = newKeyTable(keys)
	return d, nil
}

func (d *decoder) Decode(record []byte, into *batch.Builder, row int) error {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return err
	}
	kernel.RequirePadding(record)
	if d.records++; !d.find(example, into, row) {
		return errMalformed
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
		if tag, entries, example = nextField(example); tag == 0 || tag == firstField && !d.collect(entries, d.values, into, row) {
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

// collect notes the values of the wanted keys in a Features or FeatureLists message. Given into, it
// stores lone numbers at once instead.
func (d *decoder) collect(entries []byte, values [][]byte, into *batch.Builder, row int) (wellFormed bool) {
	for {
		if into != nil {
			entries = d.storeScalars(entries, into, row)
		}
		if len(entries) == 0 {
			return true
		}
		var name, value []byte
		if name, value, entries, wellFormed = nextEntry(entries); !wellFormed {
			return false
		}
		if found := d.keys.find(name); found != nil {
			if values[found.feature], d.hasValues = value, true; into != nil {
				d.storedIn[found.feature] = 0
			}
		}
	}
}

// storeScalars takes entries that hold a lone float32 or int64 in the one form that writers use, and
// returns the rest from the first that does not. It finds keys by hash, so their order costs nothing.
//
//	0a size | 0a n, key | 12 p+4 | kind p+2 | 0a p, value
func (d *decoder) storeScalars(entries []byte, into *batch.Builder, row int) []byte {
	const overhead = 8
	at := 0
	for at+2+overhead < len(entries) {
		head := kernel.Word(entries, at)
		size, nameSize := int(head>>8&0xff), int(head>>24&0xff)
		valueSize, end := size-nameSize-overhead, at+2+size
		if head&0xff80ff != firstField<<16|firstField || uint(valueSize-1) >= 8 || end > len(entries) {
			break
		}
		var found *key
		if nameSize <= maxShortKey {
			found = d.keys.findShort(shorten(entries, at+4, nameSize))
		} else {
			found = d.keys.long[string(entries[at+4:at+4+nameSize])]
		}
		// What is left of the tags and sizes is the kind.
		const tags, sizes = secondField | 4<<8 | 2<<24 | firstField<<32, 1<<8 | 1<<24 | 1<<40
		kind := (kernel.Word(entries, at+4+nameSize)<<16>>16 ^ (tags + sizes*uint64(valueSize)))
		value := kernel.Word(entries, end-valueSize)
		switch {
		case found == nil && kind&^(0xff<<16) == 0:
			at = end
			continue
		case found == nil || kind != found.scalar<<16:
			return entries[at:]
		case found.scalar == int64List && varintSize(value) == valueSize:
			batch.Elements[int64](&into.Columns[found.feature])[row] = int64(joinVarint(value, valueSize))
		case found.scalar == floatList && valueSize == 4:
			batch.Elements[int32](&into.Columns[found.feature])[row] = int32(value)
		default:
			return entries[at:]
		}
		d.storedIn[found.feature], at = d.records, end
	}
	return entries[at:]
}
