package feed

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/feed/internal/splitread"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// untoldBatches is how many batches a stream gives before the user is told that its ledger is not moving.
const untoldBatches = 10_000

// A batcher groups one iteration's rows into batches.
type batcher struct {
	service *Service
	spec    *spec
	state   *feedState
	reader  *scan.Reader
	it      *iteration
	// results is nil unless the feed has results open. Then it owns the session.
	results *resultWriter

	session *session
	own     *rowStream
	// steps counts those that have been submitted, and batches their batches.
	steps, batches int
	// hasSeenRows says that some file has rows, though this task may have had none.
	hasSeenRows bool
}

// run submits the iteration's batches.
func (b *batcher) run(ctx context.Context) (err error) {
	if b.results != nil {
		if err := b.results.attach(b.it); err != nil {
			return err
		}
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(b.results.closed, func() { cancel(errResultsClosed) })()
		b.session = b.results.session
	} else {
		b.session, err = b.service.openSession(ctx, b.spec, b.state, b.reader, b.it.progress)
		b.session.update(func() {
			b.session.replace = b.it.replace
			b.session.adopt(b.it.declared)
		})
		if b.it.pass != nil {
			b.it.pass.attach(b.session)
		}
	}
	if err != nil || b.session.membership.IsOver {
		return err
	}
	membership, isInStep := b.session.membership, b.spec.Tail != core.Keep
	b.it.limitsPrefetch = membership.Members > 1 && (b.spec.isStream() || !isInStep && b.spec.Epochs > 0)
	b.reader.SharePrescans(b.session.source.Board(), b.session.framing, membership.Members > 1)
	b.warnOfShuffle()
	b.session.update(func() {
		b.session.view, b.session.isCached = b.reader.Cache, b.reader.Cache.Adds(b.spec.Inputs[0][0])
		// Parts line up with the input, in whichever order their pieces are read.
		b.session.prefersNear = b.spec.Shuffle || !b.spec.Ordered || b.results != nil
	})

	group, ctx := errgroup.WithContext(ctx)
	batched := make(chan struct{})
	group.Go(func() error { return b.session.reportUntil(ctx, batched, b.session.reportInterval(isInStep)) })
	group.Go(func() error {
		defer close(batched)
		return b.makeBatches(ctx)
	})
	err = group.Wait()
	b.session.update(func() { b.session.isOver, b.session.isExhausted = true, err == nil })
	if errors.Is(context.Cause(ctx), errResultsClosed) && err != nil {
		return errResultsClosed
	}
	return err
}

func (b *batcher) hasPieces() bool { return b.spec.isStream() || b.results != nil }

func (b *batcher) warnOfShuffle() {
	if b.spec.Shuffle && b.spec.ShuffleBytes < 1<<20 {
		b.state.notices.Warn("shuffle_buffer", 1,
			fmt.Sprintf("shuffle_buffer=%d is in bytes and not in rows, so it mixes very little; the default is %d",
				b.spec.ShuffleBytes, defaultShuffleBytes))
	}
	if !b.session.membership.MixesPoorly {
		return
	}
	cause, cure := "its files are read from front to back", "write it uncompressed, or as 100 gzip parts or more"
	if sample := b.state.sample.Load(); sample != nil && sample.Table != (unit.TableCost{}) {
		cause = "its pages and dictionaries are too large to read many at once"
		cure = "write it with smaller ones, or in a random order"
	}
	b.state.notices.Warn("mixing", 1, b.spec.Inputs[0][0]+" is much larger than shuffle_buffer and "+cause+
		", so only nearby rows are mixed; if it is sorted, give a larger shuffle_buffer, or "+cure)
}

func (b *batcher) makeBatches(ctx context.Context) (err error) {
	if b.hasPieces() && b.session.membership.Member == 0 { // one listing is enough to fail the job
		if err := b.reader.CheckPaths(ctx); err != nil {
			return err
		}
	}
	chunks := splitread.Open(ctx, b.reader, b.session.acquire, b.service.config.OpenFiles)
	defer chunks.Close()
	b.own = &rowStream{session: b.session, reader: b.reader, chunks: chunks, epoch: b.session.membership.Epochs.First}
	if b.spec.Tail == core.Keep {
		err = b.runIndependently(ctx)
	} else {
		err = b.runInLockStep(ctx)
	}
	if err != nil {
		return err
	}
	b.reader.Cache.EndEpoch()
	b.session.update(func() { b.session.length = b.batches })
	if !b.spec.isStream() || b.results != nil {
		return nil
	}
	// The end of the data is held back until the ledger has all of it, so that a script which has seen it may exit.
	if err := b.session.awaitConsumer(ctx, b.batches); err != nil {
		return err
	}
	if loader := b.spec.Loader; loader == nil || !loader.hasWorkers() && !loader.HoldsBatch {
		b.session.update(func() { b.session.consumed = b.session.rowsIn(b.batches) })
	}
	return b.session.report(ctx)
}

// runIndependently delivers rows for as long as there are any, so that a faster task gets more of them. When none is at
// hand, it delivers the rows that it has before it waits.
func (b *batcher) runIndependently(ctx context.Context) (err error) {
	var rows []scan.Row
	// A peer may give rows back until this task's script is about to end its loop, so it asks once more then.
	hasAskedAgain := false
	for !b.isStopped() {
		first := b.own.taken
		rows, err = b.own.take(ctx, rows[:0], b.spec.BatchSize)
		if err != nil {
			return err
		}
		if len(rows) > 0 {
			hasAskedAgain = false
			b.session.putMark(core.Mark{Step: b.steps, First: first, Rows: int64(len(rows))})
			err = b.submit(ctx, rows, len(rows))
		} else if epoch, isOther := b.own.nextEpoch(); isOther {
			err = b.beginEpoch(ctx, epoch)
		} else {
			var grant core.Grant
			grant, err = b.step(ctx, core.Step{})
			if grant.Verdict == core.Ended && (hasAskedAgain || b.session.membership.Members == 1) {
				return nil
			} else if grant.Verdict == core.Ended {
				hasAskedAgain, err = true, b.session.awaitConsumer(ctx, b.batches)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isStopped lets a stop end a fixed listing without waiting for the end of a lease.
func (b *batcher) isStopped() bool {
	return b.session.membership.IsStoppable && !b.hasPieces() && b.service.coordinator.Stopping().Err() != nil
}

// beginEpoch goes on to another epoch. An endless feed fails if no file has rows. It looks at all files, since this
// task may merely have been given the empty ones.
func (b *batcher) beginEpoch(ctx context.Context, epoch int) error {
	if epoch > b.own.epoch {
		b.session.update(func() { b.session.epochStarts = [2]int64{b.session.epochStarts[1], b.own.taken} })
	}
	b.own.epoch = epoch
	if b.spec.Epochs > 0 || b.own.taken > 0 || b.hasSeenRows {
		return nil
	}
	err := eachChunk(ctx, b.reader, 1, func(next splitread.Chunk) (wantsMore bool, _ error) {
		b.hasSeenRows = len(next.Rows) > 0
		return !b.hasSeenRows, nil
	})
	if err == nil && !b.hasSeenRows {
		return errors.New("the feed's files hold no rows, so with epochs=None it would wait for ever")
	}
	return err
}

// runInLockStep delivers the steps that the coordinator grants, each a full batch for each replica.
func (b *batcher) runInLockStep(ctx context.Context) (err error) {
	stepSize, epochs := b.spec.BatchSize*b.spec.Replicas, b.session.membership.Epochs
	padding := filler{batcher: b, limit: stepSize}
	// epochStart is the number that the epoch's first step has, or would have had if the epoch was resumed.
	epochStart := -b.session.membership.FirstStep
	var rows []scan.Row
	for b.own.epoch != epochs.End || epochs.End == 0 {
		first := b.own.taken
		rows, err = b.own.take(ctx, rows[:0], stepSize)
		if err != nil {
			return err
		}
		asked := core.Step{
			Epoch: b.own.epoch, Mark: core.Mark{Step: b.steps, First: first, Rows: int64(len(rows))},
			IsFull: len(rows) == stepSize, NeedsFiller: len(rows) < stepSize && padding.isEmpty(),
		}
		asked.IsIrregular = b.session.putMark(asked.Mark)
		padding.observe(rows, &asked)
		grant, err := b.step(ctx, asked)
		switch {
		case err != nil || grant.Verdict == core.Ended || grant.Verdict == core.Stopped:
			return err
		case grant.Verdict == core.EpochEnded:
			if b.steps == epochStart && epochs.End == 0 && (b.own.epoch > epochs.First || epochs.Resumed == "") {
				return errors.New("the feed has too few rows for a batch, so with epochs=None it would wait for ever")
			}
			err = b.dropRest(ctx, rows)
			epochStart, padding.rows = b.steps, nil
			b.own.epoch++
		case grant.Verdict == core.Granted:
			rows, err = padding.fill(ctx, rows, asked, grant.Filler, b.steps-epochStart)
			if err == nil {
				err = b.submit(ctx, rows, int(asked.Rows))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropRest counts the rows that are left after an epoch's last step as dropped.
func (b *batcher) dropRest(ctx context.Context, rows []scan.Row) (err error) {
	for len(rows) > 0 && err == nil {
		b.state.countDropped(len(rows))
		rows, err = b.own.take(ctx, rows[:0], b.spec.BatchSize)
	}
	return err
}

// step waits for the coordinator to grant a step, have a lease or end the feed.
func (b *batcher) step(ctx context.Context, asked core.Step) (core.Grant, error) {
	defer b.state.counters.PeerWait.Start()()
	if b.spec.Watch && asked.Rows == 0 {
		b.state.hasWatched.Store(true)
		b.state.watching.Add(1)
		defer b.state.watching.Add(-1)
	}
	response, err := b.session.call(ctx, core.Request{Step: &asked})
	return response.Grant, err
}

// submit passes on one step, of whose rows the first are not filler.
func (b *batcher) submit(ctx context.Context, rows []scan.Row, own int) error {
	b.steps++
	for start := 0; start < len(rows); start += b.spec.BatchSize {
		end := min(start+b.spec.BatchSize, len(rows))
		if err := b.it.submit(ctx, rows[start:end], min(max(end-own, 0), end-start)); err != nil {
			return err
		}
		b.batches++
	}
	if b.batches == untoldBatches*b.session.batchesPerStep && b.spec.Ledger != "" && b.session.isUntold() {
		b.state.notices.Warn("untold", 1, "the ledger "+b.spec.Ledger+" cannot know which rows "+b.spec.buffer()+
			" still hold, so after a crash all of this loop's would come again; "+
			"call state_dict(steps=...) at each checkpoint")
	}
	return nil
}

// awaitScript returns once it is known whether a declared peek was one, and whether a loop over a loader's workers has
// run to its end. What has fetched all the rows hangs up before the script has taken them.
func (b *batcher) awaitScript() {
	if b.session == nil || b.results != nil {
		return
	}
	if b.session.declared != nil {
		<-b.session.declared.settled
	}
	if b.it.pass != nil {
		<-b.it.pass.over
	}
}

// leave is called after run: with the cause if the iteration has failed, and with "" once the consumer has gone.
func (b *batcher) leave(ctx context.Context, cause string) {
	if b.session == nil || b.results != nil {
		return
	}
	err := closeSession(ctx, b.session, cause)
	if b.spec.isStream() && cause == "" && b.session.isUntold() && b.session.wasLeftEarly() {
		b.state.notices.Warn("untold", 1, "the stream "+b.spec.label()+" cannot know which rows "+b.spec.buffer()+
			" still held when the loop was left, so all of that loop's will come again; "+
			"with ledger=, call state_dict(steps=...) before the loop is left")
	}
	if err != nil && b.spec.Ledger != "" && cause == "" && ctx.Err() == nil {
		b.state.notices.Warn("ledger", 1, "the last rows that were consumed will be delivered again: "+err.Error())
	}
	b.session = nil
}
