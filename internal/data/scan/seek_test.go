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
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/text/encoding/unicode"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/data/format/csv/detect"
	"github.com/treadle-ml/treadle/internal/data/notice"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

var seeds = flag.Uint64("seeds", 4, "how many files of each kind are cut into ranges")

// cut divides a file on a grid, as the planner does, or else anywhere.
func cut(file unit.Unit, random *rand.Rand) (ranges []unit.Unit) {
	longest := 1 + random.Int64N(file.Size/pick[int64](random, 1, 8, 30)+1) + file.Size/100
	stride := pick(random, 0, longest, longest)
	for from := int64(0); from < file.Size; {
		file.Range = unit.Range{From: from, Stride: stride}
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

// portions divides a file by its rows.
func portions(file unit.Unit, random *rand.Rand) (units []unit.Unit) {
	parts, count := 1+random.IntN(6), 1+random.IntN(9)
	for i := range parts * count {
		file.Portion = unit.Portion{Part: i / count, Parts: parts, Index: i % count, Count: count}
		units = append(units, file)
	}
	return units
}

// pieces divides a file as results do.
func pieces(file unit.Unit, random *rand.Rand) (units []unit.Unit) {
	cut := unit.Uncut(file)
	cut.Pieces = 2 + random.IntN(20)
	cut.Step = max(file.Size/int64(cut.Pieces), 1)
	for index := range cut.Pieces {
		units = append(units, unit.Piece{Cut: cut, Index: index}.Unit())
	}
	return units
}

// readRanges shares the units among two readers, which take them in order or at random. It joins their rows in order.
func readRanges(t testing.TB, config scan.Config, ranges []unit.Unit, random *rand.Rand) (all reading) {
	var cursors [2]*scan.Cursor
	board := newBoard(ranges[0], random)
	for i := range cursors {
		cursors[i] = newPeer(config, ranges[0], board).NewCursor()
		defer cursors[i].Close()
	}
	order, each := random.Perm(len(ranges)), make([]reading, len(ranges))
	if random.IntN(2) == 0 {
		slices.Sort(order)
	}
	for _, index := range order {
		cursor := pick(random, cursors[:]...)
		leased := []unit.Unit{ranges[index]}
		if random.IntN(2) == 0 {
			board.AddEntries("", leased)
		}
		each[index] = read(t, cursor, leased[0])
		if each[index].err != nil {
			cursor.Close()
		}
	}
	for _, part := range each {
		all = reading{append(all.rows, part.rows...), all.bad + part.bad, cmp.Or(all.err, part.err)}
	}
	return all
}

// checkCut compares a random cut with the whole file. Only split_files=True may fail a file that can be read whole.
func checkCut(t testing.TB, config scan.Config, file unit.Unit, whole reading, mayFail bool, random *rand.Rand) {
	t.Helper()
	config.Shuffle, config.SplitFiles = random.IntN(2) == 0, random.IntN(5) == 0
	config.NeverSearches = !config.SplitFiles && random.IntN(4) == 0
	config.BlockBytes = pick(random, 1, 1, 4<<10, 64<<10)
	ranges := pick(random, cut, cut, cut, portions, pieces)(file, random)
	if ranges[0].Portion.Count > 0 && !newReader(config, file).Sample(t.Context(), file).IsSeekable {
		return // its portions are stripes, whose rows come in another order
	}
	got := readRanges(t, config, ranges, random)
	about := fmt.Sprintf("%d units like %+v, split_files=%v, max_bad_rows=%d",
		len(ranges), ranges[len(ranges)/2], config.SplitFiles, config.MaxBadRows)
	switch {
	case got.err != nil:
		if !scan.IsDataError(got.err) || whole.err == nil && (!mayFail || !config.SplitFiles) {
			t.Errorf("%s: %v", about, got.err)
		} else if !config.SplitFiles && config.Quote == nil && config.Dialect != detect.Hive &&
			(got.err.Error() != whole.err.Error() || !slices.Equal(got.rows, whole.rows)) {
			t.Errorf("%s: %d rows and %v; want %d and %v", about, len(got.rows), got.err, len(whole.rows), whole.err)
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

func TestRangesHaveTheRowsOfTheWholeFile(t *testing.T) {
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
				for range 4 {
					checkCut(t, config, file, whole, isDamaged || !data.isPlain, random)
				}
				if t.Failed() {
					t.Fatal("the seed was", seed)
				}
			}
		})
	}
}

// Every range inside the long row looks like one of many rows, however far its reader might look.
func TestALongRowOfRowsIsOneRow(t *testing.T) {
	for _, test := range []struct {
		kind
		long string
	}{
		{kindNamed("prose"), "1," + quoted(strings.Repeat("1,2\n", 200_000)) + "\n"},
		{kindNamed("records"), record(strings.Repeat(record("x"), 50_000))},
	} {
		random, config := rand.New(rand.NewPCG(1, 1)), test.config()
		start := test.header + strings.Repeat(test.row(0, random), 9)
		file := store(t, t.TempDir(), start+test.long+test.row(1, random)+test.long)
		whole := readAlone(t, config, file)
		for range 4 {
			if got := readRanges(t, config, cut(file, random), random); got.err != nil || len(got.rows) != 12 ||
				!slices.Equal(got.rows, whole.rows) {
				t.Errorf("%s: got %d rows and %v", test.name, len(got.rows), got.err)
			}
		}
		config.SplitFiles, file.Range = true, unit.Range{To: int64(len(start)) + 100}
		if err := readAlone(t, config, file).err; !strings.Contains(fmt.Sprint(err), "split_files=True allows") {
			t.Errorf("%s: a broken promise gives %v", test.name, err)
		}
	}
}

// The cell is longer than a block and than a range, so nothing near its middle shows that it is one.
func TestTheLinesOfAQuotedNumberAreNotTakenForRows(t *testing.T) {
	content := "1,2\n3,\"\n" + strings.Repeat("4,5\n", 10_000) + "\"\n6,7\n"
	config, file := kindNamed("numbers").config(), store(t, t.TempDir(), content)
	config.BlockBytes = 4 << 10
	for bounds, want := range map[unit.Range][]string{
		{From: 10}:                 {"6,7"},
		{From: 10_000, To: 20_000}: nil,
	} {
		file.Range = bounds
		if got := readAlone(t, config, file); got.err != nil || !slices.Equal(got.rows, want) {
			t.Errorf("%+v gives %d rows and %v", bounds, len(got.rows), got.err)
		}
	}
}

func TestThePortionsOfAFileThatIsNotSeekableHaveEachRowOnce(t *testing.T) {
	data, random := kindNamed("prose"), rand.New(rand.NewPCG(1, 1))
	content, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(data.write(random, 50, false))
	file := store(t, t.TempDir(), content)
	whole, got := readAlone(t, data.config(), file), readRanges(t, data.config(), portions(file, random), random)
	slices.Sort(whole.rows)
	slices.Sort(got.rows)
	if got.err != nil || len(got.rows) != 50 || !slices.Equal(got.rows, whole.rows) {
		t.Errorf("got %d rows and %v", len(got.rows), got.err)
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
		for _, each := range cut(store(t, t.TempDir(), content), random) {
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
func TestEveryCutInTwoIsRight(t *testing.T) {
	for _, test := range []struct {
		kind, body string
	}{
		{"prose", "1,2\n3,\"open\n4,5\n6,7\n"},
		{"prose", "1,2\none\"\n3,4\n"},
		{"spaces", "1 2\n  3  4\none\"\n5 6\n"},
		{"comments", "1,\"x\n1,2\n#\"\n"},
		{"records", record(record("x")[:12]) + record("") + record("y")},
	} {
		data := kindNamed(test.kind)
		config, file := data.config(), store(t, t.TempDir(), data.header+test.body)
		config.MaxBadRows, config.BlockBytes = 100, 4<<10
		whole := readAlone(t, config, file)
		for at := int64(1); at < file.Size; at++ {
			first, second := file, file
			first.Range = unit.Range{To: at, Stride: at}
			second.Range = unit.Range{From: at, Stride: at}
			got := readRanges(t, config, []unit.Unit{first, second}, rand.New(rand.NewPCG(1, 1)))
			if got.err != nil || !slices.Equal(got.rows, whole.rows) || got.bad != whole.bad {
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

// An earlier feed has left the range's end on the board. That is the file's end, to which no search leads.
func TestASearchedRangeIgnoresAnEndThatAnotherFeedHasProven(t *testing.T) {
	config, board := kindNamed("numbers").config(), new(boundary.Board)
	config.BlockBytes, config.Quote, config.NeverSearches = 512, new(""), true
	file := store(t, t.TempDir(), strings.Repeat("1,2\n", 127)+"3,\n\n")
	ranges := []unit.Unit{file, file}
	ranges[0].Range, ranges[1].Range = unit.Range{To: 510, Stride: 510}, unit.Range{From: 510, Stride: 510}
	earlier := newPeer(config, file, board).NewCursor()
	defer earlier.Close()
	read(t, earlier, ranges[1])
	board.AddEntries("", ranges)

	config.NeverSearches = false
	if got := readAlone(t, config, ranges[0]); got.err != nil || len(got.rows) != 128 {
		t.Errorf("got %d rows and %v", len(got.rows), got.err)
	}
}

func TestALongWaitAdvisesSplitFilesOnlyWhereThatHelps(t *testing.T) {
	middle, second := unit.Range{From: 9}, unit.Portion{Parts: 1, Index: 1, Count: 2}
	for _, test := range []struct {
		kind   string
		wanted unit.Unit
		helps  bool
	}{
		{"prose", unit.Unit{Range: middle}, true},
		{"prose", unit.Unit{Portion: second}, false},
		{"escapes", unit.Unit{Range: middle}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			config, file := kindNamed(test.kind).config(), store(t, t.TempDir(), "a,b\n1,2\n3,4\n5,6\n")
			config.Inputs, file.Range, file.Portion = [][]string{{file.Path}}, test.wanted.Range, test.wanted.Portion
			warnings, board := make(chan string, 1), new(boundary.Board)
			reader := scan.NewReader(files, config, notice.NewLimiter(func(text string) { warnings <- text }), nil)
			warning := sync.OnceValue(func() string { return <-warnings })
			reader.SharePrescans(func(ctx context.Context, request boundary.Request) (boundary.Response, error) {
				warning()
				return board.Answer(ctx, request)
			}, "", true)
			cursor := reader.NewCursor()
			defer cursor.Close()
			err := read(t, cursor, file).err
			if err != nil || strings.Contains(warning(), "split_files") != test.helps {
				t.Errorf("%s, %+v: got %q and %v", test.kind, test.wanted, warning(), err)
			}
		})
	}
}

// A unit without a version stands for an HDFS file that is still open, whose writer has flushed a part of a row.
func TestTheEndOfAFileThatGrowsIsNoBoundary(t *testing.T) {
	config, board, folder := kindNamed("prose").config(), new(boundary.Board), t.TempDir()
	flushed := "a,b\n1,2\n3,a long r"
	last := unit.Whole(store(t, folder, flushed).Path, int64(len(flushed)))
	for _, last.Range = range []unit.Range{{From: 15, Stride: 2}, {From: 15, Stride: 15}, {From: 15}} {
		for _, step := range []struct {
			content string
			want    []string
		}{{flushed, nil}, {flushed + "ow\n4,5\n", []string{"4,5"}}} {
			store(t, folder, step.content)
			cursor := newPeer(config, last, board).NewCursor()
			if got := read(t, cursor, last); got.err != nil || !slices.Equal(got.rows, step.want) {
				t.Errorf("%+v: got %q and %v", last.Range, got.rows, got.err)
			}
			cursor.Close()
		}
	}
}
