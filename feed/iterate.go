package feed

import (
	"bufio"
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/shm"
	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

const (
	leaveTimeout = 10 * time.Second
	// Up to mostUnsent batches are lent at once, if each has been decoded within quickBatch.
	mostUnsent, quickBatch = 8, 200 * time.Microsecond
	// Rows that are not decoded yet may take as much memory as the ring, for each threadsPerRing decoding threads.
	threadsPerRing = 3
)

// An iteration carries batches from the batcher, through the decoders, to one consumer.
type iteration struct {
	conn  *net.UnixConn
	spec  *spec
	state *feedState
	// declared is nil unless the script has declared the iteration a peek.
	declared *declaration
	// pass is nil unless the consumer is a DataLoader's worker.
	pass *loaderPass
	// limitsPrefetch keeps the ring small until the consumer has to wait.
	limitsPrefetch bool
	// ring is sized by the first batch.
	ring atomic.Pointer[shm.Ring]
	// pending has an entry for each slot. No batch queues for a decoder, or its rows and its slot would have left
	// the CPU's cache by its turn.
	pending             [shm.MaxSlots]pendingBatch
	toDecode, toDeliver chan *pendingBatch
	// waiting is made with the ring.
	waiting *waitingRows
	// lent counts the batches that have been lent to the consumer.
	lent uint64

	mu sync.Mutex
	// final is the consumer's progress at the end. It is set before the ring, which holds the counters, is closed.
	final *consumerProgress
}

// consumerProgress is what a consumer has taken from an iteration, and how long it has waited.
type consumerProgress struct {
	rows, batches int
	// passed is how many batches it had taken when it last asked for one.
	passed int
	waited time.Duration
}

// noConsumer is the progress of a session that no script is iterating.
func noConsumer() consumerProgress { return consumerProgress{} }

// A pendingBatch has been submitted, and is being decoded or waits to be lent.
type pendingBatch struct {
	rows    []scan.Row
	filler  int
	slot    *shm.Slot
	decoded chan error
	// took is how long the decoding has taken.
	took time.Duration
}

// iterate serves one iteration. The batcher submits batches, the decoders fill their slots, and deliver lends those
// in order. It returns when the consumer hangs up.
func (s *Service) iterate(ctx context.Context, conn *net.UnixConn, request *spec, state *feedState) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pass, err := state.beginPass(conn, request)
	if err != nil {
		sendAnswer(conn, nil, err)
		return
	}
	it := &iteration{
		conn: conn, spec: request, state: state, pass: pass, declared: state.declared.Swap(nil),
		toDecode: make(chan *pendingBatch), toDeliver: make(chan *pendingBatch, shm.MaxSlots),
	}
	defer s.iterations.add(it)()
	batches := &batcher{
		service: s, spec: request, state: state, it: it, results: state.openResults(),
		reader: scan.NewReader(s.store, request.scanConfig(), state.notices, &state.counters),
	}
	view, closeView := s.openView(request, state)
	defer closeView()
	batches.reader.Cache = view
	producing, stopProducing := context.WithCancel(ctx)
	defer stopProducing()

	var stages sync.WaitGroup
	var batcherErr error
	produced := make(chan struct{})
	stages.Go(func() {
		batcherErr = batches.run(producing)
		close(it.toDecode)
		close(it.toDeliver)
		close(produced)
	})
	for range min(request.Threads, shm.MaxSlots) {
		stages.Go(it.decode)
	}
	// The consumer may take as long as it likes. The iteration lasts until it hangs up.
	stages.Go(func() {
		it.takeBackSlots()
		cancel()
	})

	err = it.deliver(s.measureIteration(request, state))
	if err == nil {
		err = batcherErr
	}
	stopProducing()
	leave := func(cause string) {
		leaving, stopLeaving := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer stopLeaving()
		batches.leave(leaving, cause)
	}
	// Lending a batch to a consumer that has just hung up fails, but the iteration has not.
	if ctx.Err() == nil && !hasHungUp(conn) {
		if err == nil {
			state.markDelivered(it.ring.Load(), it.lent)
		}
		// The consumer may catch a failure and keep its iterator, so the peers are told now.
		sendAnswer(conn, nil, err)
		if err != nil {
			<-produced
			leave(err.Error())
		}
	}
	stages.Wait()
	defer leave("")
	defer batches.awaitScript()
	final := it.progress()
	it.mu.Lock()
	it.final = &final
	it.mu.Unlock()
	if ring := it.ring.Load(); ring != nil {
		if err := state.closeRing(ring); err != nil {
			s.config.Host.Warn("cannot release a feed's memory: " + err.Error())
		}
	}
}

// submit takes a batch whose last filler rows are filler. It may clear the slice, but does not keep it. It waits for a
// free slot, which is the back pressure on the whole pipeline.
func (it *iteration) submit(ctx context.Context, rows []scan.Row, filler int) error {
	if it.ring.Load() == nil {
		if err := it.openRing(rows); err != nil {
			return err
		}
	}
	slot, err := it.ring.Load().Acquire(ctx)
	if err != nil {
		return err
	}
	next := &it.pending[slot.Index]
	if next.slot == nil {
		next.slot = slot
		next.decoded = make(chan error, 1)
	}
	next.rows, next.filler = it.waiting.add(rows), filler
	it.toDeliver <- next
	it.toDecode <- next
	return it.waiting.awaitRoom(ctx)
}

// openRing makes a ring whose number of slots suits the size of the first batch, and sends it to the consumer.
func (it *iteration) openRing(first []scan.Row) error {
	size, recordBytes := it.spec.layout.FixedBytes(), 0
	for _, each := range first {
		recordBytes += each.Size()
	}
	if it.spec.layout.Grows() {
		size += recordBytes
	}
	slots, heldBack := min(max(it.spec.sizes.ring/size, shm.MinSlots), shm.MaxSlots), 0
	if it.limitsPrefetch {
		heldBack = slots - 2
	}
	room := max(slots*size, it.spec.sizes.ring, it.spec.sizes.ring*it.spec.Threads/threadsPerRing)
	it.waiting = newWaitingRows(min(room/(recordBytes+it.spec.BatchSize*plan.RowOverhead), slots+1))
	ring, err := it.state.openRing(slots, heldBack)
	if err != nil {
		return err
	}
	it.ring.Store(ring)
	return wire.WriteRing(it.conn, ring.Descriptor(), ring.Slots())
}

// decode runs on each decoding thread, and writes whole batches straight into their slots.
func (it *iteration) decode() {
	decoder := scan.NewDecoder(it.spec.scanConfig(), it.spec.layout)
	counters := &it.state.counters
	for next := range it.toDecode {
		started := time.Now()
		err := decoder.Decode(next.rows, next.filler, next.slot)
		next.took = time.Since(started)
		counters.Decoding.AddSince(started)
		counters.Rows.Add(int64(len(next.rows)))
		next.decoded <- err
	}
}

// deliver lends the batches in order, up to the first that is bad. Waking the consumer costs as much as decoding a
// small batch, so one that has been decoded waits briefly for those that are already submitted.
func (it *iteration) deliver(afterBatch func()) error {
	frames, unsent := bufio.NewWriter(it.conn), 0
	for next := range it.toDeliver {
		if err := <-next.decoded; err != nil {
			return cmp.Or(frames.Flush(), err)
		}
		it.waiting.release(next.rows)
		next.rows = nil
		isQuick, index := next.took < quickBatch, next.slot.Index
		err := wire.WriteBatch(frames, index, it.ring.Load().Lend(next.slot))
		unsent++
		if err == nil && (!isQuick || len(it.toDeliver) == 0 || unsent == mostUnsent) {
			err, unsent = frames.Flush(), 0
		}
		if err != nil {
			return err
		}
		it.lent++
		afterBatch()
	}
	return nil
}

func (it *iteration) progress() consumerProgress {
	it.mu.Lock()
	defer it.mu.Unlock()
	ring := it.ring.Load()
	switch {
	case it.final != nil:
		return *it.final
	case ring == nil:
		return consumerProgress{}
	}
	counters := ring.Counters()
	return consumerProgress{
		passed:  int(counters.Passed.Load()), // it is read first, so that it is never more than the batches
		rows:    int(counters.Rows.Load()),
		batches: int(counters.Batches.Load()),
		waited:  time.Duration(counters.WaitNanoseconds.Load()),
	}
}

// replace ends a peek whose iterator the script has kept, as if it had hung up.
func (it *iteration) replace() {
	it.mu.Lock()
	defer it.mu.Unlock()
	if it.declared != nil {
		it.declared.settle()
	}
	if ring := it.ring.Load(); ring != nil && it.final == nil {
		ring.Counters().IsReplaced.Store(1)
		_, _ = it.conn.CloseRead(), it.conn.CloseWrite() // they fail only if the consumer has gone
	}
}

// isDropped says that the script has let go of the iteration.
func (it *iteration) isDropped() bool {
	if it.pass != nil && hasHungUp(it.pass.loop.conn) {
		return true
	}
	isSettled := it.declared == nil || it.declared.isWithdrawn.Load() || hasHungUp(it.declared.conn)
	return hasHungUp(it.conn) && isSettled && (it.pass == nil || it.pass.isOver())
}

// takeBackSlots returns when the consumer hangs up or breaks the protocol.
func (it *iteration) takeBackSlots() {
	frames := bufio.NewReader(it.conn)
	for {
		frame, err := wire.Read(frames, 0)
		ring := it.ring.Load()
		switch {
		case err != nil || ring == nil:
			return
		case frame.Kind == wire.Waiting:
			ring.Widen()
		case frame.Kind != wire.Release || ring.Return(int(frame.Number)) != nil:
			return
		}
	}
}
