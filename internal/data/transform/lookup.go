package transform

import (
	"errors"
	"fmt"
	"math"

	"github.com/dgryski/go-farm"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/transform/vocabulary"
)

// A lookup is Keras's StringLookup or IntegerLookup. The mask's index comes first, then those for unknown values, and
// then the tokens'.
type lookup struct {
	table      *vocabulary.Table
	mask       *[]byte
	masks, oov int64
}

func newLookup(described batch.Transform, from batch.DType, tables Tables) (step, error) {
	table, err := tables(described.Vocabulary)
	if err != nil {
		return step{}, err
	}
	l := &lookup{table: table, mask: described.Mask, oov: described.OOV}
	if l.mask != nil {
		l.masks = 1
	}
	made := step{to: batch.Int64, apply: l.ofStrings, mayFail: l.oov == 0}
	made.indices = l.masks + min(l.oov, math.MaxUint32) + int64(table.Len())
	if table.HasIntegers() {
		made.apply = l.ofIntegers
	}
	if l.oov < 0 || table.HasIntegers() != (from == batch.Int64) ||
		table.HasIntegers() && l.mask != nil && len(*l.mask) != from.Size() {
		return step{}, errors.New("its arguments do not fit the feature's dtype")
	}
	return made, nil
}

func (l *lookup) ofStrings(out []byte, in batch.Input) error {
	results := batch.View[int64](out)[:in.Len()]
	l.table.FindStrings(results, in)
	if l.shift(results) {
		return nil
	}
	for i := range results {
		if results[i] != vocabulary.Unknown {
			continue
		}
		switch text := in.String(i); {
		case l.mask != nil && string(text) == string(*l.mask):
			results[i] = 0
		case l.oov == 0:
			return unknown(i, vocabulary.Quote(text))
		default:
			results[i] = l.masks + int64(farm.Fingerprint64(text)%uint64(l.oov))
		}
	}
	return nil
}

func (l *lookup) ofIntegers(out []byte, in batch.Input) error {
	values := batch.View[int64](in.Data)
	results := batch.View[int64](out)[:len(values)]
	l.table.FindIntegers(results, values)
	if l.shift(results) {
		return nil
	}
	var mask int64
	if l.mask != nil {
		mask = unpack[int64](*l.mask)[0]
	}
	for i, value := range values {
		switch {
		case results[i] != vocabulary.Unknown:
		case l.mask != nil && value == mask:
			results[i] = 0
		case l.oov == 0:
			return unknown(i, value)
		default:
			remainder := value % l.oov
			results[i] = l.masks + remainder + l.oov&(remainder>>63) // Keras's modulo is floored
		}
	}
	return nil
}

// shift turns the places of tokens into indices. It says whether the unknown values have their indices too, which is
// so if they all get 0.
func (l *lookup) shift(places []int64) (isDone bool) {
	first := l.masks + l.oov
	if l.masks == 0 && l.oov == 1 {
		for i := range places {
			places[i]++
		}
		return true
	}
	for i, place := range places {
		places[i] = (place + first) | place>>63
	}
	return false
}

func unknown(index int, value any) error {
	cause := fmt.Errorf("%v is not in the vocabulary, and oov=0 leaves it no index", value)
	return &batch.ElementError{Index: index, Cause: cause}
}
