package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A batcher groups one iteration's rows into batches, epoch by epoch.
type batcher struct {
	Reader
	state    *feedState
	source   split.Source
	id       split.ID
	config   split.Terms
	isShared bool
	survey   split.Survey
	plan     split.Plan
	progress leaseProgress
	it       *iteration
	// stop, if it is not nil, ends the iteration without waiting for the end of a split.
	stop *split.Stop
}

func (b *batcher) run(ctx context.Context) (err error) {
	b.survey, err = b.source.Survey(ctx, b.id, b.spec.Inputs)
	err = b.CheckListing(ctx, b.survey, err)
	if err != nil {
		return err
	}
	b.config.Chunkable = b.calibrate(ctx, b.survey, b.spec.Shuffle || b.isShared && b.config.Tail == split.Keep)
	b.plan, err = b.source.Join(ctx, b.id, b.config)
	if err != nil {
		return err
	}
	b.it.isRationed, b.ahead = b.plan.Rationed, planReadAhead(b.ahead.wanted, b.plan)
	if b.spec.Shuffle && b.spec.ShuffleBytes < 1<<20 {
		b.Notices.Warn("shuffle_buffer", 1,
			fmt.Sprintf("shuffle_buffer=%d is in bytes and not in rows, so it mixes very little; the default is %d",
				b.spec.ShuffleBytes, defaultShuffleBytes))
	}
	if b.config.Tail == split.Keep {
		return b.runIndependently(ctx)
	}
	for done := 0; b.config.Epochs == 0 || done < b.config.Epochs; done++ {
		granted, err := b.runLockStepEpoch(ctx, b.config.FirstEpoch+done)
		if err != nil || granted.Stopped {
			return err
		}
		if granted.Steps == 0 && b.config.Epochs == 0 {
			return errors.New("the feed has too few rows for a batch, so with epochs=None it would wait for ever")
		}
	}
	return nil
}

func (b *batcher) leave(ctx context.Context, cause string) {
	if cause == "" {
		_ = b.reportProgress(ctx) // failing that, more rows are delivered again after a restart
	}
	_ = b.source.Leave(ctx, b.id, cause) // failing that, the peers are told when this task ends
}

// runIndependently claims splits as it goes, so that a faster task reads more of them.
func (b *batcher) runIndependently(ctx context.Context) error {
	leases, sawRows := 0, false
	pending, err := b.source.Claim(ctx, b.id, leases)
	for err == nil && !pending.Exhausted {
		epoch := pending.Epoch
		// The first claim of a later epoch ends this one, and waits for its own.
		splits := func(ctx context.Context) (next split.Split, more bool, err error) {
			if len(pending.Splits) == 0 {
				leases++
				pending, err = b.source.Claim(ctx, b.id, leases)
			}
			more = len(pending.Splits) > 0 && pending.Epoch == epoch
			if more {
				next, pending.Splits = pending.Splits[0], pending.Splits[1:]
				if b.plan.Resumable {
					b.progress.leaseOf = append(b.progress.leaseOf, leases)
				}
			}
			return next, more, err
		}
		var rows int
		rows, err = b.emitAll(ctx, b.openRows(ctx, splits, epoch, forDelivery))
		if errors.Is(err, errStopped) {
			return nil
		}
		if err == nil && b.plan.Resumable {
			b.progress.endEpoch(leases)
		}
		sawRows = sawRows || rows > 0
		if err == nil && !sawRows && b.config.Epochs == 0 {
			err = b.requireRows(ctx)
		}
	}
	return err
}

// requireRows looks at all files, since this task may merely have drawn the empty ones.
func (b *batcher) requireRows(ctx context.Context) error {
	files, err := split.ListFrom(b.Store)(ctx, b.spec.Inputs)
	if err != nil {
		return err
	}
	blocks := openBlocks(ctx, b.Reader, fromList(files), inOrder)
	defer blocks.close()
	if first, err := blocks.next(); first != nil || err != nil {
		return err
	}
	return errors.New("the feed's files hold no rows, so with epochs=None it would wait for ever")
}

var errStopped = errors.New("the job is stopping")

func (b *batcher) emitAll(ctx context.Context, stream *rowStream) (total int, err error) {
	defer stream.close()
	var rows []Row
	for {
		if b.stop != nil && b.stop.IsRequested() {
			return total, errStopped
		}
		rows, err = stream.take(rows[:0], b.spec.BatchSize)
		if err != nil || len(rows) == 0 {
			return total, b.EarliestError(rows, err)
		}
		total += len(rows)
		if err := b.it.submit(ctx, rows, 0); err != nil {
			return total, err
		}
		if b.plan.Resumable {
			b.progress.addBatch(stream)
			if err := b.reportProgress(ctx); err != nil {
				return total, err
			}
		}
	}
}

// EarliestError looks for a fault in the rows that were read before a later one cut their batch short.
func (r Reader) EarliestError(rows []Row, later error) error {
	if _, isData := errors.AsType[*DataError](later); !isData {
		return later
	}
	single, err := newSieve(r.spec)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = single.thread.decode(rows[i:i+1], 0, &single.memory)
	}
	return cmp.Or(err, later)
}

func (b *batcher) openRows(ctx context.Context, splits splitSource, epoch int, use purpose) *rowStream {
	from, window := b.Reader, b.config.Window
	if use == forFiller {
		window, from.ahead = min(window, fillerWindow), readAhead{}
	} else {
		from.onBad = b.sharedBudget(epoch)
	}
	switch {
	case b.spec.Shuffle:
		from.seed = rand.New(rand.NewPCG(b.plan.Seed, uint64(b.plan.Member+1)<<40|uint64(epoch))).Uint64()
		const fewFiles = 4
		isHardToMix := use == forDelivery && b.survey.Files < fewFiles && !b.config.Chunkable
		return shuffled(ctx, &rounds{
			reader: from, plan: b.plan, splits: splits, window: window, files: b.survey.Files, isHardToMix: isHardToMix,
		})
	case b.plan.Rationed && b.plan.Due < split.MaxOpen: // to open one early would take much from the others
		return unshuffled(openBlocks(ctx, from, splits, interleaved(1)))
	case b.spec.Ordered:
		return unshuffled(openBlocks(ctx, from, splits, inOrder))
	case b.plan.Rationed:
		return unshuffled(openBlocks(ctx, from, splits, interleaved(min(b.plan.Due/4, b.spec.Threads))))
	case b.config.Tail != split.Keep: // which rows are dropped or repeated must not depend on the threads
		return unshuffled(openBlocks(ctx, from, splits, interleaved(min(b.plan.Due, split.MaxOpen/2))))
	default:
		return unshuffled(openBlocks(ctx, from, splits, interleaved(min(b.plan.Due, b.spec.Threads))))
	}
}

// A purpose says why rows are read. Bad ones among filler have been counted already.
type purpose bool

const forDelivery, forFiller purpose = false, true

// sharedBudget charges an epoch's bad rows to the budget that all workers share.
func (b *batcher) sharedBudget(epoch int) func(context.Context, BadRows) error {
	own := 0
	return func(ctx context.Context, bad BadRows) error {
		own += bad.Count
		total, err := b.source.Skip(ctx, b.id, split.Skipped{Epoch: epoch, Rows: own})
		if err == nil {
			err = b.ChargeBudget(bad, total)
		}
		if err == nil {
			b.state.countBad(bad.Count)
		}
		return err
	}
}

func (b *batcher) openShare(ctx context.Context, share split.Sequence, epoch int, use purpose) *rowStream {
	if b.spec.Shuffle {
		share = split.Shuffled(share, b.plan.Seed, epoch)
	}
	return b.openRows(ctx, fromList(share), epoch, use)
}

// runLockStepEpoch delivers the steps that the coordinator grants, each a full batch for each replica.
func (b *batcher) runLockStepEpoch(ctx context.Context, epoch int) (granted split.Grant, err error) {
	own := b.openShare(ctx, b.plan.Share, epoch, forDelivery)
	defer own.close()
	padding := epochFiller{batcher: b, epoch: epoch, splits: b.plan.Share}
	defer padding.close()

	batchSize, stepSize := b.spec.BatchSize, b.spec.BatchSize*b.spec.Replicas
	var rows []Row
	for step := 0; ; step++ {
		rows, err = own.take(rows[:0], stepSize)
		if err != nil {
			return granted, b.EarliestError(rows, err)
		}
		ownRows := len(rows)
		if step >= granted.Steps {
			hasRows := ownRows == stepSize || ownRows > 0 && b.config.Tail == split.Pad
			granted, err = b.source.Advance(ctx, b.id, split.Progress{Epoch: epoch, Step: step, HasRows: hasRows})
			if err != nil {
				return granted, err
			}
		}
		if step >= granted.Steps && granted.Stopped {
			return granted, nil
		} else if step >= granted.Steps {
			return granted, b.dropRest(own, rows)
		}
		rows, err = padding.take(ctx, rows, stepSize)
		if err != nil {
			return granted, err
		}
		for start := 0; start < stepSize; start += batchSize {
			fillerRows := min(max(start+batchSize-ownRows, 0), batchSize)
			if err := b.it.submit(ctx, rows[start:start+batchSize], fillerRows); err != nil {
				return granted, err
			}
		}
	}
}

func (b *batcher) dropRest(own *rowStream, rows []Row) (err error) {
	for len(rows) > 0 && err == nil {
		b.state.countDropped(len(rows))
		rows, err = own.take(rows[:0], b.spec.BatchSize)
	}
	return err
}
