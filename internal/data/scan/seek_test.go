package scan_test

import (
	"cmp"
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

var seeds = flag.Uint64("seeds", 4, "how many files of each kind are cut into ranges")

// cut divides a file on a grid, as the planner does, or else anywhere.
func cut(file unit.Unit, probe int, random *rand.Rand) (ranges []unit.Unit) {
	longest := 1 + random.Int64N(file.Size/pick[int64](random, 1, 8, 30)+1) + file.Size/100
	stride := pick(random, 0, longest, longest)
	for from := int64(0); from < file.Size; {
		file.Range = unit.Range{From: from, Probe: probe, Stride: stride}
		if from == 0 || stride == 0 {
			from += 1 + random.Int64N(longest)
		} else {
			from += stride
		}
		if from < file.Size {
			file.Range.To = from
		}
		ranges = append(ranges, file)
	}
	return ranges
}

// readRanges shares the ranges among two readers, which take them in order or at random. It joins their rows in order.
func readRanges(t testing.TB, config scan.Config, ranges []unit.Unit, random *rand.Rand) (all reading) {
	var cursors [2]*scan.Cursor
	for i := range cursors {
		cursors[i] = newReader(config, ranges[0]).NewCursor()
		defer cursors[i].Close()
	}
	order, each := random.Perm(len(ranges)), make([]reading, len(ranges))
	if random.IntN(2) == 0 {
		slices.Sort(order)
	}
	for _, index := range order {
		cursor := pick(random, cursors[:]...)
		each[index] = read(t, cursor, ranges[index])
		if each[index].err != nil {
			cursor.Close()
		}
	}
	for _, part := range each {
		all = reading{append(all.rows, part.rows...), all.bad + part.bad, cmp.Or(all.err, part.err)}
	}
	return all
}

// checkCut compares a random cut with the whole file. Short probes let small files mislead a guess.
func checkCut(t testing.TB, config scan.Config, file unit.Unit, whole reading, mayFail bool, random *rand.Rand) {
	t.Helper()
	probe := pick(random, 0, 16, 40, 100, 400, 2000, unit.MinProbe)
	config.Shuffle, config.SplitFiles = random.IntN(2) == 0, random.IntN(5) == 0
	config.BlockBytes = pick(random, 1, 1, 4<<10, 64<<10)
	ranges := cut(file, probe, random)
	got := readRanges(t, config, ranges, random)
	about := fmt.Sprintf("%d ranges like %+v, split_files=%v, max_bad_rows=%d",
		len(ranges), ranges[len(ranges)/2].Range, config.SplitFiles, config.MaxBadRows)
	switch {
	case got.err != nil:
		if !scan.IsDataError(got.err) || whole.err == nil && (!mayFail || probe == 0 && !config.SplitFiles) {
			t.Errorf("%s: %v", about, got.err)
		}
	case whole.err != nil:
		t.Errorf("%s: no range reports %v", about, whole.err)
	case !slices.Equal(got.rows, whole.rows):
		at := 0
		for at < min(len(got.rows), len(whole.rows)) && got.rows[at] == whole.rows[at] {
			at++
		}
		t.Errorf("%s: %d rows of %d; from row %d on they are %.60q, and not %.60q",
			about, len(got.rows), len(whole.rows),
			at, got.rows[at:min(at+3, len(got.rows))], whole.rows[at:min(at+3, len(whole.rows))])
	case got.bad != whole.bad:
		t.Errorf("%s: %d bad rows, and not %d", about, got.bad, whole.bad)
	}
}

func TestRangesHaveTheRowsOfTheWholeFileOrFail(t *testing.T) {
	for _, data := range kinds {
		t.Run(data.name, func(t *testing.T) {
			folder := t.TempDir()
			for seed := range *seeds {
				random, config, isDamaged := rand.New(rand.NewPCG(seed, 0)), data.config(), seed%2 == 1
				if isDamaged {
					config.MaxBadRows = pick(random, 0, 1000, 1000)
				}
				rows := 5 + random.IntN(pick(random, 20, 200))
				file := store(t, folder, data.write(random, rows, isDamaged))
				whole := readAlone(t, config, file)
				if !isDamaged && (whole.err != nil || len(whole.rows) != rows) {
					t.Fatalf("seed %d: the whole file has %d rows of %d: %v", seed, len(whole.rows), rows, whole.err)
				}
				for range 3 {
					checkCut(t, config, file, whole, isDamaged || !data.isPlain, random)
				}
				if t.Failed() {
					t.Fatal("the seed was", seed)
				}
			}
		})
	}
}

// With the probe that the planner gives, only a very long row can mislead a guess, so ordinary files never fail.
func TestLargeFilesAreCutWithoutAnError(t *testing.T) {
	for _, name := range []string{"prose", "rows in cells", "comments", "spark", "records in records"} {
		data := kindNamed(name)
		random, config := rand.New(rand.NewPCG(1, 1)), data.config()
		config.Shuffle, config.BlockBytes = true, 16<<10
		file := store(t, t.TempDir(), data.write(random, 3000, false))
		whole, got := readAlone(t, config, file), readRanges(t, config, cut(file, unit.MinProbe, random), random)
		if err := cmp.Or(whole.err, got.err); err != nil || !slices.Equal(got.rows, whole.rows) {
			t.Errorf("%s: %d rows of %d: %v", data.name, len(got.rows), len(whole.rows), err)
		}
	}
}

func TestALongRowOfRowsIsAnErrorThatNamesTheRemedy(t *testing.T) {
	for _, test := range []struct {
		kind
		long string
	}{
		{kindNamed("prose"), "1," + quoted(strings.Repeat("1,2\n", unit.MinProbe)) + "\n"},
		{kindNamed("records"), record(strings.Repeat(record("x"), unit.MinProbe/4))},
	} {
		random := rand.New(rand.NewPCG(1, 1))
		start := test.header + strings.Repeat(test.row(0, random), 9)
		first := store(t, t.TempDir(), start+test.long+test.row(1, random))
		first.Range = unit.Range{To: int64(len(start)) + 100, Probe: unit.MinProbe}
		if err := readAlone(t, test.config(), first).err; !strings.Contains(fmt.Sprint(err), "split_files=False") {
			t.Errorf("%s: got %v", test.name, err)
		}
	}
}

// The other tests trust a reading of the whole file. This one trusts only encoding/csv.
func TestRangesHaveTheCellsThatEncodingCSVFinds(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for seed := range *seeds {
		random, config := rand.New(rand.NewPCG(seed, 5)), kindNamed("prose").config()
		content := "a,b\n"
		for id := range 30 {
			cell := quoted(jumble(random, "é", ",", `"`, "\n", "\n1,2\n"))
			content += fmt.Sprint(id, ",", cell, pick(random, "\n", "\r\n", "\n\n"))
		}
		want, err := csv.NewReader(strings.NewReader(content)).ReadAll()
		if err == nil && seed%3 == 2 { // such a file cannot be entered, so its first range has all the rows
			content, err = utf16.String(content)
		}
		if err != nil {
			t.Fatal(err)
		}
		config.BlockBytes = 4 << 10
		got := [][]string{{"a", "b"}}
		for _, each := range cut(store(t, t.TempDir(), content), unit.MinProbe, random) {
			got = append(got, decodeAll(t, config, each)...)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: got %q; want %q", seed, got, want)
		}
	}
}

func decodeAll(t *testing.T, config scan.Config, from unit.Unit) (rows [][]string) {
	cursor := newReader(config, from).NewCursor()
	defer cursor.Close()
	decoder, err := scan.NewHeapDecoder(config, 1)
	found, failure := appendRows(t, nil, cursor, from)
	if err := cmp.Or(err, failure); err != nil {
		t.Fatal(err)
	}
	for _, row := range found {
		finished, err := decoder.Decode([]scan.Row{row})
		if err != nil {
			t.Fatal(err)
		}
		cells := batch.ValuesOf(config.Features, finished)
		rows = append(rows, []string{string(cells[0].Bytes(0)), string(cells[1].Bytes(0))})
	}
	return rows
}

// Each of these files has a place that looks like the start of a row, or like the end of a cell, and is not.
func TestEveryCutInTwoIsRightOrFails(t *testing.T) {
	for _, test := range []struct {
		kind, body string
		mayFail    bool
	}{
		{"prose", "1,2\n3,\"open\n4,5\n6,7\n", true},
		{"prose", "1,2\none\"\n3,4\n", true},
		{"spaces", "1 2\n  3  4\none\"\n5 6\n", true},
		{"comments", "1,\"x\n1,2\n#\"\n", false},
		{"records", record(record("x")[:12]) + record("") + record("y"), true},
	} {
		data := kindNamed(test.kind)
		config, file := data.config(), store(t, t.TempDir(), data.header+test.body)
		config.MaxBadRows, config.BlockBytes = 100, 4<<10
		whole := readAlone(t, config, file)
		for at := int64(1); at < file.Size; at++ {
			first, second := file, file
			first.Range = unit.Range{To: at, Probe: unit.MinProbe}
			second.Range = unit.Range{From: at, Probe: unit.MinProbe}
			got := readRanges(t, config, []unit.Unit{first, second}, rand.New(rand.NewPCG(1, 1)))
			isRight := got.err == nil && slices.Equal(got.rows, whole.rows) && got.bad == whole.bad
			if !isRight && (!test.mayFail || !strings.Contains(fmt.Sprint(got.err), "split_files=False")) {
				t.Errorf("%q, cut at %d: got %+v; want %+v", test.body, at, got, whole)
			}
		}
	}
}

// A feed's streams share one reader, and the stream that reads filler is closed early.
func TestACancelledCursorDoesNotFailTheNext(t *testing.T) {
	file := store(t, t.TempDir(), strings.Repeat(record("four"), 3))
	file.Range = unit.Range{From: 1}
	cursor := newReader(kindNamed("records").config(), file).NewCursor()
	defer cursor.Close()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := cursor.Open(cancelled, file); err == nil {
		t.Fatal("a cancelled cursor has opened its file")
	}
	if got := read(t, cursor, file); got.err != nil || len(got.rows) != 2 {
		t.Errorf("got %q and %v", got.rows, got.err)
	}
}

func kindNamed(name string) kind {
	return kinds[slices.IndexFunc(kinds, func(each kind) bool { return each.name == name })]
}

func FuzzRanges(f *testing.F) {
	for i, data := range kinds {
		f.Add(uint8(i), uint64(i), strings.TrimPrefix(data.write(rand.New(rand.NewPCG(2, 2)), 8, true), data.header))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, index uint8, seed uint64, body string) {
		data, random := kinds[int(index)%len(kinds)], rand.New(rand.NewPCG(seed, 0))
		config := data.config()
		config.MaxBadRows = pick(random, 0, 1000)
		if file := store(t, folder, data.header+body); file.Size > 0 {
			checkCut(t, config, file, readAlone(t, config, file), true, random)
		}
	})
}
