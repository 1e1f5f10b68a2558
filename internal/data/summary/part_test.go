package summary

import (
	"bytes"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// partOf has the tokens from first to end in its first feature, of 1 MiB each, and one short token in its second.
func partOf(t *testing.T, reader *Reader, first, end byte) (part *bytes.Buffer) {
	own := reader.NewSummary()
	defer own.Close()
	counter := own.tokens.NewCounter(8 << 20)
	long := append(appendFeature(nil, 0), make([]byte, 1<<20)...)
	for token := first; token < end; token++ {
		long[len(long)-1] = token
		must(t, counter.Add(t.Context(), long, 1))
	}
	must(t, counter.Add(t.Context(), append(appendFeature(nil, 1), "short"...), 1))
	must(t, counter.Flush(t.Context()))
	part = new(bytes.Buffer)
	must(t, own.WritePart(t.Context(), part))
	return part
}

func TestTheDefaultLimitHoldsHoweverTheRowsAreDivided(t *testing.T) {
	const tokens = defaultMaxBytes>>20 + 1
	features := []batch.Feature{{Name: "a", DType: batch.String}, {Name: "b", DType: batch.String}}
	reader, err := NewReader(nil, scan.Config{Features: features}, nil, Settings{SpillFolder: t.TempDir()})
	must(t, err)
	for _, middle := range []byte{0, tokens / 2} {
		all := reader.NewSummary()
		must(t, all.AddPart(t.Context(), partOf(t, reader, 0, middle)))
		must(t, all.AddPart(t.Context(), partOf(t, reader, middle, tokens)))
		var written bytes.Buffer
		must(t, all.WriteAnswer(t.Context(), &written))
		all.Close()
		answer, err := ReadAnswer(&written, tokens)
		must(t, err)
		if long := answer.Features[0]; !long.HasTooMany || long.Distinct != nil || long.Vocabulary != nil {
			t.Errorf("divided at %d, the long feature keeps %d tokens", middle, len(long.Vocabulary))
		}
		if short := answer.Features[1].Vocabulary; len(short) != 1 || short[0] != (Token{Text: "short", Count: 2}) {
			t.Errorf("divided at %d, the short feature has %v", middle, short)
		}
	}
}
