package example

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/tfrecord"
)

// maxKeys bounds what files with ever new keys can make an inference remember.
const maxKeys = 1 << 16

// maxKeyBytes, with maxKeys, bounds an Inference's memory.
const maxKeyBytes = 1 << 10

// Inference finds the features that read a sample of records. Its zero value is ready for use, and
// it keeps no reference to a record.
type Inference struct {
	records        int
	context, lists map[string]*evidence
	list           list
}

// evidence is what the Feature messages under one key had in common.
type evidence struct {
	// kind is that of the values or, until there have been any, that of an empty list.
	kind        uint64
	messages    int
	least, most int
}

// Add takes a whole TFRecord with batch.Padding spare capacity. A record that it refuses leaves no trace.
func (in *Inference) Add(record []byte) error {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return err
	}
	values, lists, err := entriesOf(example)
	if err != nil {
		return err
	}
	inContext, err := updatedEvidence(in.context, values, in.addFeature)
	if err != nil {
		return err
	}
	inLists, err := updatedEvidence(in.lists, lists, in.addSteps)
	if err != nil {
		return err
	}
	in.records++
	if in.context == nil {
		in.context, in.lists = map[string]*evidence{}, map[string]*evidence{}
	}
	maps.Copy(in.context, inContext)
	maps.Copy(in.lists, inLists)
	return nil
}

var errTooManyKeys = fmt.Errorf(
	"the records have more than %d keys, too many to infer; name those that you need in features=", maxKeys)

// entriesOf returns the last Feature and FeatureList message under each key.
func entriesOf(example []byte) (values, lists map[string][]byte, err error) {
	values, lists = map[string][]byte{}, map[string][]byte{}
	recognised := len(example) == 0
	for len(example) > 0 {
		var tag uint64
		var entries []byte
		tag, entries, example = nextField(example)
		switch tag {
		case 0:
			err = errMalformed
		case firstField:
			recognised, err = true, addEntries(values, entries)
		case secondField:
			recognised, err = true, addEntries(lists, entries)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if !recognised {
		return nil, nil, errMalformed
	}
	return values, lists, nil
}

func addEntries(found map[string][]byte, entries []byte) error {
	for len(entries) > 0 {
		name, value, rest, wellFormed := nextEntry(entries)
		entries = rest
		switch {
		case !wellFormed:
			return errMalformed
		case name == nil:
			continue
		case len(name) == 0 || len(name) > maxKeyBytes || !utf8.Valid(name):
			return fmt.Errorf(`key %.40q is empty, over %d bytes or not UTF-8; `+
				`give features=, or format="tfrecord-raw" if these are not Examples`, name, maxKeyBytes)
		}
		found[string(name)] = value
		if len(found) > maxKeys {
			return errTooManyKeys
		}
	}
	return nil
}

// updatedEvidence returns the evidence for each of a record's keys, that record included. It does not change known.
func updatedEvidence(
	known map[string]*evidence, messages map[string][]byte, add func(*evidence, []byte) error,
) (map[string]*evidence, error) {
	updated, keys := make(map[string]*evidence, len(messages)), len(known)
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		seen := &evidence{}
		if before := known[name]; before != nil {
			*seen = *before
		} else {
			keys++
		}
		if keys > maxKeys {
			return nil, errTooManyKeys
		}
		if err := add(seen, messages[name]); err != nil {
			return nil, fmt.Errorf("feature %q: %w", name, err)
		}
		updated[name] = seen
	}
	return updated, nil
}

func (in *Inference) addFeature(seen *evidence, feature []byte) error {
	if err := in.list.read(feature); err != nil {
		return err
	}
	kind, count := in.list.kind, in.list.count
	switch {
	case seen.most == 0:
		seen.kind = cmp.Or(kind, seen.kind)
	case count > 0 && kind != seen.kind:
		return fmt.Errorf("it holds %s here but %s earlier, so its dtype cannot be inferred; give features=",
			kindNames[kind], kindNames[seen.kind])
	}
	seen.messages++
	if seen.messages == 1 {
		seen.least = count
	}
	seen.least, seen.most = min(seen.least, count), max(seen.most, count)
	return nil
}

func (in *Inference) addSteps(seen *evidence, steps []byte) (err error) {
	for len(steps) > 0 && err == nil {
		var tag uint64
		var step []byte
		tag, step, steps = nextField(steps)
		switch tag {
		case 0:
			err = errMalformed
		case firstField:
			err = in.addFeature(seen, step)
		}
	}
	return err
}

// Features returns a feature for each key, sorted by name. A feature list whose key is also in the
// context gets "_list" after its name.
func (in *Inference) Features() ([]batch.Feature, error) {
	if in.records == 0 {
		return nil, errors.New("there is no record to infer features from; give features=")
	}
	features := map[string]batch.Feature{}
	for name, seen := range in.context {
		feature, regular := seen.feature(name)
		if !regular || seen.messages < in.records {
			feature.Ragged, feature.Shape = true, nil
		}
		if in.lists[name] != nil {
			feature.Place = batch.InContext
		}
		features[name] = feature
	}
	for _, name := range slices.Sorted(maps.Keys(in.lists)) {
		feature, regular := in.lists[name].feature(name)
		feature.Ragged, feature.Nested = true, !regular
		for features[feature.Name].Name != "" || feature.Name != name && in.lists[feature.Name] != nil {
			feature.Name += "_list"
			feature.Key = name
			feature.Place = batch.InLists
		}
		features[feature.Name] = feature
	}
	if len(features) == 0 {
		return nil, errors.New(
			`the records have no features; if they are not tf.train.Examples, format="tfrecord-raw" reads any payload`)
	}
	return slices.SortedFunc(maps.Values(features), func(a, b batch.Feature) int {
		return cmp.Compare(a.Name, b.Name)
	}), nil
}

// feature gives a Shape only if the key is regular, which is when every message had the same number of values. A key
// that never had a kind is taken for strings, into which no number can be misread.
func (e *evidence) feature(name string) (_ batch.Feature, regular bool) {
	feature := batch.Feature{Name: name, DType: cmp.Or(kindDTypes[e.kind], batch.String)}
	regular = e.least > 0 && e.least == e.most
	if regular && e.most > 1 {
		feature.Shape = []int{e.most}
	}
	return feature, regular
}

// IsOtherMessage says that a whole TFRecord has content, but no key. Protobuf passes over unknown
// fields, so a message of another type can parse as an Example without features.
func IsOtherMessage(record []byte) bool {
	example, hasContent := record[tfrecord.HeaderSize:len(record)-checksumSize], false
	for len(example) > 0 {
		var tag uint64
		var entries []byte
		tag, entries, example = nextField(example)
		if tag == 0 {
			return false
		}
		if tag != firstField && tag != secondField {
			hasContent = true
			continue
		}
		for len(entries) > 0 {
			name, _, rest, wellFormed := nextEntry(entries)
			if len(name) > 0 || !wellFormed {
				return false
			}
			entries, hasContent = rest, true
		}
	}
	return hasContent
}

// IsMalformed says that a whole TFRecord is undamaged, but no Example.
func IsMalformed(record []byte) bool {
	example, err := tfrecord.Payload(record)
	if err != nil {
		return false
	}
	_, _, err = entriesOf(example)
	return err != nil
}
