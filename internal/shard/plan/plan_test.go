package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

func listingOf(suffix func(file int) string, sizes ...int64) *unit.Listing {
	files := &list.Files{}
	for i, size := range sizes {
		files.Add(storage.Info{Path: fmt.Sprintf("/data/%03d.csv%s", i, suffix(i)), Size: size, ModTime: time.Unix(1790000000, 0)})
	}
	return unit.NewListing(files)
}

func plain(int) string { return "" }

var seekable = unit.Sample{RowBytes: 100, IsSeekable: true, IsSearchable: true}

func drawPlan(t *rapid.T) (*Plan, Demand) {
	most := int64(1) << rapid.IntRange(4, 30).Draw(t, "bits")
	sizes := rapid.SliceOfN(rapid.Int64Range(0, most), 1, 30).Draw(t, "sizes")
	suffixes := rapid.SampledFrom([][]string{{""}, {""}, {".gz"}, {"", ".gz", ".zst"}}).Draw(t, "suffixes")
	files := listingOf(func(file int) string { return suffixes[file%len(suffixes)] }, sizes...)
	demand := Demand{
		Members: rapid.IntRange(1, 12).Draw(t, "members"), IsInStep: rapid.Bool().Draw(t, "in step"),
		Epochs: rapid.IntRange(0, 2).Draw(t, "epochs"), Lanes: rapid.SampledFrom([]int{1, 8}).Draw(t, "lanes"),
		Window: rapid.SampledFrom([]int{0, 1 << 24, 1 << 28}).Draw(t, "window"),
		Sample: rapid.SampledFrom([]unit.Sample{seekable, seekable, {RowBytes: 100, IsSeekable: true}, {IsCompressed: true}}).Draw(t, "sample"),
	}
	if demand.Sample == seekable && rapid.Bool().Draw(t, "table") {
		demand.Sample.Table = unit.TableCost{
			RowBytes: rapid.Float64Range(0, 1e4).Draw(t, "row"), StoredRowBytes: rapid.Float64Range(0, 100).Draw(t, "stored"),
			EntryRows: rapid.Float64Range(0, 1e6).Draw(t, "entry"), ReaderBytes: 1 << rapid.IntRange(18, 30).Draw(t, "reader"),
			IsFiltered: rapid.Bool().Draw(t, "filtered"), IsPruned: rapid.Bool().Draw(t, "pruned"),
		}
	}
	return New(files, Choose(files, demand), rapid.Uint64().Draw(t, "seed"), 1), demand
}

func (p *Plan) unitsIn(runs ...Run) (units []unit.Unit) {
	for _, run := range runs {
		for number := run.First; number < run.End; number++ {
			units = append(units, slices.Concat(p.Split(number).Lanes...)...)
		}
	}
	return units
}

func TestEveryLayoutGivesEachRowOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, demand := drawPlan(t)
		if !(Remainder{Layout: p.layout, Shares: Fresh(p.layout, demand.Members)}).isInRange() {
			t.Fatalf("a position with %+v would not load", p.layout)
		}
		byFile := map[string][]unit.Unit{}
		for _, each := range p.unitsIn(slices.Concat(Fresh(p.layout, demand.Members)...)...) {
			byFile[each.Path] = append(byFile[each.Path], each)
		}
		for i := range p.files.Len() {
			if file := p.files.At(i); file.Size > 0 && !isPartition(byFile[file.Path], file.Size) {
				t.Fatalf("%+v divides %s into %+v", p.layout, file.Path, byFile[file.Path])
			}
		}
	})
}

// isPartition says that a file's units have ranges that tile its bytes, each with stripes of one phase that tile a period.
func isPartition(units []unit.Unit, size int64) bool {
	if len(units) > 0 && units[0].Portion != (unit.Portion{}) {
		return arePortionsOf(units, size)
	}
	slices.SortFunc(units, func(a, b unit.Unit) int {
		return cmp.Or(cmp.Compare(a.Range.From, b.Range.From), a.Stripe.From-b.Stripe.From)
	})
	var reached int64
	for len(units) > 0 {
		first, covered := units[0], 0
		period := cmp.Or(first.Stripe.Of, unit.Period)
		for ; covered < period && len(units) > 0; units = units[1:] {
			each := units[0]
			if each.Range != first.Range || each.Phase != first.Phase || each.Stripe.Of != first.Stripe.Of || each.Stripe.From != covered {
				return false
			}
			covered = cmp.Or(each.Stripe.To, period)
		}
		if first.Range.From != reached || covered != period {
			return false
		}
		reached = cmp.Or(first.Range.To, size)
	}
	return reached == size
}

func arePortionsOf(units []unit.Unit, rows int64) bool {
	var bounds [][2]int64
	for _, each := range units {
		from, to := each.Portion.Bounds(rows)
		bounds = append(bounds, [2]int64{from, to})
	}
	slices.SortFunc(bounds, func(a, b [2]int64) int { return slices.Compare(a[:], b[:]) })
	var reached int64
	for _, each := range bounds {
		if each[0] != reached {
			return false
		}
		reached = each[1]
	}
	return reached == math.MaxInt64
}

func TestPortionsOfAFileDifferByOneRowAtMost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.Int64Range(0, 1e6).Draw(t, "rows")
		files := listingOf(plain, rapid.Int64Range(tinyDataBytes+1, cheapBytes).Draw(t, "size"))
		demand := Demand{
			Members: rapid.IntRange(2, 12).Draw(t, "members"), IsInStep: true, Lanes: 1, Sample: seekable,
			Window: rapid.IntRange(0, 1).Draw(t, "shuffles") << 26,
		}
		p := New(files, Choose(files, demand), rapid.Uint64().Draw(t, "seed"), 1)
		for _, share := range Fresh(p.layout, demand.Members) {
			var own int64
			for _, each := range p.unitsIn(share...) {
				from, to := each.Portion.Bounds(rows)
				own += min(to, rows) - from
			}
			if least := rows / int64(demand.Members); own != least && own != least+1 {
				t.Fatalf("%+v gives a member %d rows", p.layout, own)
			}
		}
	})
}

func TestALargeFilteredTableIsMixedOrSaysThatItIsNot(t *testing.T) {
	files := listingOf(func(int) string { return "" }, 1<<30)
	demand := Demand{Members: 2, IsInStep: true, Epochs: 1, Window: 64 << 20, Sample: seekable}
	demand.Sample.Table = unit.TableCost{RowBytes: 100, StoredRowBytes: 100, EntryRows: 1e4, ReaderBytes: 1 << 20, IsFiltered: true}
	layout := Choose(files, demand)
	if lanes := len(New(files, layout, 0, 0).Split(0).Lanes); lanes < 100 || layout.MixesPoorly(files, demand) {
		t.Errorf("%+v has %d lanes", layout, lanes)
	}
	demand.Sample.Table.ReaderBytes = 32 << 20
	if layout = Choose(files, demand); !layout.MixesPoorly(files, demand) {
		t.Errorf("%+v is said to mix well", layout)
	}
	demand.Window *= 4
	if layout = Choose(files, demand); layout.Lanes < FewLanes || layout.MixesPoorly(files, demand) {
		t.Errorf("a larger buffer gives only %+v", layout)
	}
}

// rowsIn counts how often the runs have each of the first rows of each split.
func rowsIn(splits int, runs []Run) [][100]int8 {
	counts := make([][100]int8, splits)
	for _, run := range runs {
		for split := run.First; split < run.End; split++ {
			for row := run.Skip; row < 100; row++ {
				if run.Stripe.Keeps(row) {
					counts[split][row]++
				}
			}
		}
	}
	return counts
}

func TestDealingKeepsExactlyTheRemainingRows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, demand := drawPlan(t)
		left := Remainder{Layout: p.layout, Shares: Fresh(p.layout, demand.Members)}
		for range 4 {
			for i, share := range left.Shares {
				share = share[rapid.IntRange(0, min(len(share), 2)).Draw(t, "finished runs"):]
				if len(share) > 0 {
					begun, rest := share[0], share[0]
					begun.First = rapid.IntRange(begun.First, begun.End-1).Draw(t, "split")
					begun.End, rest.First = begun.First+1, begun.First+1
					share[0] = begun.After(rapid.Int64Range(0, 20).Draw(t, "rows"))
					if rest.First < rest.End {
						share = slices.Insert(share, 1, rest)
					}
				}
				left.Shares[i] = share
			}
			want := rowsIn(p.layout.Splits, slices.Concat(left.Shares...))
			demand.Members, demand.IsInStep = rapid.IntRange(1, 12).Draw(t, "members"), rapid.Bool().Draw(t, "in step")
			left = left.DealtFor(demand, func() *Plan { return p })
			if !slices.Equal(rowsIn(p.layout.Splits, slices.Concat(left.Shares...)), want) || !left.isInRange() {
				t.Fatalf("other rows are left in %v", left.Shares)
			}
			if demand.IsInStep && len(left.Shares) != demand.Members || !demand.IsInStep && len(left.Shares) != 1 {
				t.Fatalf("there are %d shares", len(left.Shares))
			}
		}
	})
}

func TestCoarseningLosesNoRowAndAddsFew(t *testing.T) {
	var runs []Run
	for i := range maxLooseRuns + 500 {
		runs = append(runs, Run{First: 9 * i, End: 9*i + 1 + 7*(i%2), Skip: int64(1-min(i%100, 1)) * 5})
	}
	splits := runs[len(runs)-1].End
	before, fewer, added := rowsIn(splits, runs), Coarsen(runs), 0
	for split, rows := range rowsIn(splits, fewer) {
		if rows != before[split] && (before[split] != [100]int8{} || slices.Max(rows[:]) > 1) {
			t.Fatalf("split %d has changed", split)
		} else if rows != before[split] {
			added++
		}
	}
	if len(fewer) != maxLooseRuns || added != 500 {
		t.Errorf("there are %d runs, with %d more splits", len(fewer), added)
	}
}

func bytesOf(units []unit.Unit) (bytes float64) {
	for _, each := range units {
		bytes += each.Bytes()
	}
	return bytes
}

func TestSharesInLockStepHaveTheSameBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		files := listingOf(func(int) string { return ".gz" }, rapid.SliceOfN(rapid.Int64Range(1<<20, 1<<34), 1, 20).Draw(t, "sizes")...)
		demand := Demand{Members: rapid.IntRange(2, 12).Draw(t, "members"), IsInStep: true, Lanes: 8, Window: rapid.IntRange(0, 1).Draw(t, "shuffles") << 26}
		p := New(files, Choose(files, demand), 1, 0)
		want := bytesOf(p.unitsIn(Run{End: p.layout.Splits})) / float64(demand.Members)
		for member, share := range Fresh(p.layout, demand.Members) {
			if got := bytesOf(p.unitsIn(share...)); math.Abs(got-want) > 0.011*want {
				t.Fatalf("member %d has %v bytes, not %v", member, got, want)
			}
		}
	})
}

func TestAStripeGetsItsShareOfAShortFile(t *testing.T) {
	files := listingOf(plain, 3000)
	p := New(files, Choose(files, Demand{Members: 3, IsInStep: true, Lanes: 1}), 1, 0)
	for split := range 3 {
		kept, own := 0, p.Split(split).Lanes[0][0]
		for row := range int64(300) {
			if own.Stripe.Keeps(row + own.Phase) {
				kept++
			}
		}
		if kept < 98 || kept > 102 {
			t.Errorf("%v keeps %d of 300", own.Stripe, kept)
		}
	}
}

func TestCompressedAndPlainFilesAreDealtApart(t *testing.T) {
	files := listingOf(func(file int) string { return []string{"", ".gz"}[file] }, 1<<30, 1<<30)
	p := New(files, Choose(files, Demand{Members: 2, IsInStep: true, Lanes: 1, Sample: seekable}), 1, 0)
	for member, share := range Fresh(p.layout, 2) {
		bytes := map[string]float64{}
		for _, each := range p.unitsIn(share...) {
			bytes[each.Path] += each.Bytes()
		}
		if math.Abs(bytes["/data/000.csv"]-1<<29) > 1<<20 || bytes["/data/001.csv.gz"] != 1<<29 {
			t.Errorf("member %d has %v", member, bytes)
		}
	}
}

func TestAQueueIsCutFinerOnlyWhereThatIsCheap(t *testing.T) {
	for _, test := range []struct {
		size         int64
		epochs, want int
		sample       unit.Sample
	}{
		{size: 1 << 20, epochs: 1, want: 24},
		{size: 1 << 20, want: 3},
		{size: 1 << 30, epochs: 1, want: 3},
		{size: 1 << 30, epochs: 1, want: 144, sample: seekable},
	} {
		demand := Demand{Members: 3, Epochs: test.epochs, Lanes: 1, Sample: test.sample}
		if got := Choose(listingOf(plain, test.size), demand).Splits; got != test.want {
			t.Errorf("%+v: got %d splits", test, got)
		}
	}
}
