// Package shard shares the rows of feeds among the tasks that read them.
//
// A [Coordinator] runs in the master or, for the feeds that are not shared, in the feed service. Package core makes all
// its decisions, and is the place to start reading. This package adds what that leaves out:
//
//	coordinator.go   the lock, the clock, and waiting
//	listings.go      listing files, and turning the runs of a lease into units
//	boundaries.go    sharing the proven starts of records, through leases and positions
//	locality.go      finding the splits that are nearest to a member
//	pieces.go        ledgers and folders of results, which arrivals.go adds a watch's files to
//	snapshot.go      carrying on in a new master
package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/data/boundary"
	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
)

// checkInterval is how often a request that waits is applied again, since the time alone may have changed its answer.
const checkInterval = 2 * time.Second

// Config is what a coordinator needs from the process that it runs in.
type Config struct {
	Store *storage.Store
	// Tasks has the names of those that share rows.
	Tasks []string
	// Job is the same in every retry of a job, and in no other job.
	Job  string
	Seed uint64
	// Neither function may wait. OnPartCount is called whenever the number of parts that a folder lacks changes.
	Warn        func(message string)
	OnPartCount func(partcount.Count)
}

// A Source is one task's way to its coordinator. It returns when the request is answered.
type Source func(context.Context, core.Request) (core.Response, error)

// A Coordinator shares feeds among a fixed set of tasks, and among their ranks. It is safe for concurrent use.
type Coordinator struct {
	config         Config
	lifetime       context.Context
	end            context.CancelFunc
	stopping       context.Context
	stop           context.CancelFunc
	background     sync.WaitGroup
	durableChanges atomic.Int64
	boundaries     boundary.Board
	locality       *locality

	mu    sync.Mutex
	state *core.State
	// resets counts the times that all members have started again.
	resets int
	// changed is nil while nobody waits.
	changed  chan struct{}
	listings []*listed
	supplies map[int]*pieces
}

// New returns a coordinator, which must be closed.
func New(config Config) *Coordinator {
	c := &Coordinator{config: config, state: core.New(config.Tasks, config.Seed), supplies: map[int]*pieces{}}
	c.locality = newLocality(config.Store)
	c.state.PieceBytes = c.pieceBytes
	c.lifetime, c.end = context.WithCancel(context.Background())
	c.stopping, c.stop = context.WithCancel(context.Background())
	return c
}

// Close stops watching, and waits for that.
func (c *Coordinator) Close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.background.Wait()
}

// Task returns the source of the task at this index.
func (c *Coordinator) Task(index int) Source {
	return func(ctx context.Context, request core.Request) (core.Response, error) {
		return c.answer(ctx, index, request)
	}
}

// Depart says that a task will make no more calls.
func (c *Coordinator) Depart(task int, hasFailed bool) {
	c.change(func() { c.state.Depart(task, hasFailed) })
}

// Restart says that a task has died and will start again.
func (c *Coordinator) Restart(task int) { c.change(func() { c.state.Restart(task) }) }

// Reset says that all members start again.
func (c *Coordinator) Reset() {
	c.change(func() {
		c.state.Reset()
		c.resets++
		c.listings = nil
	})
}

// Drain requests a stop.
func (c *Coordinator) Drain() {
	c.change(func() { c.state.Drain(time.Now()) })
	c.stop()
}

// Stopping returns a context that ends when a stop is requested.
func (c *Coordinator) Stopping() context.Context { return c.stopping }

// NoteIteration tells the coordinator of an iteration that another one has, for the sake of what a stop ends.
func (c *Coordinator) NoteIteration(isEndless bool) {
	c.change(func() { c.state.NoteIteration(isEndless) })
}

// Accounts returns the account of each feed. If isFinal, what has not been read counts as undelivered.
func (c *Coordinator) Accounts(isFinal bool) []account.Feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Report(isFinal)
}

// DurableChanges counts the changes that no log entry replays. A response is safe to act on once a snapshot has them.
func (c *Coordinator) DurableChanges() int64 { return c.durableChanges.Load() }

// change makes a change that no member waits for.
func (c *Coordinator) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	for _, write := range c.dispatch() {
		c.inBackground(func() { _ = c.store(write) }) // the state is told of a failure
	}
}

// inBackground starts work that Close waits for. The caller holds the lock.
func (c *Coordinator) inBackground(work func()) {
	if c.lifetime.Err() == nil {
		c.background.Go(work)
	}
}

// dispatch carries out the state's effects, but for the writes, which it returns. The caller holds the lock.
func (c *Coordinator) dispatch() []core.Store {
	effects := c.state.TakeEffects()
	if effects.IsDurable {
		c.durableChanges.Add(1)
	}
	if effects.Wakes && c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
	for _, message := range effects.Warnings {
		c.config.Warn(message)
	}
	for _, count := range effects.PartCounts {
		count.Time, count.Writer = time.Now(), c.config.Job
		c.config.OnPartCount(count)
	}
	for _, number := range effects.Retired {
		if retired := c.supplies[number]; retired != nil {
			retired.cancel()
			delete(c.supplies, number)
		}
	}
	for _, supply := range effects.Opened {
		opened := c.newPieces(supply)
		c.inBackground(func() { c.openAndRefill(opened) })
	}
	return effects.Stores
}

func (c *Coordinator) answer(ctx context.Context, task int, request core.Request) (core.Response, error) {
	if !request.Rank.IsValid() {
		return core.Response{}, fmt.Errorf("there is no local rank %d among %d", request.Rank.Index, request.Rank.Count)
	}
	if request.List != nil {
		return c.list(ctx, request.Rank.MemberOf(task), request.FeedKey(), *request.List)
	}
	if request.Boundaries != nil {
		return c.askBoard(ctx, *request.Boundaries)
	}
	var retracting error
	if request.Leave != nil && len(request.Leave.Retracted) > 0 {
		retracting = c.retract(task, request)
	}
	if request.Acquire != nil {
		request = c.withPreferred(ctx, task, request)
	}
	response, err := c.await(ctx, task, request)
	if needed, isNeeded := errors.AsType[*core.OpeningError](err); isNeeded {
		join := *request.Join
		request.Join = &join
		join.Opening, err = c.open(ctx, request.FeedKey(), join, needed)
		if err == nil {
			response, err = c.await(ctx, task, request)
		}
	}
	for _, lease := range []*core.Lease{response.Lease, response.Grant.Filler} {
		if lease != nil && lease.Split.Lanes == nil && err == nil {
			lease.Split, err = c.splitOf(ctx, request.FeedKey(), lease)
		}
	}
	if err == nil {
		c.shareBoundaries(request, response)
	}
	c.locality.noteLease(request.Acquire, response.Lease)
	if request.Schema != nil && err == nil {
		response.Schema, err = c.agreeOnSchema(ctx, task, request)
	}
	if position := response.Position; position != nil && position.Stream != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if from := c.supplies[c.state.SupplyOf(task, request)]; from != nil && from.ledger != nil {
			position.Stream.Last = from.ledger.Last(position.Stream.Next)
		}
	}
	return response, errors.Join(retracting, err)
}

var errClosed = errors.New("the job's tasks are being started again, or it has ended")

// await applies a request until it is answered, and makes the writes that it causes.
func (c *Coordinator) await(ctx context.Context, task int, request core.Request) (core.Response, error) {
	c.mu.Lock()
	resets := c.resets
	for c.resets == resets && c.lifetime.Err() == nil {
		response, err := c.state.Apply(time.Now(), task, request)
		writes := c.dispatch()
		isWaiting := errors.Is(err, core.ErrNotYet)
		if isWaiting && c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.mu.Unlock()
		for _, write := range writes {
			if err := c.store(write); err != nil {
				return core.Response{}, err
			}
		}
		if !isWaiting {
			return response, err
		}
		select {
		case <-changed:
		case <-time.After(checkInterval):
		case <-c.lifetime.Done():
		case <-ctx.Done():
			return core.Response{}, ctx.Err()
		}
		c.mu.Lock()
	}
	c.mu.Unlock()
	return core.Response{}, errClosed
}
