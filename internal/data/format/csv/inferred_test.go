package csv_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv"
	"github.com/treadle-ml/treadle/internal/data/format/csv/csvtest"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
)

func TestAnInferredDTypeChangesNoLaterValue(t *testing.T) {
	const text, floats = `as treadle.Feature("string"`, `treadle.Feature("float64"`
	for _, test := range []struct {
		dtype            batch.DType
		hasGaps          bool
		usual, odd, want string
	}{
		{batch.Int64, false, "1", "007", text},
		{batch.Int64, false, "1", `"007"`, text},
		{batch.Int64, false, "1", "-00123456789012", text},
		{batch.Int64, false, "1", "+49301234", text},
		{batch.Int64, false, "+1", "+49301234", text},
		{batch.Int64, false, "1", "+7", text},
		{batch.Int64, false, "1", "12E5", text},
		{batch.Int64, false, "1", "99999999999999999999", text},
		{batch.Int64, false, "1", "2.5", floats},
		{batch.Int64, false, "1", "NA", floats},
		{batch.Int64, false, "+1", "+7", "7"},
		{batch.Int64, false, "1", "0", "0"},
		{batch.Int64, false, "1", "7.0", "7"},
		{batch.Int64, false, "1", "1e+05", "100000"},
		{batch.Int64, false, "1", "9007199254740993", "9007199254740993"},
		{batch.Float64, false, "0.5", "9007199254740993", text},
		{batch.Float64, false, "0.5", "-9007199254740993", text},
		{batch.Float64, false, "0.5", "007", text},
		{batch.Float64, false, "0.5", "+49301234", text},
		{batch.Float64, false, "0.5", "true", text},
		{batch.Float64, true, "1", "12E5", text},
		{batch.Float64, true, "1", "1234567890e12", text},
		{batch.Float64, true, "1", "-01", text},
		{batch.Float64, false, "0.5", "1e3", "1000"},
		{batch.Float64, false, "0.5", "+1.05e-05", "1.05e-05"},
		{batch.Float64, false, "0.5", "1.5e+30", "1.5e+30"},
		{batch.Bool, false, "true", "1", text},
		{batch.Bool, false, "true", "", `treadle.Feature("float32"`},
		{batch.Float32, true, "true", "0", text},
		{batch.Float32, true, "false", "true", "1"},
	} {
		// Narrow rows go through the table's kernels, and wide ones through those for rows.
		for _, width := range []int{2, csv.MinSmallColumns} {
			feature := csvtest.At(test.dtype, csvtest.UpTo(width)...)
			if test.hasGaps {
				feature.Default = [][]byte{make([]byte, test.dtype.Size())}
			}
			start := strings.Repeat(test.usual+",", width-1)
			got := decodeBothWays(t, csvtest.NoHeader.ForFile("", nil, true), start+test.usual, start+test.odd, feature)
			isAdvice := strings.Contains(test.want, "Feature")
			if got != test.want && (!isAdvice || !strings.Contains(got, test.want)) {
				t.Errorf("%s among %d of %s: got %s, want %s", test.odd, width, test.usual, got, test.want)
			}
		}
	}
}

func TestAGivenDTypeTakesCodesForNumbers(t *testing.T) {
	for odd, want := range map[string]string{"007": "7", "+49301234": "49301234", "12E5": "1200000"} {
		if got := decodeBothWays(t, csvtest.NoHeader, "1,1", "1,"+odd, csvtest.At(batch.Int64, 1)); got != want {
			t.Errorf("%s: got %s", odd, got)
		}
	}
}

// BenchmarkInferredFeatures shows what the checks of inferred dtypes cost beside given ones.
func BenchmarkInferredFeatures(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	integer := func() string { return fmt.Sprint(random.IntN(1 << random.IntN(20))) }
	float := func() string { return fmt.Sprintf("%.6f", random.NormFloat64()) }
	exponential := func() string { return fmt.Sprintf("%.18e", random.NormFloat64()) }
	hash := func() string { return fmt.Sprintf("%08x", random.Uint32()) }
	pixel := func() string { return fmt.Sprint(max(0, random.IntN(1024)-768)) }
	type part struct {
		dtype batch.DType
		count int
		cell  func() string
	}
	for name, parts := range map[string][]part{
		"integers": {{batch.Int64, 20, integer}},
		"floats":   {{batch.Float64, 20, float}},
		"numpy":    {{batch.Float64, 12, exponential}},
		"clicks":   {{batch.Int64, 1, integer}, {batch.Float64, 13, integer}, {batch.String, 26, hash}},
		"pixels":   {{batch.Int64, 785, pixel}},
	} {
		var features []batch.Feature
		var cells [batch.RunRows][]string
		for _, each := range parts {
			for range each.count {
				features = append(features, csvtest.At(each.dtype, len(features)))
				features[len(features)-1].Name = fmt.Sprint(len(features))
				for row := range cells {
					cells[row] = append(cells[row], each.cell())
				}
			}
		}
		var records batch.Run
		for row := range records.Records {
			records.Records[row] = batchtest.Pad([]byte(strings.Join(cells[row], ",")))
		}
		for _, isInferred := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/inferred=%t", name, isInferred), func(b *testing.B) {
				format, _ := detect.Sniff(records.Records[0], true, csvtest.NoHeader.ForFile("", nil, isInferred), features)
				decoder, _ := format.NewDecoder(features)
				layout, _ := batch.NewLayout(features, batch.RunRows, false)
				builder := layout.NewBuilder()
				if err := builder.Start(new(batch.Heap)); err != nil {
					b.Fatal(err)
				}
				for b.Loop() {
					if !decoder.(batch.RunDecoder).DecodeRun(&records, builder, 0) {
						b.Fatal("the run was declined")
					}
				}
			})
		}
	}
}
