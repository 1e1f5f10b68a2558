package summary

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/summary/internal/tally"
)

// An Answer is the statistics of a feed. It is written as one line of JSON, which is followed by the vocabularies in
// chunks, so that nobody but its last reader need hold them. The other reader is python/treadle/_statistics.py.
//
//	chunk  u32 feature, u32 tokens, u32 bytes of text,
//	       i64 count of each token, i64 value or size of each token, the text of all
//
// Numbers are little-endian.
type Answer struct {
	Rows     int          `json:"rows"`
	BadRows  int          `json:"bad_rows"`
	Features []Statistics `json:"features"`
}

// Statistics describe one feature.
type Statistics struct {
	Name    string      `json:"name"`
	DType   batch.DType `json:"dtype"`
	Shape   []int       `json:"shape"`
	Count   int64       `json:"count"`
	Missing int64       `json:"missing"`
	// These have a number for each element, or "" if it has no values. They are text since JSON has no infinity.
	// Strings have none.
	Min      []string `json:"min"`
	Max      []string `json:"max"`
	Mean     []string `json:"mean"`
	Variance []string `json:"variance"`
	// Distinct is nil for floats and bools, and if the feature HasTooMany values for the default limits.
	Distinct   *int64  `json:"distinct"`
	HasTooMany bool    `json:"has_too_many"`
	Vocabulary []Token `json:"-"`
}

// A Token is an entry of a vocabulary: a string's Text, or else an Integer.
type Token struct {
	Text           string
	Integer, Count int64
}

// WriteAnswer writes the summary's statistics.
func (s *Summary) WriteAnswer(ctx context.Context, to io.Writer) error {
	ranked := tally.New(s.reader.settings.SpillFolder, nil)
	defer ranked.Close()
	distinct, err := s.rank(ctx, ranked)
	if err != nil {
		return err
	}
	answer := Answer{Rows: s.rows, BadRows: s.badRows}
	for i := range s.columns {
		answer.Features = append(answer.Features, s.columns[i].describe(distinct[i]))
	}
	if err := json.NewEncoder(to).Encode(answer); err != nil {
		return err
	}
	chunks, written := chunkWriter{to: to}, make([]int, len(s.columns))
	err = ranked.Each(ctx, func(key []byte, count int64) error {
		feature := featureOf(key)
		if written[feature] == s.vocabularyLimit() || answer.Features[feature].HasTooMany {
			return nil
		}
		written[feature]++
		return chunks.add(feature, s.columns[feature].DType, key[featureBytes+countBytes:], count)
	})
	if err != nil {
		return err
	}
	return chunks.flush()
}

func (c *column) describe(distinct int64) Statistics {
	described := Statistics{
		Name: c.Name, DType: c.DType, Shape: c.Shape, Count: c.count.Load(), Missing: c.missing.Load(),
		HasTooMany: c.hasTooMany.Load(),
	}
	if hasTokens(c.DType) && !described.HasTooMany {
		described.Distinct = &distinct
	}
	for i := range c.moments {
		least, greatest, mean, variance := c.moments[i].describe(c.DType)
		described.Min, described.Max = append(described.Min, least), append(described.Max, greatest)
		described.Mean, described.Variance = append(described.Mean, mean), append(described.Variance, variance)
	}
	return described
}

func (m *moments) describe(dtype batch.DType) (least, greatest, mean, variance string) {
	if m.Count == 0 {
		return "", "", "", ""
	}
	format := func(a, b float64) (string, string) {
		return strconv.FormatFloat(a, 'g', -1, 64), strconv.FormatFloat(b, 'g', -1, 64)
	}
	mean, variance = format(m.meanAndVariance())
	if dtype.IsFloat() {
		least, greatest = format(m.floatExtremes())
		return least, greatest, mean, variance
	}
	return strconv.FormatInt(m.MinInt, 10), strconv.FormatInt(m.MaxInt, 10), mean, variance
}

type chunkHeader struct{ Feature, Tokens, TextBytes uint32 }

type chunkWriter struct {
	to                   io.Writer
	feature              int
	counts, values, text []byte
}

func (w *chunkWriter) add(feature int, dtype batch.DType, token []byte, count int64) error {
	const chunkBytes = 1 << 20
	if feature != w.feature || len(w.counts)+len(w.values)+len(w.text) >= chunkBytes {
		if err := w.flush(); err != nil {
			return err
		}
	}
	value := int64(len(token))
	if dtype == batch.String {
		w.text = append(w.text, token...)
	} else {
		value = integerOf(token)
	}
	w.feature = feature
	w.counts = binary.LittleEndian.AppendUint64(w.counts, uint64(count))
	w.values = binary.LittleEndian.AppendUint64(w.values, uint64(value))
	return nil
}

func (w *chunkWriter) flush() error {
	if len(w.counts) == 0 {
		return nil
	}
	header := chunkHeader{uint32(w.feature), uint32(len(w.counts) / countBytes), uint32(len(w.text))}
	err := binary.Write(w.to, binary.LittleEndian, header)
	for _, section := range []*[]byte{&w.counts, &w.values, &w.text} {
		if err == nil {
			_, err = w.to.Write(*section)
		}
		*section = (*section)[:0]
	}
	return err
}

// ReadAnswer reads what this process has written. It keeps so many tokens of each vocabulary at most.
func ReadAnswer(from io.Reader, tokens int) (answer Answer, _ error) {
	buffered := bufio.NewReader(from)
	line, err := buffered.ReadBytes('\n')
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(line, &answer); err != nil {
		return answer, err
	}
	for {
		var header chunkHeader
		if err := binary.Read(buffered, binary.LittleEndian, &header); errors.Is(err, io.EOF) {
			return answer, nil
		} else if err != nil {
			return answer, err
		}
		numbers, text := make([]int64, 2*header.Tokens), make([]byte, header.TextBytes)
		if err := binary.Read(buffered, binary.LittleEndian, numbers); err != nil {
			return answer, err
		}
		if _, err := io.ReadFull(buffered, text); err != nil {
			return answer, err
		}
		to := &answer.Features[header.Feature]
		counts, values := numbers[:header.Tokens], numbers[header.Tokens:]
		for i := 0; i < len(counts) && len(to.Vocabulary) < tokens; i++ {
			token := Token{Integer: values[i], Count: counts[i]}
			if to.DType == batch.String {
				token, text = Token{Text: string(text[:values[i]]), Count: counts[i]}, text[values[i]:]
			}
			to.Vocabulary = append(to.Vocabulary, token)
		}
	}
}
