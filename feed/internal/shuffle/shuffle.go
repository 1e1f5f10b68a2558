// Package shuffle mixes an epoch's rows, one shuffle window at a time.
//
//	splits ─► passes ─► blocks ─► window ─► shuffled references to rows
//
// One window is read while the one before it is delivered. A window is closed: all its rows are delivered before
// any row of the next. If rows could stay behind, each would keep its block alive, and memory would have no bound.
//
// Start reading at [Open].
package shuffle

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/feed/internal/interleave"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// Config describes the epoch to shuffle.
type Config struct {
	Plan split.Plan
	// WindowBytes is the memory for one window.
	WindowBytes int
	// Files is how many files the feed has.
	Files int
	// IsHardToMix says that the data is a few files that can be read only from their starts.
	IsHardToMix bool
	// Reading is passed on to each stream of blocks. Its Seed also decides the order of the rows.
	Reading interleave.Options
}

// Windows gives an epoch's rows in shuffled order. It is not safe for concurrent use.
type Windows struct {
	ctx            context.Context
	cancel         context.CancelFunc
	limitsPrefetch bool

	// One goroutine at a time fills a window. It alone uses loader and random, and sends the window to filled.
	filling sync.WaitGroup
	loader  windowLoader
	random  *rand.Rand
	filled  chan window

	// current is being delivered, and the slice of previous is used again for the next window.
	current, previous []scan.Row
	// heldBack is the end of current, if that has not been returned yet.
	heldBack []scan.Row
}

type window struct {
	rows []scan.Row
	err  error
}

// Open starts to read the first window. The result must be closed.
func Open(ctx context.Context, reader *scan.Reader, splits interleave.Splits, config Config) *Windows {
	ctx, cancel := context.WithCancel(ctx)
	w := &Windows{
		ctx:            ctx,
		cancel:         cancel,
		limitsPrefetch: config.Plan.LimitsPrefetch,
		loader:         windowLoader{passes: passes{reader: reader, config: config, splits: splits}},
		random:         rand.New(rand.NewPCG(config.Reading.Seed, 0)),
		filled:         make(chan window, 1),
	}
	w.startFilling(nil)
	return w
}

func (w *Windows) startFilling(rows []scan.Row) {
	w.filling.Go(func() {
		rows, err := w.loader.load(w.ctx, rows)
		w.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		w.filled <- window{rows, err}
	})
}

// NextRows returns a window or a part of one, which is valid until the next call. It returns no rows at the end.
// It has buffers of its own, and ignores the one that is offered.
func (w *Windows) NextRows([]scan.Row) ([]scan.Row, error) {
	if rest := w.heldBack; len(rest) > 0 {
		w.heldBack = nil
		w.startFilling(w.previous[:0])
		return rest, nil
	}
	next := <-w.filled
	w.previous, w.current = w.current, next.rows
	if len(w.current) == 0 {
		return nil, next.err
	}
	// Reading the next window leases its splits, which a slow worker should put off.
	if early := len(w.current) * 3 / 4; w.limitsPrefetch && early > 0 {
		w.heldBack = w.current[early:]
		return w.current[:early], nil
	}
	w.startFilling(w.previous[:0])
	return w.current, nil
}

// Close stops the reading, and waits until every file is closed.
func (w *Windows) Close() {
	w.cancel()
	w.filling.Wait()
	w.loader.closePass()
}

// A windowLoader gathers the blocks of one window after another.
type windowLoader struct {
	passes passes
	pass   *interleave.Stream // nil between passes
	blocks []*scan.Block
}

// load appends a window's rows, in the order in which they were read. It returns none at the end.
func (l *windowLoader) load(ctx context.Context, rows []scan.Row) (_ []scan.Row, err error) {
	limit := l.passes.config.WindowBytes
	used := 0
	for _, held := range l.blocks {
		used += held.Footprint()
	}
	for used <= limit {
		if l.pass == nil {
			l.pass, err = l.passes.next(ctx)
			if l.pass == nil {
				return nil, err
			}
		}
		next, err := l.pass.Next()
		if err != nil {
			return nil, err
		}
		if next == nil {
			l.closePass()
			if used > 0 {
				return l.take(rows, len(l.blocks)), nil
			}
			continue
		}
		l.blocks = append(l.blocks, next)
		used += next.Footprint()
		l.passes.used += next.Footprint()
	}
	// A fifth is left for the next window. Otherwise a pass's last window could be just a few neighbouring rows.
	count := len(l.blocks)
	for left := 0; count > 1 && left+l.blocks[count-1].Footprint() <= limit/5; count-- {
		left += l.blocks[count-1].Footprint()
	}
	return l.take(rows, count), nil
}

// take appends the rows of the first count blocks, and lets go of those blocks.
func (l *windowLoader) take(rows []scan.Row, count int) []scan.Row {
	for _, taken := range l.blocks[:count] {
		rows = taken.AppendRows(rows)
	}
	l.blocks = slices.Delete(l.blocks, 0, count)
	return rows
}

func (l *windowLoader) closePass() {
	if l.pass != nil {
		l.pass.Close()
		l.pass = nil
	}
}

const (
	// rereadBytes is what an epoch may spend on framing one file again and again to mix it well. Several files get
	// much less, since interleaving them does part of the mixing.
	rereadBytes = 2 << 30
	// smallBytes is the most data that is read in more than one pass.
	smallBytes = 512 << 20
	// stripesOfAGroup is how finely a group's rows are divided among its passes.
	stripesOfAGroup = 1 << 12
)

// passes divides an epoch's splits into streams of blocks. A window never spans two of them.
//
// Large data is one pass. Small data takes several, for two reasons. A worker must not lease all of its expected
// share for one window, so the splits are taken a group at a time. And a sorted file is best mixed by reading it
// several times, and keeping other stripes of it each time.
type passes struct {
	reader *scan.Reader
	config Config
	splits interleave.Splits // nil once it has given its last

	// group is the splits that are being read. The next pass keeps about width of their stripes, from number at
	// on, and left stripes have not been read yet.
	group           []split.Split
	at, left, width int
	// used is the memory that the group's passes have taken so far.
	used int
}

// next returns nil after the last pass.
func (p *passes) next(ctx context.Context) (*interleave.Stream, error) {
	plan, options := p.config.Plan, p.config.Reading
	if p.splits != nil &&
		(plan.ExpectedBytes > smallBytes || !plan.LimitsPrefetch && plan.ExpectedSplits > split.MaxOpen) {
		all := p.splits
		p.splits = nil
		p.warnIfUnmixed(plan.ExpectedBytes)
		return interleave.Open(ctx, p.reader, all, interleave.Among(plan.ExpectedSplits).BySize(), options), nil
	}
	if p.left == 0 {
		if err := p.takeGroup(ctx); err != nil || len(p.group) == 0 {
			return nil, err
		}
		p.at, p.used = 0, 0
		p.left = stripesOfAGroup
		p.width = stripesOfAGroup / p.countPasses(ctx)
		if p.width < stripesOfAGroup {
			p.at = int(options.Seed % stripesOfAGroup)
		}
	}
	pass := p.takeStripes()
	options.ReadAhead.Limit = min(options.ReadAhead.Limit, len(pass))
	options.CouldOpenMore = p.splits != nil && p.groupSize(interleave.MaxOpenFiles) > len(pass) &&
		split.Bytes(pass) < interleave.ReadAheadBytes/2
	splits := interleave.FromList(split.Slice(pass))
	return interleave.Open(ctx, p.reader, splits, interleave.Among(len(pass)).BySize(), options), nil
}

// takeStripes returns the group's splits, narrowed to the stripes of the next pass.
func (p *passes) takeStripes() []split.Split {
	width := p.width
	if p.used > 0 { // the memory of the passes so far corrects the estimate, within what is affordable
		fitting := 0.9 * float64(p.config.WindowBytes) / float64(p.used) * float64(stripesOfAGroup-p.left)
		width = max(int(fitting), p.width/2, 1)
	}
	width = min(width, p.left, stripesOfAGroup-p.at)
	pass := slices.Clone(p.group)
	for i := range pass {
		pass[i] = pass[i].Stripes(p.at, p.at+width, stripesOfAGroup)
	}
	p.at = (p.at + width) % stripesOfAGroup
	p.left -= width
	return pass
}

// groupSize depends on the number of open files only where timing decides which worker gets which split anyway.
func (p *passes) groupSize(openFiles int) int {
	plan := p.config.Plan
	size := max(min(plan.ExpectedSplits, split.MaxOpen), plan.ExpectedSplits/8, 1)
	switch {
	case plan.Sample > 0:
		return plan.Sample
	case p.config.Files == 1: // any stripe is a sample of all the rows
		return max(plan.ExpectedSplits/8, 1)
	case plan.LimitsPrefetch:
		return max(size, min(openFiles, p.config.Reading.ReadAhead.Limit))
	}
	return size
}

func (p *passes) takeGroup(ctx context.Context) error {
	size := p.groupSize(p.config.Reading.ReadAhead.Wanted)
	p.group = nil
	for p.splits != nil && len(p.group) < size {
		next, more, err := p.splits(ctx)
		if err != nil || !more {
			p.splits = nil
			return err
		}
		p.group = append(p.group, next)
	}
	return nil
}

// countPasses returns how many passes over the group would each fit in a window, or 1 if that many cost too much.
func (p *passes) countPasses(ctx context.Context) int {
	const overhead = 1.2
	window := float64(p.config.WindowBytes)
	// kept is the memory of the group's rows, and framed is the bytes that each pass goes through.
	kept, framed := overhead*split.Bytes(p.group), 0.0
	for _, each := range p.group {
		framed += float64(each.Size)
	}
	files := min(len(p.group), 4)
	budget := rereadBytes / float64(files*len(p.group))
	if kept*split.Inflation > window && framed <= budget && p.reader.IsCompressed(ctx, p.group[0]) {
		kept *= split.Inflation
		framed *= split.Inflation
	}
	if count := kept / window; count > 1 && math.Ceil(count)*framed <= budget {
		const margin = 2 // the first pass must not overflow, though references and the ends of blocks take room
		return int(min(math.Ceil(margin*count), stripesOfAGroup))
	}
	p.warnIfUnmixed(kept / overhead)
	return 1
}

func (p *passes) warnIfUnmixed(bytes float64) {
	if p.config.IsHardToMix && bytes > 2*float64(p.config.WindowBytes) {
		p.reader.Notices.Warn("mixing", 1, p.reader.Config.Inputs[0][0]+
			" is much larger than shuffle_buffer and is read from front to back, so only nearby rows are mixed; "+
			"if it is sorted, give a larger shuffle_buffer, or split_files=True if it is not compressed, "+
			"or write it as more parts")
	}
}
