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

	"github.com/parquet-go/parquet-go"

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

type pair struct {
	ID    int64 `parquet:"id"`
	Minus int64 `parquet:"minus"`
}

// tableOf has the ids from first on and their negatives, in row groups of 100 rows and pages of a few.
func tableOf(first, rows int) []byte {
	var file bytes.Buffer
	writer := parquet.NewGenericWriter[pair](&file, parquet.MaxRowsPerRowGroup(100), parquet.PageBufferSize(200))
	for id := int64(first); id < int64(first+rows); id++ {
		must(writer.Write([]pair{{id, -id}}))
	}
	must(0, writer.Close())
	return file.Bytes()
}

func tableFile(first int) []byte { return tableOf(first, fileRows) }

// writeDays writes a partitioned table, and returns its folder and its rows as JSON.
func writeDays(t *testing.T) (folder string, rows []string) {
	folder = t.TempDir()
	for day := range 3 {
		writeFile(t, fmt.Sprintf("%s/day=%d/part.parquet", folder, day), tableFile(day*fileRows))
		for id := day * fileRows; id < (day+1)*fileRows; id++ {
			rows = append(rows, fmt.Sprintf(`{"id": %d, "minus": %d, "day": %d}`, id, -id, day))
		}
	}
	writeFile(t, folder+"/day=3/part.parquet", tableOf(0, 0))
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
	if sample := reader.Sample(t.Context(), listing(t, reader).At(0)); !sample.IsSeekable || !sample.IsSearchable {
		t.Errorf("the planner is told %+v", sample)
	}
	for _, layout := range []plan.Layout{
		{Method: plan.Dealt, Splits: 7, Shares: 7, Lanes: 1, IsSeekable: true},
		{Method: plan.Dealt, Splits: 2, Shares: 2, Lanes: 1, IsExact: true},
		{Method: plan.Sampled, Splits: 3, Shares: 3, Lanes: 3, Window: 8 << 10},
		{Method: plan.Scattered, Splits: 4, Shares: 4, Lanes: 9, Window: 8 << 10, IsSeekable: true},
	} {
		got := readEpoch(t, reader, layout)
		if !slices.Equal(sorted(got), sorted(want)) || layout.Window > 0 && slices.Equal(got, want) {
			t.Errorf("%+v: got %d rows of %d, from %q on", layout, len(got), len(want), got[0])
		}
	}
}

// Ledgers and results store pieces, so their rows must never change.
func TestAPieceOfATableHasRowsInProportionToItsBytes(t *testing.T) {
	content := tableFile(0)
	path := writeFile(t, t.TempDir()+"/part.parquet", content)
	features := []batch.Feature{{Name: "id", DType: batch.Int64}}
	reader := newReader(t, scan.Config{Inputs: [][]string{{path}}, Features: features})
	for _, byRange := range []bool{false, true} {
		cut := unit.Cutter{Store: reader.Store, Shares: 4, ByRange: byRange}.Cut(t.Context(), listing(t, reader), 0)[0]
		id := 0
		for index := range 4 {
			rows, _, err := readUnit(t, reader, unit.Piece{Cut: cut, Index: index}.Unit())
			want := index * int(cut.Step) * fileRows / len(content)
			if err != nil || id != want || rows[0] != fmt.Sprintf(`{"id": %d}`, id) {
				t.Fatalf("piece %d starts after %d rows, and not %d, at %.1q: %v", index, id, want, rows, err)
			}
			id += len(rows)
		}
		if id != fileRows {
			t.Errorf("the pieces have %d rows", id)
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
	table := writeFile(t, folder+"/a/day=4/part.parquet", tableFile(0))
	reader := newReader(t, scan.Config{
		Inputs: [][]string{
			{table}, {writeFile(t, folder+"/b.csv", []byte(text))}, {writeFile(t, folder+"/c.parquet", tableFile(5))},
			{folder + "/a"},
		},
		Joined: []string{"id", "label", "minus", "day"},
	})
	got := readEpoch(t, reader, plan.Layout{Method: plan.Sampled, Splits: 3, Shares: 3, Lanes: 1, Window: 8 << 10})
	if !slices.Equal(sorted(got), sorted(want)) {
		t.Errorf("got %d rows of %d, from %q on", len(got), len(want), got[0])
	}
}

func TestABadRowOfATableIsNamedAndCanBeSkipped(t *testing.T) {
	content := tableOf(0, 257)
	path := writeFile(t, t.TempDir()+"/part.parquet", content)
	config := scan.Config{Inputs: [][]string{{path}}, Features: []batch.Feature{{Name: "id", DType: batch.Uint8}}}
	want := path + `, row 257: feature "id": 256 does not fit in uint8`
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
	must(writer.Write(tableFile(0)))
	must(0, writer.Close())
	for _, test := range []struct {
		content               []byte
		stated, feature, want string
	}{
		{tableFile(0)[:4804], "", "id", "does not end in a footer"},
		{zipped.Bytes(), "", "id", "cannot be compressed as a whole"},
		{tableFile(0), "csv", "id", `this is a Parquet file, but format="csv"`},
		{tableFile(0), "parquet", "age", `there is no column "age"`},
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
	if !strings.HasPrefix(schema.String(), "# Inferred from 3150 rows.\nformat = \"parquet\"\nfeatures = {\n    \"id\": ") {
		t.Errorf("got %s", &schema)
	}
	writeFile(t, folder+"/day=1/notes.csv", []byte("a,b\n1,2\n"))
	err := inspector.WriteSchema(t.Context(), &schema)
	if !scan.IsSideFile(err) || !strings.Contains(err.Error(), "one is text and the other is Parquet") {
		t.Errorf("got %v", err)
	}
}
