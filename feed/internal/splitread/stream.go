// Package splitread turns leases into rows, in the order that their splits define.
//
//	leases ─► segments ─┬─► goroutine ─► blocks of one unit ──┐
//	                    └─► goroutine ─► windows of a split ──┴─► Stream.Next ─► the rows that the lease's run has
//
// A split of one lane that is not shuffled is read unit by unit, and the next units are opened early. Any other is read
// in windows (window.go). The order of the rows depends on neither timing nor tuning, since a position counts on it.
// So how far ahead files are read is free to adapt (ahead.go).
//
// Start reading at [Stream.Next].
package splitread

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// usualOpenFiles hides the wait for the next file, if storage is near.
	usualOpenFiles, maxOpenFiles = 2, 64
	// fullFootprint is the memory that an open file takes, if it is large enough to fill its blocks. More than
	// plan.FewLanes may be open as long as they take no more.
	fullFootprint  = 2 << 20
	readAheadBytes = plan.FewLanes * fullFootprint
)

// A Lease is the rows of a split that a run has.
type Lease struct {
	Number, Epoch int
	Run           plan.Run
	Split         plan.Split

	// passed counts the split's rows so far.
	passed int64
	// isBrief says that only its first rows may be wanted, so nothing is prefetched.
	isBrief bool
}

// Leases gives the next lease, or nil if none is at hand. ahead is how many have been given and are not read yet.
type Leases func(ctx context.Context, ahead int) (*Lease, error)

// Only gives one lease of a whole split, to a caller that may stop after a few rows.
func Only(split plan.Split) Leases {
	next := &Lease{Split: split, isBrief: true}
	return func(context.Context, int) (given *Lease, _ error) {
		given, next = next, nil
		return given, nil
	}
}

// A Chunk is what a stream has next of a lease. Its Lease is nil if no lease is at hand.
type Chunk struct {
	Lease *Lease
	// Rows are valid until the next chunk is asked for.
	Rows []scan.Row
	Bad  scan.BadRows
	// IsOthers says that another reader of the split has met the same bad rows.
	IsOthers bool
	// Gone has the stream's files that have been changed or removed, and so are passed over.
	Gone []GoneFile
	// IsEnd says that the lease has no more. Such a chunk has no rows.
	IsEnd bool

	block *scan.Block
	// shuffler is set in a window that is still to be shuffled.
	shuffler *rand.PCG
}

// A GoneFile is a file that was not read.
type GoneFile struct {
	Path  string
	Cause error
}

// A Stream is the rows of one lease after another. It is not safe for concurrent use.
type Stream struct {
	ctx     context.Context
	cancel  func()
	readers sync.WaitGroup
	reader  *scan.Reader
	leases  Leases
	// openFiles is the user's choice. If it is 0, the pacer chooses.
	openFiles int
	pacer     pacer

	// open has the segments that are being read, in order, and waiting has the rest of those that have been leased.
	// last is the one that was opened last.
	open, waiting []*segment
	last          *segment
	latest        *Lease
	footprint     int64
	// So many of the first waiting segments have been prefetched, and they have so many bytes.
	prefetched      int
	prefetchedBytes int64
	// isRefused says that asking for another lease is pointless before a segment has ended.
	isRefused bool

	// blockRows and window have the latest chunk's rows, and spare passes the memory of a window to a later one.
	blockRows, window []scan.Row
	spare             chan []scan.Row
}

// A segment is what one goroutine reads: a unit, or all of a split if unit is nil.
type segment struct {
	lease     *Lease
	unit      *unit.Unit
	endsLease bool
	prefetch  scan.Prefetch
	footprint int64

	chunks chan Chunk
	// room bounds the memory of the blocks in chunks, if that can hold many.
	room *semaphore.Weighted
	// err is set, and done closed, before chunks is closed.
	err  error
	done chan struct{}
	// turn is the done of the segment before, if there is one.
	turn <-chan struct{}
	// cursor may be left open, for a segment that goes on in the same file.
	cursor    *scan.Cursor
	isRemoved bool
}

// Open returns a stream that must be closed. openFiles is how many files the user would like to have open, or 0.
func Open(ctx context.Context, reader *scan.Reader, leases Leases, openFiles int) *Stream {
	ctx, cancel := storage.WithPrefetcher(ctx, openFiles)
	return &Stream{
		ctx: ctx, cancel: cancel, reader: reader, leases: leases, openFiles: min(openFiles, maxOpenFiles),
		pacer: pacer{width: usualOpenFiles, before: reader.Counters.Totals(0)}, spare: make(chan []scan.Row, 2),
	}
}

// Next returns the next chunk. After one without a lease it may be called again.
func (s *Stream) Next() (Chunk, error) {
	s.recycleRows()
	for {
		if err := s.openSegments(); err != nil || len(s.open) == 0 {
			s.closeIdleFile()
			return Chunk{}, err
		}
		current := s.open[0]
		if current.unit != nil {
			hasMore := len(s.waiting) > 0 || !s.isRefused
			isAtFullWidth := s.openFiles == 0 && current.prefetch.IsWhole
			s.reader.Counters.CountTurn(1, len(s.open), hasMore && s.hasRoomAhead() && !isAtFullWidth)
		}
		asked := time.Now()
		next, isOpen := <-current.chunks
		s.pacer.waited += time.Since(asked)
		if current.room != nil && next.block != nil {
			current.room.Release(roomFor(next.block))
		}
		if next.shuffler != nil {
			shuffle(next.Rows, next.shuffler)
		}
		if isOpen {
			return s.selectRows(current.lease, next), nil
		}
		if current.err != nil {
			return Chunk{}, current.err
		}
		s.remove(current)
		if current.endsLease {
			return Chunk{Lease: current.lease, IsEnd: true}, nil
		}
	}
}

// recycleRows clears the latest rows, or they would keep their blocks alive.
func (s *Stream) recycleRows() {
	clear(s.blockRows)
	s.blockRows = s.blockRows[:0]
	if s.window != nil {
		clear(s.window)
		select {
		case s.spare <- s.window[:0]:
		default:
		}
		s.window = nil
	}
}

// selectRows leaves only the rows that the lease's run has. The blocks of the others are left to the garbage collector.
func (s *Stream) selectRows(of *Lease, next Chunk) Chunk {
	s.window = next.Rows
	if next.block != nil {
		s.blockRows = next.block.AppendRows(s.blockRows)
		next.Rows = s.blockRows
	}
	run, row := of.Run, max(of.passed, of.Run.Skip)
	skipped := min(row-of.passed, int64(len(next.Rows)))
	of.passed += int64(len(next.Rows))
	next.Lease, next.Rows = of, next.Rows[skipped:]
	next.IsOthers = skipped > 0 || of.passed < run.Skip || run.Stripe.From > 0
	if !run.Stripe.IsWhole() {
		next.Rows = slices.DeleteFunc(next.Rows, func(scan.Row) bool {
			row++
			return !run.Stripe.Keeps(row - 1)
		})
	}
	return next
}

func (s *Stream) hasRoomAhead() bool {
	return len(s.open) < maxOpenFiles && s.footprint < readAheadBytes
}

func (s *Stream) mayOpenMore() bool {
	width := cmp.Or(s.openFiles, max(s.pacer.width, s.framers()))
	if len(s.open) > 0 && s.last.unit == nil { // its lanes are many files already
		width = usualOpenFiles
	}
	return len(s.open) < min(width, usualOpenFiles) || len(s.open) < width && s.hasRoomAhead()
}

// openSegments starts to read as many segments as are to be read ahead.
func (s *Stream) openSegments() error {
	for s.mayOpenMore() {
		if len(s.waiting) == 0 {
			if isTaken, err := s.takeLease(); !isTaken {
				return err
			}
		}
		next := s.waiting[0]
		s.waiting[0], s.waiting = nil, s.waiting[1:]
		if s.prefetched > 0 {
			s.prefetched--
			s.prefetchedBytes -= storedBytes(*next.unit)
		} else if s.canPrefetch(next) {
			next.prefetch = s.reader.Prefetch(s.ctx, *next.unit)
		}
		s.start(next)
	}
	return s.prefetch()
}

// takeLease adds the segments of another lease to those that wait, if one is at hand.
func (s *Stream) takeLease() (isTaken bool, _ error) {
	ahead := 0
	if len(s.open) > 0 {
		if s.isRefused {
			return false, nil
		}
		ahead = s.latest.Number - s.open[0].lease.Number + 1
	}
	lease, err := s.leases(s.ctx, ahead)
	s.isRefused = lease == nil
	if lease == nil {
		return false, err
	}
	s.latest, s.waiting = lease, append(s.waiting, segmentsOf(lease)...)
	return true, nil
}

func segmentsOf(lease *Lease) (segments []*segment) {
	lanes := lease.Split.Lanes
	if lease.Split.Window > 0 || len(lanes) != 1 {
		return []*segment{{lease: lease, endsLease: true}}
	}
	for i := range lanes[0] {
		segments = append(segments, &segment{lease: lease, unit: &lanes[0][i], endsLease: i == len(lanes[0])-1})
	}
	return segments
}

func (s *Stream) start(next *segment) {
	before := s.last
	next.done, next.chunks = make(chan struct{}), make(chan Chunk, 1)
	if s.framesAhead(next.unit) {
		next.chunks, next.room = make(chan Chunk, aheadBlocks), semaphore.NewWeighted(aheadBytes)
	}
	if before != nil {
		next.turn = before.done
	}
	read, mustWait := s.readUnit, false
	switch {
	case next.unit == nil && next.lease.Split.Window > 0:
		// One window is read while the one before is delivered, and no more, since each takes half of the memory.
		read, mustWait, next.chunks = s.readWindows, before != nil, make(chan Chunk)
	case next.unit == nil:
		// A few lanes open their files early, or the decoders would wait for them.
		hasMany := len(next.lease.Split.Lanes) > plan.FewLanes/2
		read, mustWait, next.chunks = s.readTurns, before != nil && hasMany, make(chan Chunk)
	case before != nil && before.cursor != nil && s.follows(*next.unit, *before.unit):
		next.cursor, mustWait = before.cursor, true
	default:
		next.cursor = s.reader.NewCursor()
	}
	if before != nil && before.cursor != next.cursor {
		s.closeIdleFile()
	}
	s.open, s.last = append(s.open, next), next
	next.footprint = s.footprintOf(next.unit)
	s.footprint += next.footprint
	s.readers.Go(func() {
		defer close(next.chunks)
		defer close(next.done)
		if mustWait {
			<-next.turn // it ends with the stream, if not before
		}
		next.err = read(next)
	})
}

// follows says that a unit should wait for the cursor of the one before. A table's range is entered anew in any case,
// and in a bucket that takes long enough to be done early.
func (s *Stream) follows(next, before unit.Unit) bool {
	isEnteredEarly := next.Piece == nil && s.reader.ExpectsTable(next) && s.reader.Store.ReadsInParts(next.Path)
	isEnteredEarly = isEnteredEarly || s.framesAhead(&next) && s.reader.CanEnter(next)
	return scan.Follows(next, before) && !isEnteredEarly
}

func (s *Stream) footprintOf(open *unit.Unit) int64 {
	if open == nil {
		return 0
	}
	size, most := open.Size, int64(fullFootprint)
	if codec.HasSuffix(open.Path) {
		size *= unit.Inflation
	}
	if s.framesAhead(open) {
		most = aheadBytes
	}
	if s.openFiles == 0 && s.reader.ExpectsTable(*open) { // it holds a page and a dictionary of each column
		most = readAheadBytes
	}
	return min(2*(scan.HeadBytes+size), most) // a block's size is rounded up to a power of two
}

func (s *Stream) remove(ended *segment) {
	s.open = slices.Delete(s.open, 0, 1)
	s.footprint -= ended.footprint
	ended.prefetch.Release()
	if ended.unit != nil && !ended.prefetch.IsWhole {
		s.pacer.noteEnd(ended.unit.Path, s.reader.Counters)
	}
	s.isRefused, ended.isRemoved = false, true
	if ended.cursor != nil && len(s.open) > 0 && s.open[0].cursor != ended.cursor {
		ended.cursor.Close()
	}
}

// closeIdleFile closes the file that the last segment has left open, if that has been read.
func (s *Stream) closeIdleFile() {
	if s.last != nil && s.last.isRemoved && s.last.cursor != nil {
		s.last.cursor.Close()
	}
}

func (s *Stream) readUnit(from *segment) error {
	own := lane{reader: s.reader, cursor: from.cursor, units: []unit.Unit{*from.unit}}
	for {
		next := own.next(s.ctx)
		if next.block == nil && (next.err != nil || len(next.gone) == 0) {
			return next.err
		}
		chunk := Chunk{block: next.block, Gone: next.gone}
		if next.block != nil {
			chunk.Bad = next.block.Bad
		}
		if from.room != nil && next.block != nil {
			if err := from.room.Acquire(s.ctx, roomFor(next.block)); err != nil {
				return err
			}
		}
		if err := s.send(from, chunk); err != nil {
			return err
		}
	}
}

func (s *Stream) send(from *segment, next Chunk) error {
	select {
	case from.chunks <- next:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

// Close stops the reading, and waits until every file is closed.
func (s *Stream) Close() {
	s.cancel()
	s.readers.Wait()
	for _, each := range s.open {
		if each.cursor != nil {
			each.cursor.Close()
		}
	}
	s.closeIdleFile()
}
