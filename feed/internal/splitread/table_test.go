package splitread_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/inspect"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/scan/infer"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

const fileRows = 1050

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// toyFile has the ids from first on, and their negatives.
func toyFile(first int) []byte {
	return encodeToy([]string{"id", "minus"}, fileRows, func(row, column int) int64 {
		return int64((first + row) * (1 - 2*column))
	})
}

// writeDays writes a partitioned table, and returns its folder and its rows as JSON.
func writeDays(t *testing.T) (folder string, rows []string) {
	folder = t.TempDir()
	for day := range 3 {
		writeFile(t, fmt.Sprintf("%s/day=%d/part.toy", folder, day), toyFile(day*fileRows))
		for id := day * fileRows; id < (day+1)*fileRows; id++ {
			rows = append(rows, fmt.Sprintf(`{"id": %d, "minus": %d, "day": %d}`, id, -id, day))
		}
	}
	writeFile(t, folder+"/day=3/part.toy", encodeToy([]string{"id", "minus"}, 0, nil))
	return folder, rows
}

// newReader infers the features, unless the config has some.
func newReader(t *testing.T, config scan.Config) *scan.Reader {
	store := local.NewStore()
	config.BlockBytes = 1 << 10
	if config.Features == nil {
		sampler := scan.NewReader(store, config, notice.Silent(), nil)
		config.Features = must(infer.Features(t.Context(), sampler, infer.AllFiles(store))).Features
	}
	return scan.NewReader(store, config, notice.Silent(), nil)
}

// readSplit decodes a split's rows in batches, and returns them as JSON, with the messages of its bad rows.
func readSplit(t *testing.T, reader *scan.Reader, split plan.Split) (rows, bad []string, _ error) {
	stream := splitread.Open(t.Context(), reader, splitread.Only(split), 0)
	defer stream.Close()
	decoder := must(scan.NewHeapDecoder(reader.Config, 50))
	for {
		next, err := stream.Next()
		if next.Lease == nil {
			return rows, bad, err
		}
		for _, cause := range next.Bad.Causes {
			bad = append(bad, cause.Err.Error())
		}
		for some := range slices.Chunk(next.Rows, 50) {
			finished, err := decoder.Decode(some)
			if err != nil {
				return rows, bad, err
			}
			rows = append(rows, linesOf(string(batch.AppendJSON(nil, reader.Config.Features, finished)))...)
			scan.Release(some)
		}
	}
}

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func readUnit(t *testing.T, reader *scan.Reader, from unit.Unit) (rows, bad []string, _ error) {
	return readSplit(t, reader, plan.Split{Lanes: [][]unit.Unit{{from}}})
}

func listing(t *testing.T, reader *scan.Reader) *unit.Listing {
	return must(unit.List(t.Context(), reader.Store, reader.Config.Inputs, reader.Config.Filters))
}

func readEpoch(t *testing.T, reader *scan.Reader, layout plan.Layout) (all []string) {
	epoch := plan.New(listing(t, reader), layout, 1, 0)
	for number := range layout.Splits {
		rows, _, err := readSplit(t, reader, epoch.Split(number))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, rows...)
	}
	return all
}

func sorted(rows []string) []string { return slices.Sorted(slices.Values(rows)) }

func TestEveryLayoutGivesEachRowOfATableOnce(t *testing.T) {
	folder, want := writeDays(t)
	reader := newReader(t, scan.Config{Inputs: [][]string{{folder}}, Shuffle: true})
	if sample := reader.Sample(t.Context(), listing(t, reader).At(0)); !sample.IsSeekable || !sample.CanGuess {
		t.Errorf("the planner is told %+v", sample)
	}
	for _, layout := range []plan.Layout{
		{Method: plan.Dealt, Splits: 7, Shares: 7, Lanes: 1, IsSeekable: true},
		{Method: plan.Dealt, Splits: 2, Shares: 2, Lanes: 1, IsExact: true},
		{Method: plan.Sampled, Splits: 3, Shares: 3, Lanes: 3, Window: 8 << 10},
		{Method: plan.Scattered, Splits: 4, Shares: 4, Lanes: 9, Window: 8 << 10, IsSeekable: true, Probe: 1 << 16},
	} {
		toyValuesRead.Store(0)
		got := readEpoch(t, reader, layout)
		if !slices.Equal(sorted(got), sorted(want)) || layout.Window > 0 && slices.Equal(got, want) {
			t.Errorf("%+v: got %d rows of %d, from %q on", layout, len(got), len(want), got[0])
		}
		if read := toyValuesRead.Load(); layout.IsSeekable && read != int64(2*len(want)) {
			t.Errorf("%+v: %d values were read for %d rows", layout, read, len(want))
		}
	}
}

func TestPiecesOfATableReadOnlyTheirOwnRowGroupsAndColumns(t *testing.T) {
	path := writeFile(t, t.TempDir()+"/part.toy", toyFile(0))
	features := []batch.Feature{{Name: "id", DType: batch.Int64}}
	reader := newReader(t, scan.Config{Inputs: [][]string{{path}}, Features: features})
	for _, byRange := range []bool{false, true} {
		cutter, id := unit.Cutter{Store: reader.Store, Shares: 4, ByRange: byRange}, 0
		cut := cutter.Cut(t.Context(), listing(t, reader), 0)[0]
		for index, want := range []int{300, 300, 200, 250} {
			toyValuesRead.Store(0)
			rows, _, err := readUnit(t, reader, unit.Piece{Cut: cut, Index: index}.Unit())
			if err != nil || len(rows) != want || toyValuesRead.Load() != int64(want) ||
				rows[0] != fmt.Sprintf(`{"id": %d}`, id) {
				t.Fatalf("piece %d: %d rows from %d values: %v", index, len(rows), toyValuesRead.Load(), err)
			}
			id += want
		}
	}
}

func TestTablesJoinWithEachOtherAndWithText(t *testing.T) {
	folder, text := t.TempDir(), "label\n"
	var want []string
	for id := range fileRows {
		text += fmt.Sprintln(id % 7)
		want = append(want, fmt.Sprintf(`{"id": %d, "label": %d, "minus": %d, "day": 4}`, id, id%7, -id-5))
	}
	table := writeFile(t, folder+"/a/day=4/part.toy", toyFile(0))
	reader := newReader(t, scan.Config{
		Inputs: [][]string{
			{table}, {writeFile(t, folder+"/b.csv", []byte(text))}, {writeFile(t, folder+"/c.toy", toyFile(5))},
			{folder + "/a"},
		},
		Joined: []string{"id", "label", "minus", "day"},
	})
	got := readEpoch(t, reader, plan.Layout{Method: plan.Sampled, Splits: 3, Shares: 3, Lanes: 1, Window: 8 << 10})
	if !slices.Equal(sorted(got), sorted(want)) {
		t.Errorf("got %d rows of %d, from %q on", len(got), len(want), got[0])
	}
}

func TestCountingATableReadsNoColumn(t *testing.T) {
	path := writeFile(t, t.TempDir()+"/part.toy", toyFile(0))
	reader := newReader(t, scan.Config{Inputs: [][]string{{path}}, OnlyCounts: true})
	split := plan.Split{Lanes: [][]unit.Unit{{listing(t, reader).At(0)}}}
	stream := splitread.Open(t.Context(), reader, splitread.Only(split), 0)
	defer stream.Close()
	toyValuesRead.Store(0)
	rows := 0
	for next := must(stream.Next()); next.Lease != nil; next = must(stream.Next()) {
		rows += len(next.Rows)
	}
	if rows != fileRows || toyValuesRead.Load() != 0 {
		t.Errorf("counted %d rows from %d values", rows, toyValuesRead.Load())
	}
}

func TestABadRowOfATableIsNamedAndCanBeSkipped(t *testing.T) {
	content := encodeToy([]string{"id"}, 257, func(row, _ int) int64 { return int64(row) })
	path := writeFile(t, t.TempDir()+"/part.toy", content)
	config := scan.Config{Inputs: [][]string{{path}}, Features: []batch.Feature{{Name: "id", DType: batch.Uint8}}}
	want := path + `, row 257: 256 does not fit feature "id"`
	_, _, err := readUnit(t, newReader(t, config), unit.Whole(path, 1))
	if !scan.IsDataError(err) || err.Error() != want {
		t.Errorf("got %v; want %s", err, want)
	}
	config.MaxBadRows = 1
	rows, bad, err := readUnit(t, newReader(t, config), unit.Whole(path, 1))
	if err != nil || len(rows) != 256 || !slices.Equal(bad, []string{want}) {
		t.Errorf("got %d rows, %q and %v", len(rows), bad, err)
	}
}

func TestATableThatCannotBeReadIsADataError(t *testing.T) {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	must(writer.Write(toyFile(0)))
	must(0, writer.Close())
	for _, test := range []struct {
		content               []byte
		stated, feature, want string
	}{
		{toyFile(0)[:4804], "", "id", "the footer is damaged"},
		{zipped.Bytes(), "", "id", "cannot be compressed as a whole"},
		{toyFile(0), "csv", "id", `this is a Toy file, but format="csv"`},
		{toyFile(0), "toy", "age", `there is no column "age"`},
	} {
		path := writeFile(t, t.TempDir()+"/part", test.content)
		reader := newReader(t, scan.Config{
			Inputs: [][]string{{path}}, Options: scan.Options{Format: test.stated},
			Features: []batch.Feature{{Name: test.feature, DType: batch.Int64}},
		})
		_, _, err := readUnit(t, reader, listing(t, reader).At(0))
		if !scan.IsDataError(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v; want %s", err, test.want)
		}
	}
}

func TestCatAndSchemaShowATable(t *testing.T) {
	folder, want := writeDays(t)
	inspector := inspect.Inspector{
		Store: local.NewStore(), Paths: []string{folder}, Warn: func(text string) { t.Error(text) },
	}
	var schema, rows strings.Builder
	must(0, cmp.Or(inspector.WriteSchema(t.Context(), &schema), inspector.WriteRows(t.Context(), &rows, 1<<20)))
	if got := linesOf(rows.String()); !slices.Equal(got, want) {
		t.Errorf("got %d rows of %d, from %q on", len(got), len(want), got[0])
	}
	if !strings.HasPrefix(schema.String(), "# Inferred from 3150 rows.\nformat = \"toy\"\nfeatures = {\n    \"id\": ") {
		t.Errorf("got %s", &schema)
	}
	writeFile(t, folder+"/day=1/notes.csv", []byte("a,b\n1,2\n"))
	err := inspector.WriteSchema(t.Context(), &schema)
	if !scan.IsSideFile(err) || !strings.Contains(err.Error(), "one is text and the other is a toy table") {
		t.Errorf("got %v", err)
	}
}
