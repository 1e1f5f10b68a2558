package feed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/treadle-ml/treadle/feed/internal/interleave"
	"github.com/treadle-ml/treadle/feed/internal/shuffle"
	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/split"
)

// A batcher groups one iteration's rows into batches, epoch by epoch. It gets its splits from a coordinator.
type batcher struct {
	spec   *spec
	state  *feedState
	reader *scan.Reader
	it     *iteration

	source   split.Source
	id       split.ID
	config   split.FeedConfig
	isShared bool
	// openFiles is how many files the user would like to have open.
	openFiles int
	// stop, if it is not nil, ends the iteration without waiting for the end of a split.
	stop *split.Stop

	// listing and plan are the coordinator's answers at the start of the iteration.
	listing  split.Overview
	plan     split.Plan
	progress leaseProgress
}

func (b *batcher) run(ctx context.Context) (err error) {
	b.listing, err = b.source.List(ctx, b.id, b.spec.Inputs)
	err = b.reader.CheckListing(ctx, b.listing, err)
	if err != nil {
		return err
	}
	wantsChunkable := b.spec.Shuffle || b.isShared && b.config.Tail == split.Keep
	b.config.Chunkable = b.reader.OpenReference(ctx, b.listing, wantsChunkable)
	b.plan, err = b.source.Join(ctx, b.id, b.config)
	if err != nil {
		return err
	}
	b.it.limitsPrefetch = b.plan.LimitsPrefetch
	if b.spec.Shuffle && b.spec.ShuffleBytes < 1<<20 {
		b.state.notices.Warn("shuffle_buffer", 1,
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
		_ = b.reportProgress(ctx) // if this fails, more rows are delivered again after a restart
	}
	_ = b.source.Leave(ctx, b.id, cause) // if this fails, the peers are told when this task ends
}

// runIndependently leases splits as it goes, so that a faster task reads more of them.
func (b *batcher) runIndependently(ctx context.Context) error {
	leases, sawRows := 0, false
	pending, err := b.source.Acquire(ctx, b.id, leases)
	for err == nil && !pending.Exhausted {
		epoch := pending.Epoch
		// The first lease of a later epoch ends this epoch, and stays pending until its own begins.
		splits := func(ctx context.Context) (next split.Split, more bool, err error) {
			if len(pending.Splits) == 0 {
				leases++
				pending, err = b.source.Acquire(ctx, b.id, leases)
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
		rows, err = b.submitAll(ctx, b.openRows(ctx, splits, epoch, forDelivery))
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

// requireRows fails if no file has rows. It looks at all files, since this task may merely have been given the
// empty ones.
func (b *batcher) requireRows(ctx context.Context) error {
	files, err := b.reader.List(ctx)
	if err != nil {
		return err
	}
	options := interleave.Options{ReadAhead: interleave.PlanReadAhead(b.openFiles, b.plan)}
	blocks := interleave.Open(ctx, b.reader, interleave.FromList(files), interleave.InOrder(), options)
	defer blocks.Close()
	if first, err := blocks.Next(); first != nil || err != nil {
		return err
	}
	return errors.New("the feed's files hold no rows, so with epochs=None it would wait for ever")
}

var errStopped = errors.New("the job is stopping")

// submitAll submits all of a stream's rows as batches, closes the stream, and returns how many rows it had.
func (b *batcher) submitAll(ctx context.Context, stream *rowStream) (total int, err error) {
	defer stream.close()
	var rows []scan.Row
	for {
		if b.stop != nil && b.stop.IsRequested() {
			return total, errStopped
		}
		rows, err = stream.take(rows[:0], b.spec.BatchSize)
		if err != nil || len(rows) == 0 {
			return total, b.reader.EarliestError(rows, err)
		}
		total += len(rows)
		if err := b.it.submit(ctx, rows, 0); err != nil {
			return total, err
		}
		if b.plan.Resumable {
			b.progress.addBatch(stream.source)
			if err := b.reportProgress(ctx); err != nil {
				return total, err
			}
		}
	}
}

// openRows starts to read the rows of one epoch.
func (b *batcher) openRows(ctx context.Context, splits interleave.Splits, epoch int, use purpose) *rowStream {
	var options interleave.Options
	window := b.config.Window
	if use == forFiller {
		window = min(window, fillerWindow)
	} else {
		options.ReadAhead = interleave.PlanReadAhead(b.openFiles, b.plan)
		options.Budget = b.sharedBudget(epoch)
	}
	if !b.spec.Shuffle {
		return &rowStream{source: interleave.Open(ctx, b.reader, splits, b.unshuffledOrder(), options)}
	}
	const fewFiles = 4
	options.Seed = rand.New(rand.NewPCG(b.plan.Seed, uint64(b.plan.Member+1)<<40|uint64(epoch))).Uint64()
	return &rowStream{source: shuffle.Open(ctx, b.reader, splits, shuffle.Config{
		Plan:        b.plan,
		WindowBytes: window,
		Files:       b.listing.Files,
		IsHardToMix: use == forDelivery && b.listing.Files < fewFiles && !b.config.Chunkable,
		Reading:     options,
	})}
}

// unshuffledOrder says how many splits take turns in a feed that is not shuffled.
func (b *batcher) unshuffledOrder() interleave.Order {
	switch {
	case b.plan.LimitsPrefetch && b.plan.ExpectedSplits < split.MaxOpen:
		// With so few splits, leasing one early would take a large share from the other workers.
		return interleave.Among(1)
	case b.spec.Ordered:
		return interleave.InOrder()
	case b.plan.LimitsPrefetch:
		return interleave.Among(min(b.plan.ExpectedSplits/4, b.spec.Threads))
	case b.config.Tail != split.Keep: // which rows are dropped or repeated must not depend on the threads
		return interleave.Among(min(b.plan.ExpectedSplits, split.MaxOpen/2))
	default:
		return interleave.Among(min(b.plan.ExpectedSplits, b.spec.Threads))
	}
}

// A rowSource gives rows in runs of its own choosing: a block, or a shuffle window.
type rowSource interface {
	// NextRows returns the next run, which is empty at the end. It may append to buffer, which is empty.
	NextRows(buffer []scan.Row) ([]scan.Row, error)
	Close()
}

// A rowStream cuts the runs of a source to the sizes that are asked for.
type rowStream struct {
	source rowSource
	// run is the latest from the source, and its first taken rows have been passed on.
	run   []scan.Row
	taken int
	ended bool
}

// take appends rows until there are want of them, or the stream has ended.
func (s *rowStream) take(rows []scan.Row, want int) ([]scan.Row, error) {
	for len(rows) < want && !s.ended {
		if s.taken == len(s.run) {
			var err error
			clear(s.run) // or it would keep blocks alive
			s.run, err = s.source.NextRows(s.run[:0])
			s.taken = 0
			s.ended = len(s.run) == 0
			if err != nil {
				return rows, err
			}
		}
		count := min(want-len(rows), len(s.run)-s.taken)
		rows = append(rows, s.run[s.taken:s.taken+count]...)
		s.taken += count
	}
	return rows, nil
}

func (s *rowStream) close() { s.source.Close() }

// A purpose says why rows are read. Bad rows among filler have been counted already, so they are not charged again.
type purpose bool

const forDelivery, forFiller purpose = false, true

// sharedBudget charges an epoch's bad rows to the error budget that all workers share.
func (b *batcher) sharedBudget(epoch int) scan.Budget {
	own := 0
	return func(ctx context.Context, bad scan.BadRows) error {
		own += bad.Count
		total, err := b.source.Skip(ctx, b.id, split.Skipped{Epoch: epoch, Rows: own})
		if err == nil {
			err = b.reader.ChargeBudget(bad, total)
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
	return b.openRows(ctx, interleave.FromList(share), epoch, use)
}

// runLockStepEpoch delivers the steps that the coordinator grants, each a full batch for each replica.
func (b *batcher) runLockStepEpoch(ctx context.Context, epoch int) (granted split.Grant, err error) {
	own := b.openShare(ctx, b.plan.Share, epoch, forDelivery)
	defer own.close()
	padding := epochFiller{batcher: b, epoch: epoch, splits: b.plan.Share}
	defer padding.close()

	batchSize, stepSize := b.spec.BatchSize, b.spec.BatchSize*b.spec.Replicas
	var rows []scan.Row
	for step := 0; ; step++ {
		rows, err = own.take(rows[:0], stepSize)
		if err != nil {
			return granted, b.reader.EarliestError(rows, err)
		}
		ownRows := len(rows)
		if step >= granted.Steps {
			hasRows := ownRows == stepSize || ownRows > 0 && b.config.Tail == split.Pad
			granted, err = b.source.Advance(ctx, b.id, split.Progress{Epoch: epoch, Step: step, HasRows: hasRows})
			if err != nil {
				return granted, err
			}
		}
		if step >= granted.Steps {
			if granted.Stopped {
				return granted, nil
			}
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

// dropRest counts the rows that are left after the last step as dropped.
func (b *batcher) dropRest(own *rowStream, rows []scan.Row) (err error) {
	for len(rows) > 0 && err == nil {
		b.state.countDropped(len(rows))
		rows, err = own.take(rows[:0], b.spec.BatchSize)
	}
	return err
}
