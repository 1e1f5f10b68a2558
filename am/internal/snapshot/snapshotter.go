// Package snapshot keeps on storage what the next application master needs to adopt a job.
//
// A change is either a landmark, which no runner may hear of before it is stored, or a deed, which
// its runner keeps until it is. Both get stamps from one counter. So the last checkpoint and the
// runners' later deeds, in order, hold all that any runner has been told.
//
// A job does not wait long for storage that fails. Each answer says which checkpoint it needs, so
// the next master can tell that its own is too old, and starts the tasks again.
package snapshot

import (
	"context"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
)

const (
	// maxHold is how long answers wait for a checkpoint.
	maxHold = 5 * time.Second
	// Deeds are stored at this interval, or more rarely if that would take over 1% of the time.
	deedInterval = time.Minute
	retryPause   = 10 * time.Second
	saveTimeout  = 2 * time.Minute
)

// Keeper is safe for concurrent use. A nil one is for a job that cannot be adopted, and does nothing.
type Keeper struct {
	wanted chan struct{}

	mu                  sync.Mutex
	clock, needs, saved control.Stamp
	// holdUntil bounds the wait for the oldest landmark that is not stored. It is zero after a failure.
	holdUntil time.Time
	settled   chan struct{}
}

// NewKeeper returns the keeper of an attempt.
func NewKeeper(attempt int) *Keeper {
	return &Keeper{clock: control.FirstStamp(attempt), wanted: make(chan struct{}, 1), settled: make(chan struct{})}
}

// Landmark comes before such a change can be seen. The next capture must have the change.
func (k *Keeper) Landmark() {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.needs <= k.saved {
		k.holdUntil = time.Now().Add(maxHold)
	}
	k.clock++
	k.needs = k.clock
	select {
	case k.wanted <- struct{}{}:
	default:
	}
}

// Stamp comes after a deed is done.
func (k *Keeper) Stamp() control.Stamp {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.clock++
	return k.clock
}

// Receipt is for an answer that tells of no change.
func (k *Keeper) Receipt() control.Receipt {
	if k == nil {
		return control.Receipt{}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return control.Receipt{Saved: k.saved}
}

// Await returns when the landmarks so far are stored, or overdue.
func (k *Keeper) Await(ctx context.Context) (control.Receipt, error) {
	if k == nil {
		return control.Receipt{}, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	needs, limit := k.needs, k.holdUntil
	for k.saved < needs && time.Now().Before(limit) && !k.holdUntil.IsZero() && ctx.Err() == nil {
		settled, overdue := k.settled, time.After(time.Until(limit))
		k.mu.Unlock()
		select {
		case <-settled:
		case <-overdue:
		case <-ctx.Done():
		}
		k.mu.Lock()
	}
	return control.Receipt{Needs: needs, Saved: k.saved}, ctx.Err()
}

// Freeze calls capture while nothing is stamped, with the last stamp. So of the deeds that it
// captures, only each caller's last can have a later one.
func (k *Keeper) Freeze(capture func(control.Stamp)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	capture(k.clock)
}

// Run saves checkpoints until ctx ends. Landmarks that come during one share the next.
func (k *Keeper) Run(ctx context.Context, save func(context.Context) (control.Stamp, error), report func(error)) {
	for wanted, pause := k.wanted, deedInterval; ; {
		select {
		case <-wanted:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		k.mu.Lock()
		isCurrent := k.clock == k.saved || k.needs == 0
		k.mu.Unlock()
		if isCurrent {
			continue
		}
		began := time.Now()
		saving, cancel := context.WithTimeout(ctx, saveTimeout)
		stamp, err := save(saving)
		cancel()
		k.settle(stamp, err)
		wanted, pause = k.wanted, max(deedInterval, 100*time.Since(began))
		if err != nil && ctx.Err() == nil {
			wanted, pause = nil, retryPause
			report(err)
		}
	}
}

func (k *Keeper) settle(stamp control.Stamp, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holdUntil = (time.Time{})
	if err == nil {
		k.saved, k.holdUntil = stamp, time.Now().Add(maxHold)
	}
	close(k.settled)
	k.settled = make(chan struct{})
}
