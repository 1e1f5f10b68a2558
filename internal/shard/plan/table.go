package plan

import (
	"math"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A table is dear to enter in its middle, since each column's dictionary and a page must be decoded first. So its
// ranges are long, and a shuffled split goes on through many windows with the same lanes open.
const (
	// entriesPerRange makes entering a range cost about a tenth of reading it.
	entriesPerRange = 8
	// tableSplitBytes is fetched for a split that is not shuffled, so that a few requests can be made ahead.
	tableSplitBytes = 32 << 20
	// leastTableLanes keeps the cores of a small task busy, however much memory a lane takes.
	leastTableLanes = 4
	// maxStripedBytes is how much every member fetches, so that a filter leaves each the same number of rows.
	maxStripedBytes = 2 << 30
)

func (t totals) isTable() bool { return t.Sample.Table != unit.TableCost{} && !t.hasCompressed }

func (t totals) ofTable(layout Layout) Layout {
	cost, rows := t.Sample.Table, float64(max(layout.Rows, 1))
	const margin = 1.15
	windows := 0.0
	if t.Window > 0 {
		windows = max(t.tableWindows(layout)*margin, float64(t.files)/filesPerWindow)
	}
	fetched := rows * max(cost.StoredRowBytes, 1)
	ranges := rows / max(entriesPerRange*cost.EntryRows, 1)
	// More lanes mix better, and are worth entering a range for up to as long as reading it takes.
	places := max(entriesPerRange*ranges, float64(t.files))
	affordable := min(max(max(mixingStreamBytes, 2*t.Window)/max(cost.ReaderBytes, 1), leastTableLanes), MaxLanes)

	// Sizes say nothing of where a filter's rows are, so shares of bytes could leave one member all of them. Many
	// ranges from all over even that out, unless those rows lie together, in which case stripes skip most of the
	// data anyway.
	needsStripes := layout.IsExact && cost.IsFiltered && (t.Window == 0 || cost.IsPruned || fetched <= maxStripedBytes)
	stripes := roundUp(windows, t.Members)
	isCheap := float64(stripes/t.Members)*max(fetched, rows*cost.RowBytes) <= cheapBytes && t.files <= maxSampledFiles
	if needsStripes || isCheap && (layout.IsExact || t.Window > 0) || t.Window > 0 && stripes == 1 {
		layout.Method, layout.Splits, layout.Lanes = Sampled, t.Members, min(t.files, t.Lanes)
		if t.Window > 0 {
			layout.Lanes = min(t.files, affordable, smallFileLanes)
		}
		if isCheap && stripes <= unit.Period/FewLanes {
			layout.Splits = stripes
		} else if t.Window > 0 && stripes > t.Members { // a stripe takes several windows
			layout.IsSeekable, layout.Lanes = true, int(min(places, float64(affordable)))
		}
		return layout
	}

	layout.IsSeekable = true
	if t.Window == 0 {
		layout.Method, layout.Lanes = Dealt, min(t.Lanes, affordable)
		layout.Shares = t.tableShares(rows / max(cost.EntryRows, 1) / float64(layout.Lanes))
		splits := min(ranges, fetched/tableSplitBytes) / float64(layout.Lanes)
		if t.Members == 1 && layout.Lanes == 1 { // its rows come in the same order however they are cut
			splits = min(splits, rows/max(entriesPerRange*cost.WaitRows, 1))
		}
		if t.IsInStep {
			splits = min(splits, float64(maxSplitsPerShare*t.Members))
		}
		layout.Splits = roundUp(max(splits, float64(t.files)/float64(filesPerSplit*layout.Lanes)), layout.Shares)
		return layout
	}
	layout.Method = Scattered
	layout.Lanes = int(min(max(places/float64(t.Members), leastTableLanes), float64(affordable)))
	layout.Shares = t.Members
	splits := min(windows, max(ranges, float64(t.files))/float64(layout.Lanes))
	layout.Splits = roundUp(math.Floor(splits), t.tableShares(places/float64(layout.Lanes)))
	// Files that are too small to cut would make scattered shares unequal, and they mix as well when they are dealt.
	if layout.IsExact && t.typicalSize < max(2*t.content/float64(layout.Splits*layout.Lanes), smallFileBytes) {
		layout.Method = Dealt
	}
	return layout
}

func (t totals) tableWindows(of Layout) float64 {
	return float64(max(of.Rows, 1)) * (t.Sample.Table.RowBytes + RowOverhead) / float64(t.Window)
}

// mixesTablePoorly says that the windows of all members together have less than an eighth of the data, from few places.
func (t totals) mixesTablePoorly(of Layout) bool {
	places, windows := of.Lanes*t.Members, t.tableWindows(of)/float64(t.Members)
	if of.Method == Sampled {
		places, windows = of.Lanes, t.tableWindows(of)/float64(of.Splits)
	}
	return places < FewLanes && windows > 8
}

// tableShares lets a slow member leave rows to the others, if the data is worth so many parts.
func (t totals) tableShares(parts float64) int {
	return min(t.shares(0), t.Members*max(int(parts)/t.Members, 1))
}
