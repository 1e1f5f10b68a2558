package csv_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

func TestSparksCellsSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := rapid.Ptr(rapid.StringOfN(rapid.RuneFrom([]rune("a\\\\\"\",;\n\r ")), 0, 6, -1), true)
		width := rapid.IntRange(2, 4).Draw(t, "width")
		var text strings.Builder
		var want []any
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(cell, width, width), 1, 40).Draw(t, "rows") {
			var cells []string
			for _, value := range row {
				switch {
				case value == nil:
					cells, want = append(cells, ""), append(want, "?")
				case *value == "" || strings.ContainsAny(*value, "\",\r\n"):
					cells, want = append(cells, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(*value)+`"`),
						append(want, *value)
				default:
					cells, want = append(cells, *value), append(want, *value)
				}
			}
			text.WriteString(strings.Join(cells, ",") + "\n")
		}
		options := csvtest.NoHeader.ForFile(csvtest.SparkFile, nil, false)
		got, err := csvtest.Parse(text.String(), rapid.IntRange(1, 999).Draw(t, "piece"), options,
			csvtest.OrMark(csvtest.At(batch.String, csvtest.UpTo(width)...)))
		if diff := cmp.Diff([][]any{want}, got); diff != "" || err != nil {
			t.Fatal(err, diff)
		}
	})
}

// decodeBothWays decodes a run of rows one by one and, if the decoder takes it, at once. The last row is odd.
func decodeBothWays(t *testing.T, options detect.Options, usual, odd string, features ...batch.Feature) string {
	t.Helper()
	format, err := detect.Sniff([]byte(usual), true, options, features)
	if err != nil {
		t.Fatal(err)
	}
	var records batch.Run
	for row := range records.Records {
		records.Records[row] = batchtest.Pad([]byte(usual))
	}
	records.Records[batch.RunRows-1] = batchtest.Pad([]byte(odd))
	decoder, _ := format.NewDecoder(features)
	single, err := batchtest.Decode(decoder, features, records.Records[:]...)
	if runs, takesRuns := decoder.(batch.RunDecoder); takesRuns {
		whole, runErr := batchtest.Decode(wholeRun{runs, &records}, features, records.Records[:]...)
		if runErr == nil && (err != nil || fmt.Sprint(whole) != fmt.Sprint(single)) {
			t.Errorf("%q: a run gives %v, and single rows %v, %v", odd, whole, single, err)
		}
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(single[0][len(single[0])-1])
}

func TestHivesListsAreRagged(t *testing.T) {
	const text = "2\x023\x01k\x03v\x02l\x03w\x011\x02\\N\n\\N\x01\x01\\N\n4\x01m\x03x\x012\n"
	features, _, err := csvtest.InferFeatures(text, detect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	// Each feature has its values, and then its rows' splits.
	const want = "[[2 3 4] [0 2 2 3] [k\x03v l\x03w m\x03x] [0 2 2 3] [1 NaN 2] [0 2 2 3]]"
	if got, err := csvtest.Parse(text, 5, detect.Options{}, features...); fmt.Sprint(got) != want {
		t.Errorf("got %q, %v", fmt.Sprint(got), err)
	}
	_, err = csvtest.Parse("1,2,3\n", 5, detect.Options{}, features...)
	if !strings.Contains(fmt.Sprint(err), "has a variable length") {
		t.Errorf("in a file of commas: %v", err)
	}
}

func TestQuotesEncloseAListAndNotItsItems(t *testing.T) {
	options := detect.Options{Dialect: detect.Hive, Quote: new(`"`), Escape: `\`, Header: new(false)}
	list := csvtest.At(batch.String, 1)
	list.Shape, list.Ragged = nil, true
	for cell, want := range map[string]string{
		"\"a\x02b\"":                "[[a b] [0 2]]",
		"\"\"\"a\"\"\x02b\\\x02c\"": "[[\"a\" b\x02c] [0 2]]",
		`""`:                        "[[] [0 0]]",
		"a\x02\"bc":                 "[[a \"bc] [0 2]]",
		"a\x02\"":                   "[[a \"] [0 2]]",
	} {
		if got, err := csvtest.Parse("1\x01"+cell+"\n", 5, options, list); fmt.Sprint(got) != want {
			t.Errorf("%q: got %q, %v", cell, fmt.Sprint(got), err)
		}
	}
}

func TestOnlyHivesNullTakesAStringsDefault(t *testing.T) {
	for cell, want := range map[string]string{`\N`: "?", "": "", `\NN`: `\NN`} {
		got := decodeBothWays(t, detect.Options{}, "1\x01a", "2\x01"+cell, csvtest.OrMark(csvtest.At(batch.String, 1)))
		if got != want {
			t.Errorf("%q: got %q", cell, got)
		}
	}
}
