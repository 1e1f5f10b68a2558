// Package plan divides an epoch into splits, and says which of their rows are left. It does no I/O.
//
//	listing ─► Layout ─► Plan ─► split n ─► lanes of units ─► a fixed sequence of rows
//	           once      for each epoch
//
// A split is what one lease reads. Its rows and their order follow from the listing, the [Layout], the seed and the
// epoch, and from nothing else. So a row has an identity: its split, and its number there. A [Run] names rows by that
// identity, and a [Position] is the runs that are left.
//
// Users store positions. So a change to which rows a split has, or to their order, needs a new version of the position.
// [Choose] may change freely, since a position has its layout.
package plan

import (
	"cmp"
	"math"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Method is a way to divide files among splits.
type Method string

const (
	// Sampled gives each split a stripe of every file. That is exact whatever the sizes of rows, and mixes perfectly,
	// but each split reads all the data.
	Sampled Method = "sampled"
	// Portioned gives each split an equal number of consecutive rows from each part of every file. That is as exact,
	// and a split reads only its own rows, but a prescan must count them all first.
	Portioned Method = "portioned"
	// Dealt lays the files end to end, and gives each split the next stretch.
	Dealt Method = "dealt"
	// Scattered gives each split short ranges from all over the data.
	Scattered Method = "scattered"
)

// A Layout says how every epoch is divided.
type Layout struct {
	Method Method `json:"method"`
	Splits int    `json:"splits"`
	// Lanes is how many sequences of units a split reads side by side.
	Lanes int `json:"lanes"`
	// Window is the memory for one shuffle window, or 0 if rows are not shuffled.
	Window int `json:"window,omitempty"`
	// Shares divides Splits. Only between shares is a file cut into stripes, since each stripe reads all of it.
	Shares int `json:"shares"`
	// IsExact says that the shares must have the same number of rows, as nearly as sizes can tell.
	IsExact bool `json:"exact,omitempty"`
	// IsSeekable says that files are cut into ranges, unless their names say that they are compressed.
	IsSeekable bool `json:"seekable,omitempty"`
	// Rows estimates the rows of an epoch.
	Rows int64 `json:"rows"`
}

// A Demand is what a layout has to serve.
type Demand struct {
	Members  int
	IsInStep bool
	// Epochs is 0 for no end.
	Epochs int
	Window int
	// Lanes is how many files may be read side by side, if rows are not shuffled.
	Lanes  int
	Sample unit.Sample
}

const (
	// RowOverhead is the memory that a row takes in a window, beside its own bytes.
	RowOverhead = 32
	// MaxLanes gives a batch of 256 rows about 87 of 100 sorted labels, where a true shuffle gives 92.
	MaxLanes = 128
	// FewLanes is how many files may be open at once whatever their codec.
	FewLanes = 16
)

const (
	// cheapBytes is how much a member may read in an epoch only to skip it, for the sake of a better balance.
	cheapBytes = 64 << 20
	// Seekable data is worth cutting for several members once it has tinyDataBytes, in files of cutFileBytes. Below
	// that, the heads that each member reads take most of the saving.
	tinyDataBytes, cutFileBytes = 8 << 20, 1 << 20
	// rereadBytes is the same for a better mix, or to let a slow member leave rows to the others.
	rereadBytes = 4 * cheapBytes
	// rereadOneFileBytes is what mixing one compressed file may cost. Several get much less, since reading them side
	// by side does part of the mixing.
	rereadOneFileBytes = 2 << 30
	maxSampledFiles    = 256

	// splitBytes bounds what a resume reads only to skip it, if rows are not shuffled. A lane that is read beside
	// others begins with a request of its own, so it is longer.
	splitBytes, laneBytes = 8 << 20, 48 << 20
	filesPerSplit         = 64
	// Small files get more lanes than there are threads, so that many can be opened at once.
	smallFileBytes, smallFileLanes = 256 << 10, 64
	// maxSplitsPerShare bounds the leases that are kept for positions in lock-step.
	maxSplitsPerShare = 128
	// sharesPerMember lets a slow member leave most of its part to the others.
	sharesPerMember = 8

	// streamBytes bounds the memory of the compressed files that are open at once. For the sake of mixing they may have
	// mixingStreamBytes, and most of the windows' memory too.
	streamBytes, mixingStreamBytes = 32 << 20, 128 << 20
	// mixingLanes gives a batch of 256 rows about two thirds of 100 sorted labels.
	mixingLanes   = 72
	minRangeBytes = 4 << 10
	// A portion is read from the boundary before it to the boundary after it, which lie up to 2 KiB apart.
	minPortionBytes = 32 << 10
	// Ranges are not made shorter than this only to let a slow member leave more to the others.
	spareRangeBytes = 64 << 10
	// filesPerWindow bounds the time to the first batch, where files are tiny.
	filesPerWindow = 4096
)

// totals describe a listing's files.
type totals struct {
	Demand
	files int
	// content estimates their bytes after decompression. typicalSize is that of the file that a random byte lies in,
	// and typical is the same but counts 0 for a file that is cut by range.
	content, typicalSize, typical float64
	hasCompressed                 bool
	streamBytes                   int
}

func totalsOf(files *unit.Listing, demand Demand) totals {
	t := totals{Demand: demand, files: files.Len(), streamBytes: max(demand.Sample.StreamBytes, codec.LeastStreamBytes)}
	var first codec.Named
	for i := range t.files {
		size, named := float64(files.Size(i)), files.Codec(i)
		if named != 0 || demand.Sample.IsCompressed {
			size *= unit.Inflation
		}
		if named != 0 || !demand.Sample.IsSeekable {
			t.typical += size * size
		}
		t.content += size
		t.typicalSize += size * size
		first = cmp.Or(first, named)
		if named != 0 && (named != first || !demand.Sample.IsCompressed) { // the sample may not be of this codec
			t.streamBytes = max(t.streamBytes, codec.UsualStreamBytes)
		}
	}
	t.hasCompressed = first != 0
	t.content = max(t.content, 1)
	t.typicalSize /= t.content
	t.typical /= t.content
	return t
}

// Choose picks a layout. Its splits are a multiple of the members.
func Choose(files *unit.Listing, demand Demand) Layout {
	t := totalsOf(files, demand)
	layout := Layout{
		Window: demand.Window, Lanes: 1, Shares: demand.Members, IsExact: demand.IsInStep && demand.Members > 1,
		Rows: int64(t.content / t.rowBytes()),
	}
	if t.isTable() {
		return t.ofTable(layout)
	}
	layout.IsSeekable = demand.Sample.IsSeekable
	if demand.Window > 0 {
		return t.shuffled(layout)
	}
	return t.unshuffled(layout)
}

func (t totals) rowBytes() float64 {
	const usualRowBytes = 100
	if t.Sample.RowBytes == 0 {
		return usualRowBytes
	}
	return t.Sample.RowBytes
}

// shares is how many equal parts the data should make, if each further part costs a member so many bytes of reading.
func (t totals) shares(cost float64) int {
	if t.IsInStep || t.Members == 1 || t.Epochs == 0 {
		return t.Members
	}
	wanted := max(sharesPerMember/t.Epochs, 1)
	return t.Members * int(min(max(rereadBytes/max(cost, 1), 1), float64(wanted)))
}

// isWorthCutting says that members should each read only their own bytes of the files, even if those are few.
func (t totals) isWorthCutting() bool {
	return t.Members > 1 && t.Sample.IsSeekable && !t.hasCompressed &&
		t.content > tinyDataBytes && t.typicalSize >= cutFileBytes
}

// paddedRangeBytes is the shortest range that adds little by reading a few rows past its end, as one must that has no
// boundary there.
func (t totals) paddedRangeBytes() float64 {
	return max(2*minRangeBytes, 4*t.rowBytes(), min(32*t.rowBytes(), 1<<20))
}

// sharesOfRanges is like shares, for shares that each have so many ranges.
func (t totals) sharesOfRanges(cost float64, ranges int) int {
	if !t.isWorthCutting() {
		return t.shares(cost)
	}
	each := t.content / float64(t.Members*ranges) / max(t.paddedRangeBytes(), spareRangeBytes)
	return min(t.shares(cost), t.Members*max(int(each), 1))
}

// mostLanes is how many files may be open at once, given the memory that their codec takes.
func (t totals) mostLanes() int { return min(max(streamBytes/t.streamBytes, FewLanes), MaxLanes) }

func roundUp(count float64, multiple int) int {
	return multiple * int(math.Ceil(max(count, 1)/float64(multiple)))
}

func (t totals) unshuffled(layout Layout) Layout {
	layout.Lanes = t.Lanes
	if t.Lanes > 1 && t.content < float64(t.files)*smallFileBytes {
		layout.Lanes = min(t.files, t.mostLanes(), smallFileLanes)
	}
	if layout.IsExact && t.files <= maxSampledFiles && t.content <= cheapBytes {
		layout.Method, layout.Splits = Sampled, t.Members
		if t.isWorthCutting() {
			layout.Method = Portioned
		}
		return layout
	}
	if t.content <= cheapBytes && !t.isWorthCutting() { // stripes need no prescan, and their errors always name a line
		layout.IsSeekable, t.typical = false, t.typicalSize
	}
	layout.Method, layout.Shares = Dealt, t.sharesOfRanges(t.typical, layout.Lanes)
	splits := t.content / splitBytes
	if t.Lanes > 1 {
		splits = t.content / float64(t.Lanes*laneBytes)
	}
	if t.Lanes > 1 && t.typical > 0 { // each lane should have a few whole files, or one would end long before another
		splits = min(splits, t.content/t.typical/float64(4*t.Lanes))
	} else if !layout.IsSeekable {
		splits = min(splits, float64(t.files))
	}
	if t.IsInStep {
		splits = min(splits, float64(maxSplitsPerShare*t.Members))
	}
	layout.Splits = roundUp(max(splits, float64(t.files)/float64(filesPerSplit*layout.Lanes)), layout.Shares)
	return layout
}

func (t totals) shuffled(layout Layout) Layout {
	const margin = 1.15 // a split that is a little larger than expected should still fit in one window
	windows := t.content * (1 + RowOverhead/t.rowBytes()) * margin / float64(t.Window)
	windows = max(windows, float64(t.files)/filesPerWindow)
	canScatter := layout.IsSeekable && !t.hasCompressed

	sampled := roundUp(windows, t.shares(t.content))
	budget := float64(rereadBytes)
	if !canScatter {
		budget = max(budget, rereadOneFileBytes/float64(t.files*min(t.files, 4)))
	}
	isAffordable := float64(sampled/t.Members)*t.content <= budget && (!canScatter || t.content <= cheapBytes)
	// Files that are too small to cut would make scattered shares unequal, and they mix as well when they are dealt.
	hasSmallFiles := t.typicalSize < max(t.content/windows/MaxLanes, smallFileBytes)
	isSampled := sampled == 1 || isAffordable && t.files <= maxSampledFiles && sampled <= unit.Period/FewLanes
	rangeBytes := max(minRangeBytes, 4*t.rowBytes())
	lanesOf := func(splits int) int { return int(min(max(t.content/float64(splits)/rangeBytes, 1), MaxLanes)) }
	switch {
	case isSampled && t.isWorthCutting() && layout.IsExact:
		rangeBytes = max(t.paddedRangeBytes(), minPortionBytes)
		layout.Method, layout.Splits, layout.Lanes = Portioned, sampled, lanesOf(sampled)
	case isSampled && !t.isWorthCutting():
		layout.Method, layout.Splits, layout.Lanes = Sampled, sampled, min(t.files, t.mostLanes(), smallFileLanes)
	case canScatter && (!layout.IsExact || !hasSmallFiles):
		if t.isWorthCutting() && t.Sample.IsSearchable {
			rangeBytes = t.paddedRangeBytes()
		}
		layout.Method, layout.Splits = Scattered, roundUp(windows, t.sharesOfRanges(0, MaxLanes))
		layout.Lanes = lanesOf(layout.Splits)
	default:
		layout.Method, layout.Shares = Dealt, t.Members
		layout.Lanes, layout.Window = t.lanesAndWindow()
		filesPerSplit := layout.Lanes
		if !t.IsInStep { // the members mix between them, and smaller splits let a slow one leave more to the others
			filesPerSplit = max(layout.Lanes/t.Members, FewLanes)
		}
		layout.Splits = roundUp(min(float64(t.files)/float64(filesPerSplit), windows), layout.Shares)
	}
	return layout
}

// lanesAndWindow trades memory between the two. More open files mix sorted data better than a larger window does.
func (t totals) lanesAndWindow() (lanes, window int) {
	const leastWindowPart = 8
	leastWindow := t.Window / leastWindowPart
	affordable := (mixingStreamBytes + 2*(t.Window-leastWindow)) / t.streamBytes
	lanes = max(t.mostLanes(), min(mixingLanes/t.Members, affordable))
	borrowed := max(min(lanes, t.files)-FewLanes, 0) * t.streamBytes
	return lanes, max(t.Window-borrowed/2, leastWindow)
}

// MixesPoorly says that shuffled rows come from few places in the data at a time, and far from all of each.
func (l Layout) MixesPoorly(files *unit.Listing, demand Demand) bool {
	t := totalsOf(files, demand)
	if l.Window > 0 && t.isTable() {
		return t.mixesTablePoorly(l)
	}
	if l.Window == 0 || l.Method != Dealt {
		return false
	}
	places := min(t.files, min(l.Lanes, (t.files+l.Splits-1)/l.Splits)*demand.Members)
	return places < MaxLanes/2 && t.typical > 2*float64(l.Window)/float64(min(places, l.Lanes))
}
