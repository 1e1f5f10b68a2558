package csv

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// An escape, even one that never occurs, keeps a framer off its fast path.
func TestPlainRowsAreFramedAsAnyOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{
		"1,2", ",", ",", "\n", "\n", "\r\n", "\r", " ", "#", `,"a,b",`, `,"a""b"`, `,""`, ",\"two\nlines\"", `"`, "é",
		strings.Repeat("x", 70),
	}
	for round := range 20000 {
		var text strings.Builder
		for range random.IntN(80) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		if round%50 == 0 {
			text.WriteString("\n" + ByteOrderMark + strings.Repeat("x\n", 50))
		}
		fast := Framer{
			Dialect: Dialect{
				Delimiter: ',',
				Quote:     []byte{'"', '"', NoByte}[random.IntN(3)],
				Escape:    NoByte,
				Comment:   []string{"", "#"}[random.IntN(2)],
			},
			blanks:      BlankRules{random.IntN(2) == 0, random.IntN(2) == 0, random.IntN(2) == 0},
			countsBytes: random.IntN(2) == 0,
		}
		general, final := fast, random.IntN(2) == 0
		general.Escape = '~'
		outcome := func(f *Framer) string {
			spans, consumed, err := f.Frame([]byte(text.String()), final, nil)
			return fmt.Sprint(spans, consumed, err, f.position, f.EmptyRows)
		}
		if got, want := outcome(&fast), outcome(&general); got != want {
			t.Fatalf("%q as %+v:\ngot  %s\nwant %s", text.String(), fast, got, want)
		}
	}
}

func TestLinesAreCountedThroughQuotesAndBlanks(t *testing.T) {
	framer := Framer{Dialect: Commas, blanks: BlankRules{SkipsEmptyLines: true}, position: 2}
	spans, _, _ := framer.Frame([]byte("\n\"a\nb\nc\"\nd"), true, nil)
	if len(spans) != 2 || spans[0].Position != 3 || spans[1].Position != 6 {
		t.Errorf("got %v", spans)
	}
}

func TestAnEndlessRowIsRefused(t *testing.T) {
	framer := Framer{Dialect: Commas}
	data := append([]byte(`1,"`), bytes.Repeat([]byte("a\n"), MaxRowBytes/2)...)
	if _, _, err := framer.Frame(data, false, nil); err == nil {
		t.Error("the framer asked for more")
	}
}
