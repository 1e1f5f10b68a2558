package summary

import (
	"context"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/summary/internal/tally"
)

// smallIntegers are counted without hashing, since pixels and labels are among them.
const smallIntegers = 256

// An accumulator adds batches to a summary, on one thread.
type accumulator struct {
	*Summary
	adder   adder
	counter *tally.Counter
	// small has the counts of the small integers, for each feature that has had one.
	small []*[smallIntegers]int64

	floats   [maxAdded]float64
	integers [maxAdded]int64
	key      []byte
}

func (s *Summary) newAccumulator() *accumulator {
	return &accumulator{
		Summary: s, counter: s.tokens.NewCounter(s.reader.settings.CounterBytes),
		small: make([]*[smallIntegers]int64, len(s.columns)),
	}
}

// addBatch takes the values of the features, and then those of the shadows.
func (a *accumulator) addBatch(ctx context.Context, values []batch.Values, rows int) error {
	for i := range a.columns {
		to, own := &a.columns[i], &values[i]
		present := own.Len()
		if to.moments != nil {
			present = a.addMoments(i, own)
		}
		if shadow := a.reader.shadows[i]; shadow > 0 {
			present -= countDefaults(own, &values[shadow])
		}
		to.count.Add(int64(present))
		to.missing.Add(int64(own.Len() - present + countEmptyRows(own, rows)))
		if hasTokens(to.DType) && !to.hasTooMany.Load() {
			if err := a.addTokens(ctx, i, own); err != nil {
				return err
			}
		}
	}
	return nil
}

// countEmptyRows counts the rows of a ragged feature that have no items, as a null list or a missing key has none.
func countEmptyRows(of *batch.Values, rows int) (count int) {
	for row := 0; of.Ragged && row < rows; row++ {
		if first, end := of.Row(row); first == end {
			count++
		}
	}
	return count
}

// addMoments returns how many of the values are not NaN.
func (a *accumulator) addMoments(feature int, values *batch.Values) (numbers int) {
	to := a.columns[feature].moments
	width := len(to)
	items := values.Len() / width
	for first := 0; first < items; first += maxAdded {
		for element := range to {
			found := a.momentsOf(values, first*width+element, width, min(items-first, maxAdded))
			numbers += int(found.Count)
			lock := &a.locks[(feature+element)%len(a.locks)]
			lock.Lock()
			to[element].add(found)
			lock.Unlock()
		}
	}
	return numbers
}

func (a *accumulator) momentsOf(values *batch.Values, first, stride, count int) *moments {
	if values.DType.IsFloat() {
		for i := range count {
			a.floats[i] = values.Float(first + i*stride)
		}
		return a.adder.ofFloats(a.floats[:count])
	}
	for i := range count {
		a.integers[i] = values.Int(first + i*stride)
	}
	return a.adder.ofIntegers(a.integers[:count])
}

func (a *accumulator) addTokens(ctx context.Context, feature int, values *batch.Values) error {
	a.key = appendFeature(a.key[:0], feature)
	if values.DType != batch.String && a.small[feature] == nil {
		a.small[feature] = new([smallIntegers]int64)
	}
	for i := range values.Len() {
		if values.DType == batch.String {
			a.key = append(a.key[:featureBytes], values.Bytes(i)...)
		} else if value := values.Int(i); uint64(value) < smallIntegers {
			a.small[feature][value]++
			continue
		} else {
			a.key = appendInteger(a.key[:featureBytes], value)
		}
		if err := a.counter.Add(ctx, a.key, 1); err != nil {
			return err
		}
	}
	return nil
}

// flush gives the summary the counts that the accumulator still holds.
func (a *accumulator) flush(ctx context.Context) error {
	for feature, counts := range a.small {
		for value := 0; counts != nil && value < smallIntegers; value++ {
			if counts[value] == 0 {
				continue
			}
			a.key = appendInteger(appendFeature(a.key[:0], feature), int64(value))
			if err := a.counter.Add(ctx, a.key, counts[value]); err != nil {
				return err
			}
		}
	}
	return a.counter.Flush(ctx)
}
