package summary

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/summary/internal/tally"
)

// Without MaxTokens, a feature has a vocabulary only if its distinct values are within these limits.
const (
	DefaultMaxDistinct = 1_000_000
	defaultMaxBytes    = 64 << 20
)

// A token's key is its feature and then its value. Both are written so that falling keys have the features in order,
// and the values of each falling. A ranked key has the count between the two, which gives Keras's order.
const featureBytes, countBytes = 4, 8

func appendFeature(key []byte, feature int) []byte {
	return binary.BigEndian.AppendUint32(key, ^uint32(feature))
}

func featureOf(key []byte) int { return int(^binary.BigEndian.Uint32(key)) }

func appendInteger(key []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(value^math.MinInt64))
}

func integerOf(token []byte) int64 { return int64(binary.BigEndian.Uint64(token)) ^ math.MinInt64 }

func hasTokens(dtype batch.DType) bool { return dtype != batch.Bool && !dtype.IsFloat() }

// isOOVToken says that Keras's lookup layers keep the token for unknown values, and so never learn it.
func isOOVToken(dtype batch.DType, token []byte) bool {
	if dtype == batch.String {
		return string(token) == "[UNK]"
	}
	return integerOf(token) == -1
}

// newLimit returns a filter that gives up on the features which are over the default limits. If some of the rows are
// over them then so are all, so it does not matter which rows show it.
func (s *Summary) newLimit() tally.Filter {
	feature, distinct, size := -1, 0, 0
	return func(key []byte) bool {
		if featureOf(key) != feature {
			feature, distinct, size = featureOf(key), 0, 0
		}
		distinct++
		size += len(key) - featureBytes
		hasTooMany := &s.columns[feature].hasTooMany
		if (distinct > DefaultMaxDistinct || size > defaultMaxBytes) && !hasTooMany.Load() {
			hasTooMany.Store(true)
		}
		return !hasTooMany.Load()
	}
}

// vocabularyLimit is the most tokens that a vocabulary has.
func (s *Summary) vocabularyLimit() int {
	if s.reader.settings.MaxTokens == 0 {
		return DefaultMaxDistinct
	}
	return s.reader.settings.MaxTokens - 1
}

// rank adds the ranked key of each token that may be in a vocabulary, and returns each feature's number of distinct
// values.
func (s *Summary) rank(ctx context.Context, ranked *tally.Tally) (distinct []int64, _ error) {
	distinct = make([]int64, len(s.columns))
	counter := ranked.NewCounter(s.reader.settings.CounterBytes)
	var candidates shortlist
	var rankedKey []byte
	err := s.tokens.Each(ctx, func(key []byte, count int64) error {
		feature, token := featureOf(key), key[featureBytes:]
		if distinct[feature] == 0 {
			candidates = shortlist{limit: s.vocabularyLimit()}
		}
		distinct[feature]++
		if isOOVToken(s.columns[feature].DType, token) || !candidates.admits(count) {
			return nil
		}
		rankedKey = binary.BigEndian.AppendUint64(appendFeature(rankedKey[:0], feature), uint64(count))
		rankedKey = append(rankedKey, token...)
		return counter.Add(ctx, rankedKey, count)
	})
	if err != nil {
		return nil, err
	}
	return distinct, counter.Flush(ctx)
}

// A shortlist saves sorting the rare tokens, which are most. It sees tokens in falling order, so an earlier one wins a
// tie, and a token is out once enough earlier ones are at least as frequent.
type shortlist struct {
	limit int
	// A count of floor or less is out. above is how many of the admitted tokens have more, and byCount how many have
	// each low count.
	floor   int64
	above   int
	byCount [1 << 10]int
}

func (l *shortlist) admits(count int64) bool {
	if count <= l.floor {
		return false
	}
	l.above++
	if count < int64(len(l.byCount)) {
		l.byCount[count]++
	}
	for l.above >= l.limit && l.floor+1 < int64(len(l.byCount)) {
		l.floor++
		l.above -= l.byCount[l.floor]
	}
	return true
}
