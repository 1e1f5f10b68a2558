package csv_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
)

// runOf returns rows that lie apart, or in lines that follow the end of another row. It may quote cells that have no
// quote yet.
func runOf(random *rand.Rand, cell func(column int) string, columns int) *batch.Run {
	run, cells := &batch.Run{}, make([]string, columns)
	text := []byte(pick(random, "1,2,3,4\n", "\n\n\n\n\n\n\n\n", "\xa9bcdef\\\n", "1234567,", "text,1\"\n"))
	quoted := pick(random, 0, 0, 0.002, 0.5, 1)
	for row := range run.Records {
		for column := range cells {
			cells[column] = cell(column)
			if random.Float64() < quoted && !strings.Contains(cells[column], `"`) {
				cells[column] = `"` + cells[column] + `"`
			}
		}
		run.Records[row] = batchtest.Pad([]byte(strings.Join(cells, ",")))
		text = append(append(text, run.Records[row]...), '\n')
	}
	if random.IntN(2) == 0 {
		run.Text = batchtest.Pad(text)
	}
	return run
}

func TestRunsOfRowsAgreeWithSingleRows(t *testing.T) {
	usual := map[batch.DType][]string{
		batch.Int32: {
			"0", "-1", "007", "12345678", "-1234567", "-12345678", "2147483647", "-2147483648", " 7", "7.0",
		},
		batch.Int64:   {"0", "-0", "99999999", "123456789012345678", "-9223372036854775808"},
		batch.Uint8:   {"0", "255"},
		batch.Bool:    {"0", "1", "true"},
		batch.Float32: {"0", "-7", "16777219", "-0", "-1.5", "1e3", "2.5E-3", "inf", "16777217"},
		batch.Float64: {"0", "99999999", "-00", "-1.5", "0.1", "1e-300", "9007199254740993"},
		batch.String: {
			"", "a", "-", "é", strings.Repeat("s", 22), strings.Repeat("l", 23), `"a,b"`, `""""`, "\"two\nlines\"",
			`"` + strings.Repeat(`""`, 22) + `"`, `"` + strings.Repeat(`"",long`, 12) + `"`,
		},
	}
	odd := []string{
		"", "", "-", "x", "256", "-2", "1,2", `"1"`, "\xff", "NA", "1-1", "2147483648", "1.5", "1e39",
		`5"`, `"1"2`, `"1""2"`, `"`, "1\x1f2",
	}
	dtypes := []batch.DType{
		batch.Int32, batch.Int64, batch.Uint8, batch.Bool, batch.Float32, batch.Float64, batch.String,
	}
	random, taken := rand.New(rand.NewPCG(1, 1)), 0
	const rounds = 3000
	for range rounds {
		var features []batch.Feature
		var cells [][]string
		for i := range 1 + random.IntN(5) {
			dtype := dtypes[random.IntN(len(dtypes))]
			feature, choices := csvtest.At(dtype, len(cells)), usual[dtype][:1+random.IntN(len(usual[dtype]))]
			if dtype != batch.String && random.IntN(3) == 0 {
				feature = csvtest.At(dtype, len(cells)+1, len(cells))
			}
			feature.Name = fmt.Sprint(i)
			if random.IntN(2) == 0 {
				value := []byte("\x01\x00\x00\x00\x00\x00\x00\x00")[:min(dtype.Size(), 8)]
				value[len(value)-1] |= byte(random.IntN(2) * (len(value) - 1))
				feature.Default, choices = [][]byte{value}, append([]string{""}, choices...)
			}
			for features = append(features, feature); len(cells) <= feature.Columns[0].Index; {
				cells = append(cells, choices)
			}
		}
		records := runOf(random, func(column int) string {
			if random.IntN(100*len(cells)) == 0 {
				return pick(random, odd...)
			}
			return pick(random, cells[column]...)
		}, len(cells))
		format := csv.Format{Dialect: csv.Commas, Columns: len(cells)}
		decoder, err := format.NewDecoder(features)
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := batchtest.Decode(decoder, features, records.Records[:]...)
		got, err := batchtest.Decode(wholeRun{decoder.(batch.RunDecoder), records}, features, records.Records[:]...)
		if err == nil {
			taken++
		}
		for _, record := range records.Records {
			if decoder.(batch.Checker).CountValid(record, []batch.Span{{End: uint32(len(record))}}) == 0 {
				continue
			}
			if _, err := batchtest.Decode(decoder, features, record); err != nil {
				t.Fatalf("%q as %+v counts as valid: %v", record, features, err)
			}
		}
		if err == nil && (wantErr != nil || fmt.Sprint(got) != fmt.Sprint(want)) {
			t.Fatalf("%q as %+v:\ngot  %v\nwant %v, %v", records.Records, features, got, want, wantErr)
		}
	}
	if taken < rounds*3/5 {
		t.Errorf("only %d runs of %d were taken", taken, rounds)
	}
}

func TestRunsOfOtherDialectsAgreeWithSingleRows(t *testing.T) {
	long := strings.Repeat("long", 9)
	spark, unquoted, escaped := csv.Commas, csv.Commas, csv.Commas
	spark.Family, spark.SparkEscape = csv.SparkFamily, '\\'
	unquoted.Family, unquoted.Quote = csv.HiveFamily, csv.NoByte
	escaped.Escape = '\\'
	features := []batch.Feature{csvtest.At(batch.String, 0), csvtest.At(batch.String, 1)}
	features[0].Name, features[1].Default = "without", [][]byte{[]byte("default")}
	random := rand.New(rand.NewPCG(3, 3))
	for _, dialect := range []csv.Dialect{spark, unquoted, escaped} {
		for range 1000 {
			odd := pick(random, "", "", "", `"`+long+`\""`, `"`+long+`"""`, `"\\`+long+`"`, `\,`+long)
			records := runOf(random, func(int) string {
				if random.IntN(20) == 0 {
					return odd
				}
				return pick(random, "", `""`, "a", long)
			}, 2)
			decoder, _ := csv.Format{Dialect: dialect, Columns: 2}.NewDecoder(features)
			want, wantErr := batchtest.Decode(decoder, features, records.Records[:]...)
			got, err := batchtest.Decode(wholeRun{decoder.(batch.RunDecoder), records}, features, records.Records[:]...)
			if err != nil && odd == "" || err == nil && (wantErr != nil || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want)) {
				t.Fatalf("%q in %+v:\ngot  %q, %v\nwant %q, %v", records.Records, dialect, got, err, want, wantErr)
			}
		}
	}
}

func TestARunTakesNoAllocation(t *testing.T) {
	features := []batch.Feature{
		csvtest.OrZero(csvtest.At(batch.Int64, 0, 1)), csvtest.At(batch.Float32, 2), csvtest.At(batch.Float64, 3),
		csvtest.At(batch.String, 4),
	}
	record, records := batchtest.Pad([]byte("-1,,1e3,0.25,"+strings.Repeat("x", 30))), batch.Run{}
	for row := range records.Records {
		records.Records[row] = record
	}
	decoder, _ := csv.Format{Dialect: csv.Commas, Columns: 5}.NewDecoder(features)
	if count := batchtest.Allocations(t, wholeRun{decoder.(batch.RunDecoder), &records}, features, record); count > 0 {
		t.Errorf("%v allocations", count)
	}
}

// A wholeRun decodes all of its rows along with the first.
type wholeRun struct {
	decoder batch.RunDecoder
	records *batch.Run
}

func (w wholeRun) Decode(_ []byte, into *batch.Builder, row int) error {
	if row == 0 && !w.decoder.DecodeRun(w.records, into, 0) {
		return errors.New("declined")
	}
	return nil
}
