package scan_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

var seeds = flag.Uint64("seeds", 40, "how many files of each kind are cut into ranges")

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
		t.Errorf("%s: %d rows of %d; from row %d on they are %.60q, and not %.60q", about, len(got.rows), len(whole.rows),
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
	for _, data := range kinds {
		if data.name == "headers in records" {
			continue
		}
		random, config := rand.New(rand.NewPCG(1, 1)), data.config()
		config.Shuffle, config.BlockBytes = true, 16<<10
		file := store(t, t.TempDir(), data.write(random, 10000, false))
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
