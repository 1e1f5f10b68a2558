package plan

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Split is what one lease reads.
type Split struct {
	// Lanes are read side by side, and the units of each lane in order.
	Lanes [][]unit.Unit `json:"lanes"`
	// Window is the memory for one shuffle window, or 0 if the rows are not shuffled. Seed decides their order.
	Window int    `json:"window,omitempty"`
	Seed   uint64 `json:"seed,omitempty"`
}

// SeedOf derives the seed of one split. Adding the numbers would make one seed's first epoch another's second.
func SeedOf(seed uint64, epoch, split int) uint64 {
	return rand.NewPCG(rand.NewPCG(seed, uint64(epoch)).Uint64(), uint64(split)).Uint64()
}

// below draws a number under a limit. The methods of rand.Rand do not promise the same numbers in a later release.
func below(limit int, random *rand.PCG) int {
	drawn, _ := bits.Mul64(random.Uint64(), uint64(limit))
	return int(drawn)
}

// A Plan is the splits of one epoch. It takes about twelve bytes for each file, and is safe for concurrent use.
type Plan struct {
	files  *unit.Listing
	layout Layout
	seed   uint64
	epoch  int
	// lines is empty for a sampled or portioned layout. A dealt one that is exact has one for each kind of file.
	lines []*line
	// turns has, for each lane of a scattered layout, which of its cells the first split gets.
	turns []int
}

// New plans an epoch. The seed and the epoch matter only if the layout shuffles.
func New(files *unit.Listing, layout Layout, seed uint64, epoch int) *Plan {
	p := &Plan{files: files, layout: layout, seed: seed, epoch: epoch}
	random := rand.NewPCG(SeedOf(seed, epoch, -1), 0)
	switch layout.Method {
	case Scattered:
		p.lines = []*line{newLine(files, layout, p.kinds()[0], layout.Lanes)}
		for range layout.Lanes {
			p.turns = append(p.turns, below(layout.Splits, random))
		}
	case Dealt:
		for _, kind := range p.kinds() {
			lanes := layout.Lanes
			if layout.Window > 0 {
				kind = dealOut(kind, layout.Splits, random)
				lanes = (lanes*len(kind) + files.Len() - 1) / files.Len()
			}
			p.lines = append(p.lines, newLine(files, layout, kind, lanes))
		}
	}
	return p
}

// kinds groups the files. Bytes are a fair measure of rows only among files of one codec, and not in a file that is
// mostly its header. So where shares must be equal, each kind is dealt separately.
func (p *Plan) kinds() (kinds [][]uint32) {
	const tinyBytes = 16 << 10
	byKind := map[int][]uint32{}
	for number := range p.files.Len() {
		kind := 0
		if p.layout.IsExact && p.layout.Method == Dealt {
			kind = 2 * int(p.files.Codec(number))
			if p.files.Size(number) < tinyBytes {
				kind++
			}
		}
		byKind[kind] = append(byKind[kind], uint32(number))
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		kinds = append(kinds, byKind[kind])
	}
	return kinds
}

// dealOut orders files as a dealer would: each round gives one of the next files to every hand, at random. So each
// hand samples all of a sorted listing.
func dealOut(files []uint32, hands int, random *rand.PCG) []uint32 {
	for round := range slices.Chunk(files, hands) {
		for i := range round {
			j := below(i+1, random)
			round[i], round[j] = round[j], round[i]
		}
	}
	dealt := make([]uint32, 0, len(files))
	for hand := range hands {
		for i := hand; i < len(files); i += hands {
			dealt = append(dealt, files[i])
		}
	}
	return dealt
}

// Split returns the split with this number. It may have no units.
func (p *Plan) Split(number int) Split {
	split := Split{Window: p.layout.Window}
	if split.Window > 0 {
		split.Seed = SeedOf(p.seed, p.epoch, number)
	}
	if p.layout.Method == Sampled {
		split.Lanes = p.sampledLanes(number)
		return split
	}
	if p.layout.Method == Portioned {
		split.Lanes = p.portionedLanes(number)
		return split
	}
	var numbers [][]uint32
	for _, each := range p.lines {
		for lane := range each.lanes {
			if units, files := each.unitsOf(p.cellOf(each, number, lane)); len(units) > 0 {
				split.Lanes, numbers = append(split.Lanes, units), append(numbers, files)
			}
		}
	}
	if p.layout.Lanes == 1 && len(split.Lanes) > 1 {
		split.Lanes = [][]unit.Unit{inListedOrder(slices.Concat(split.Lanes...), slices.Concat(numbers...))}
	}
	return split
}

func inListedOrder(units []unit.Unit, numbers []uint32) (ordered []unit.Unit) {
	order := make([]int, len(units))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(numbers[a], numbers[b]) })
	for _, i := range order {
		ordered = append(ordered, units[i])
	}
	return ordered
}

// cellOf returns the cell of a line that a split's lane reads.
func (p *Plan) cellOf(on *line, split, lane int) int {
	if p.layout.Method == Dealt {
		return split*on.lanes + lane
	}
	// Each lane has its own stretch of the data, and jumps about in it from one split to the next.
	splits := p.layout.Splits
	return lane*splits + (split*evenStride(splits)+p.turns[lane])%splits
}

// evenStride returns a stride that visits each of count places once, so that any few visits in a row lie far apart.
func evenStride(count int) int {
	for stride := max(int(float64(count)*(math.Sqrt2-1)), 1); ; stride++ {
		a, b := stride, count
		for b != 0 {
			a, b = b, a%b
		}
		if a == 1 {
			return stride
		}
	}
}

func (p *Plan) sampledLanes(number int) [][]unit.Unit {
	splits := p.layout.Splits
	var shift int64
	if p.layout.Window > 0 { // so that other rows share a window in each epoch
		shift = int64(SeedOf(p.seed, p.epoch, -1) % unit.Period)
	}
	units := p.sampledUnits()
	lanes := make([][]unit.Unit, min(p.layout.Lanes, len(units)))
	for i, each := range units {
		// The units take turns at having a row more or less for a split.
		each.Stripe, each.Phase = unit.OneIn(splits, (number+i)%splits), shift*int64(splits)
		lanes[i%len(lanes)] = append(lanes[i%len(lanes)], each)
	}
	return lanes
}

// sampledUnits are the files, or ranges of them if a layout that may cut them has lanes to spare.
func (p *Plan) sampledUnits() (units []unit.Unit) {
	spare, total := int64(0), int64(1)
	if p.layout.IsSeekable {
		spare = int64(max(p.layout.Lanes-p.files.Len(), 0))
	}
	for i := range p.files.Len() {
		total += p.files.Size(i)
	}
	for i := range p.files.Len() {
		file := p.files.At(i)
		count := max(min(1+(file.Size+1)*spare/total, file.Size), 1)
		for part := range count {
			file.Range = unit.Range{From: file.Size * part / count, To: file.Size * ((part + 1) % count) / count}
			units = append(units, file)
		}
	}
	return units
}

// portionedLanes gives a split one portion of each part of each file. If rows are shuffled, the files have about as
// many parts as there are lanes.
func (p *Plan) portionedLanes(number int) (lanes [][]unit.Unit) {
	splits, spare, total := p.layout.Splits, int64(0), int64(1)
	if p.layout.Window > 0 {
		spare = int64(max(p.layout.Lanes-p.files.Len(), 0))
	}
	for i := range p.files.Len() {
		total += p.files.Size(i)
	}
	random, count := rand.NewPCG(SeedOf(p.seed, p.epoch, -1), 0), 0
	for i := range p.files.Len() {
		file := p.files.At(i)
		parts := int(1 + (file.Size+1)*spare/total)
		for part := range parts {
			turn := i // the files take turns at having a row more or less for a split
			if p.layout.Window > 0 && part < parts-1 {
				turn = below(splits, random)
			}
			if p.layout.Window > 0 {
				turn += p.epoch
			}
			file.Portion = unit.Portion{Part: part, Parts: parts, Index: (number + turn) % splits, Count: splits}
			if count < p.layout.Lanes {
				lanes = append(lanes, nil)
			}
			lanes[count%len(lanes)] = append(lanes[count%len(lanes)], file)
			count++
		}
	}
	return lanes
}

// phaseOf spreads the first rows of the files evenly over the stripes.
func phaseOf(file int) int64 { return int64(file % unit.Period) }

// weight is a split's part of the epoch, by its bytes.
func (p *Plan) weight(number int) float64 {
	if p.layout.Method != Dealt {
		return 1 / float64(p.layout.Splits)
	}
	var own, all int64
	for _, each := range p.lines {
		own += each.edge((number+1)*each.lanes) - each.edge(number*each.lanes)
		all += each.length()
	}
	return float64(own) / float64(all)
}
