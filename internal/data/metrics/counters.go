// Package metrics measures a feed, finds the stage that keeps its consumer waiting, and recommends a fix.
//
// It stands outside the data path. The code that reads and decodes files starts and stops a clock, or wraps an
// io.Reader, and nothing here opens a file or calls back into that code.
//
//	Counters ─► Totals ─► Stages ─► Bottleneck, with its recommendation
//	               └────► StallDetector ─► a warning while training runs
//
// Start reading at [Counters].
package metrics

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Counters add up the time that a feed's stages are busy. They are updated once for each read, block or batch,
// and never for a row. The zero value is ready, and is safe for concurrent use.
type Counters struct {
	// Reading is spent opening files in storage and waiting for their bytes.
	Reading Stopwatch
	// Decoding is spent turning rows into batches, and Rows counts those rows.
	Decoding Stopwatch
	Rows     atomic.Int64
	// TableChunks counts those that have been read from files that are stored by column.
	TableChunks atomic.Int64
	// PeerWait is spent waiting for the coordinator, and so for other tasks or for new files.
	PeerWait WaitClock

	// These are explained at the fields of Totals with the same names.
	scanning, opening, decompressing             Stopwatch
	storedBytes                                  atomic.Int64
	turns, activeFiles, openFiles, turnsWithRoom atomic.Int64
}

// CountTurn records that a block is about to be taken from one of the open files. The active files are those
// that take turns, and the other open ones are only read ahead. hasRoom says that more files could be open.
func (c *Counters) CountTurn(active, open int, hasRoom bool) {
	c.turns.Add(1)
	c.activeFiles.Add(int64(active))
	c.openFiles.Add(int64(open))
	if hasRoom {
		c.turnsWithRoom.Add(1)
	}
}

// AddScanning counts the time since started as work on a file: reading, decompressing or framing it.
func (c *Counters) AddScanning(started time.Time) { c.scanning.AddSince(started) }

// AddOpening marks the time since started as leading up to a split's first block. The caller also counts that
// time with AddScanning.
func (c *Counters) AddOpening(started time.Time) { c.opening.AddSince(started) }

// processStart turns a point in time into a number, which can be subtracted like the other totals.
var processStart = time.Now()

// Totals returns the counts so far. The consumer measures its own wait, so the caller passes that in.
func (c *Counters) Totals(consumerWaitSeconds float64) Totals {
	return Totals{
		Elapsed:       time.Since(processStart).Seconds(),
		ConsumerWait:  consumerWaitSeconds,
		PeerWait:      c.PeerWait.Elapsed().Seconds(),
		Scanning:      c.scanning.seconds(),
		Opening:       c.opening.seconds(),
		Reading:       c.Reading.seconds(),
		Decompressing: c.decompressing.seconds(),
		Decoding:      c.Decoding.seconds(),
		StoredBytes:   float64(c.storedBytes.Load()),
		Rows:          float64(c.Rows.Load()),
		TableChunks:   float64(c.TableChunks.Load()),
		Turns:         float64(c.turns.Load()),
		ActiveFiles:   float64(c.activeFiles.Load()),
		OpenFiles:     float64(c.openFiles.Load()),
		TurnsWithRoom: float64(c.turnsWithRoom.Load()),
	}
}

// A Stopwatch adds up the time that any number of goroutines have spent on something.
type Stopwatch struct{ nanoseconds atomic.Int64 }

// AddSince adds the time that has passed since started.
func (s *Stopwatch) AddSince(started time.Time) { s.add(time.Since(started)) }

func (s *Stopwatch) add(spent time.Duration) { s.nanoseconds.Add(int64(spent)) }

func (s *Stopwatch) seconds() float64 { return time.Duration(s.nanoseconds.Load()).Seconds() }

// A WaitClock runs while at least one goroutine waits. A wait may be long, so it counts before it has ended.
type WaitClock struct {
	mu      sync.Mutex
	waiters int
	since   time.Time
	total   time.Duration
}

// Start begins a wait, which lasts until stop is called.
func (c *WaitClock) Start() (stop func()) {
	c.update(1)
	return func() { c.update(-1) }
}

// Elapsed returns the time so far during which somebody was waiting.
func (c *WaitClock) Elapsed() time.Duration { return c.update(0) }

func (c *WaitClock) update(newWaiters int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.waiters > 0 {
		c.total += now.Sub(c.since)
	}
	c.waiters += newWaiters
	c.since = now
	return c.total
}

// A TimedFile counts the time and the bytes of the reads from a stored file.
type TimedFile struct {
	io.ReadCloser
	counters *Counters
	spent    time.Duration
}

// TimeReads wraps a file that has been opened in storage.
func (c *Counters) TimeReads(stored io.ReadCloser) *TimedFile {
	return &TimedFile{ReadCloser: stored, counters: c}
}

func (f *TimedFile) Read(buffer []byte) (int, error) {
	started := time.Now()
	n, err := f.ReadCloser.Read(buffer)
	took := time.Since(started)
	f.spent += took
	f.counters.Reading.add(took)
	f.counters.storedBytes.Add(int64(n))
	return n, err
}

// TimeDecompression wraps a decompressor that reads from f. The time that it waits for f is left out.
func (f *TimedFile) TimeDecompression(plain io.Reader) io.Reader { return timedDecompressor{plain, f} }

type timedDecompressor struct {
	plain  io.Reader
	stored *TimedFile
}

func (d timedDecompressor) Read(buffer []byte) (int, error) {
	started, spentBefore := time.Now(), d.stored.spent
	n, err := d.plain.Read(buffer)
	d.stored.counters.decompressing.add(time.Since(started) - (d.stored.spent - spentBefore))
	return n, err
}
