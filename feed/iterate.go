package feed

import (
	"bufio"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/feed/internal/shm"
	"github.com/treadle-ml/treadle/feed/internal/wire"
)

const leaveTimeout = 10 * time.Second

// An iteration carries batches from the batcher, through the decoders, to one consumer.
type iteration struct {
	conn  *net.UnixConn
	spec  *spec
	state *feedState
	// isRationed keeps the ring small until the consumer has to wait.
	isRationed bool
	// ring is sized by the first batch.
	ring atomic.Pointer[shm.Ring]
	// jobs has an entry for each slot. None queues for a decoder, or its rows and its slot would have
	// left the cache by its turn.
	jobs                [shm.MaxSlots]job
	toDecode, toDeliver chan *job
	lent                uint64

	mu sync.Mutex
	// final is set before the ring is closed.
	final *consumerProgress
}

// consumerProgress are what a consumer has had of an iteration.
type consumerProgress struct {
	rows    int
	batches uint64
	waited  time.Duration
}

// A producer makes an iteration's batches.
type producer interface {
	run(ctx context.Context) error
	// leave comes after run: with the cause if that has failed, and without once the consumer has gone.
	leave(ctx context.Context, cause string)
}

// A job is one batch on its way.
type job struct {
	rows    []Row
	filler  int
	slot    *shm.Slot
	decoded chan error
}

func (s *Service) iterate(ctx context.Context, conn *net.UnixConn, request *spec, state *feedState) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	it := &iteration{
		conn: conn, spec: request, state: state,
		toDecode: make(chan *job), toDeliver: make(chan *job, shm.MaxSlots),
	}
	rows := s.producerOf(it)
	producing, stopProducing := context.WithCancel(ctx)
	defer stopProducing()

	var stages sync.WaitGroup
	var batcherErr error
	produced := make(chan struct{})
	stages.Go(func() {
		batcherErr = rows.run(producing)
		close(it.toDecode)
		close(it.toDeliver)
		close(produced)
	})
	for range min(request.Threads, shm.MaxSlots) {
		stages.Go(func() { decodeJobs(request, it.toDecode, &state.gauge) })
	}
	// The consumer may take as long as it likes. The iteration lasts until it hangs up.
	stages.Go(func() {
		it.takeBackSlots()
		cancel()
	})

	err := it.deliver(s.watchPace(request, state))
	if err == nil {
		err = batcherErr
	}
	stopProducing()
	leave := func(cause string) {
		leaving, stopLeaving := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer stopLeaving()
		rows.leave(leaving, cause)
	}
	if ctx.Err() == nil {
		if err == nil {
			state.markDelivered(it.ring.Load(), it.lent)
		}
		// The consumer may catch a failure and keep its iterator, so the peers are told now.
		sendLastFrame(conn, nil, err)
		if err != nil {
			<-produced
			leave(err.Error())
		}
	}
	stages.Wait()
	defer leave("")
	final := it.progress()
	it.mu.Lock()
	it.final = &final
	it.mu.Unlock()
	if ring := it.ring.Load(); ring != nil {
		if err := state.closeRing(ring); err != nil {
			s.config.Warn("cannot release a feed's memory: " + err.Error())
		}
	}
}

func (s *Service) producerOf(it *iteration) producer {
	request, state := it.spec, it.state
	from := newReader(s.config.Store, request, state.notices)
	from.Counters, from.ahead.wanted = &state.gauge, s.config.OpenFiles
	if out := state.openResults(); out != nil || request.isStream() {
		return &streamBatcher{Reader: from, service: s, state: state, it: it, results: out}
	}
	source, id := s.nextIteration(request, state)
	rows := &batcher{
		Reader: from, state: state, it: it,
		source: timedSource{source, &state.gauge}, id: id, config: request.terms(id.Iteration),
		isShared: source != s.solo,
	}
	if stop := s.own.Stop(); stop.Begin(id.Name(), request.Epochs == 0) {
		rows.stop = stop
	}
	return rows
}

// submit takes a batch whose last rows are filler, and does not keep the slice. It waits for a free
// slot, which is what holds the whole pipeline back.
func (it *iteration) submit(ctx context.Context, rows []Row, filler int) error {
	if it.ring.Load() == nil {
		if err := it.openRing(rows); err != nil {
			return err
		}
	}
	slot, err := it.ring.Load().Acquire(ctx)
	if err != nil {
		return err
	}
	next := &it.jobs[slot.Index]
	if next.slot == nil {
		next.slot, next.decoded = slot, make(chan error, 1)
	}
	next.rows, next.filler = append(next.rows[:0], rows...), filler
	it.toDeliver <- next
	it.toDecode <- next
	return nil
}

func (it *iteration) openRing(first []Row) error {
	size := it.spec.layout.FixedBytes()
	if it.spec.layout.Grows() {
		for _, each := range first {
			size += len(each.Record())
		}
	}
	slots, heldBack := min(max(it.spec.sizes.ring/size, shm.MinSlots), shm.MaxSlots), 0
	if it.isRationed {
		heldBack = slots - 2
	}
	ring, err := it.state.openRing(slots, heldBack)
	if err != nil {
		return err
	}
	it.ring.Store(ring)
	return wire.WriteRing(it.conn, ring.Descriptor(), ring.Slots())
}

// deliver lends the batches in order, up to the first that is bad.
func (it *iteration) deliver(afterBatch func()) error {
	for next := range it.toDeliver {
		if err := <-next.decoded; err != nil {
			return err
		}
		Release(next.rows)
		index := next.slot.Index
		if err := wire.WriteBatch(it.conn, index, it.ring.Load().Lend(next.slot)); err != nil {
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
	// The wait is read last, so a later one is known to have come after these batches.
	counters := ring.Counters()
	return consumerProgress{int(counters.Rows.Load()), counters.Batches.Load(), time.Duration(counters.WaitNanoseconds.Load())}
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
