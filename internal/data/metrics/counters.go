package metrics

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A gauge adds up the time that a feed's stages are busy. It is touched once for each read, block
// or batch, and never for a record.
type gauge struct {
	// lanes covers all that is done to a file before its rows are batched, the next two included.
	lanes, reading, decompressing stopwatch
	decoding                      stopwatch
	// opening is the part of lanes before each split's first block, which reading ahead can hide.
	opening stopwatch
	// peers is spent waiting for the coordinator, and so for other tasks or for new files.
	peers             waitClock
	storedBytes, rows atomic.Int64
	// turnLanes adds up, over the turns, how many files were being read side by side.
	turns, turnLanes atomic.Int64
	// turnFiles includes those that were read ahead in. In roomyTurns there could have been more.
	turnFiles, roomyTurns atomic.Int64
}

type stopwatch struct{ atomic.Int64 }

func (s *stopwatch) addSince(started time.Time) { s.Add(int64(time.Since(started))) }

func (s *stopwatch) seconds() float64 { return time.Duration(s.Load()).Seconds() }

// A waitClock runs while anybody waits. A wait may be long, and so counts before it has ended.
type waitClock struct {
	mu      sync.Mutex
	waiters int
	since   time.Time
	total   time.Duration
}

func (c *waitClock) start() (stop func()) {
	c.count(1)
	return func() { c.count(-1) }
}

func (c *waitClock) elapsed() time.Duration { return c.count(0) }

func (c *waitClock) count(newWaiters int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.waiters > 0 {
		c.total += now.Sub(c.since)
	}
	c.waiters, c.since = c.waiters+newWaiters, now
	return c.total
}

func (g *gauge) countTurn(lanes, files int, hasRoom bool) {
	g.turns.Add(1)
	g.turnLanes.Add(int64(lanes))
	g.turnFiles.Add(int64(files))
	if hasRoom {
		g.roomyTurns.Add(1)
	}
}

// processStart makes a point in time a number that can be subtracted like the others.
var processStart = time.Now()

// activity gives the totals so far, of which only differences have a meaning.
func (f *feedState) activity() Totals {
	g := &f.gauge
	return Totals{
		Elapsed: time.Since(processStart).Seconds(), ConsumerWait: f.statistics().WaitSeconds,
		PeerWait: g.peers.elapsed().Seconds(),
		Scanning: g.lanes.seconds(), Reading: g.reading.seconds(), Decompressing: g.decompressing.seconds(),
		Decoding:    g.decoding.seconds(),
		StoredBytes: float64(g.storedBytes.Load()), Rows: float64(g.rows.Load()),
		Turns: float64(g.turns.Load()), ActiveFiles: float64(g.turnLanes.Load()),
		Opening: g.opening.seconds(), OpenFiles: float64(g.turnFiles.Load()), TurnsWithRoom: float64(g.roomyTurns.Load()),
	}
}

// timedRead is read, with the clock stopped while a block waits to be taken.
func (r Reader) timedRead(ctx context.Context, from split.Split, deliver func(*Block) error) error {
	resumed, isOpen := time.Now(), false
	defer func() { r.Counters.lanes.addSince(resumed) }()
	return r.read(ctx, from, func(next *Block) error {
		r.Counters.lanes.addSince(resumed)
		if !isOpen {
			isOpen = true
			r.Counters.opening.addSince(resumed)
		}
		err := deliver(next)
		resumed = time.Now()
		return err
	})
}

type timedFile struct {
	io.ReadCloser
	gauge *gauge
	spent time.Duration
}

func (r Reader) openStored(ctx context.Context, path string, offset, expected int64) (*timedFile, error) {
	defer r.Counters.reading.addSince(time.Now())
	file, err := r.openListed(ctx, path, offset, expected)
	if err != nil {
		return nil, err
	}
	return &timedFile{ReadCloser: file, gauge: r.Counters}, nil
}

func (f *timedFile) Read(buffer []byte) (int, error) {
	started := time.Now()
	n, err := f.ReadCloser.Read(buffer)
	took := time.Since(started)
	f.spent += took
	f.gauge.reading.Add(int64(took))
	f.gauge.storedBytes.Add(int64(n))
	return n, err
}

// A timedDecompressor leaves out the time that it waits for its file.
type timedDecompressor struct {
	plain  io.Reader
	stored *timedFile
}

func (d timedDecompressor) Read(buffer []byte) (int, error) {
	started, before := time.Now(), d.stored.spent
	n, err := d.plain.Read(buffer)
	d.stored.gauge.decompressing.addSince(started.Add(d.stored.spent - before))
	return n, err
}

// A timedSource times the calls in which other tasks can hold this one up.
type timedSource struct {
	split.Source
	gauge *gauge
}

func (s timedSource) Claim(ctx context.Context, id split.ID, n int) (split.Claim, error) {
	defer s.gauge.peers.start()()
	return s.Source.Claim(ctx, id, n)
}

func (s timedSource) Advance(ctx context.Context, id split.ID, progress split.Progress) (split.Grant, error) {
	defer s.gauge.peers.start()()
	return s.Source.Advance(ctx, id, progress)
}
