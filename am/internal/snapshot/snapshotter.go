// Package snapshot stores what the next master needs to adopt a job. The [Snapshotter] decides when a snapshot is
// saved, and the [Store] writes and reads it.
//
// A master makes two kinds of change:
//
//   - A durable change, such as a new desired state or a feed's listing. No runner hears of it before it is saved.
//   - A change that has a log entry, such as a lease or a step. The runner keeps the entry until a snapshot has it.
//
// Both kinds get sequence numbers from one counter. So the last snapshot and the runners' later entries, in order,
// hold all that any runner has been told.
//
// A job does not wait long for storage that fails. Each response says which snapshot it depends on, so the next
// master can tell that its snapshot is too old, and then starts the tasks again.
package snapshot

import (
	"context"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
)

const (
	// maxHold is how long a response waits for a snapshot.
	maxHold = 5 * time.Second
	// compactionInterval is how often a snapshot is saved so that runners can drop their log entries. The interval
	// grows if saving would take over 1% of the time.
	compactionInterval = time.Minute
	retryPause         = 10 * time.Second
	saveTimeout        = 2 * time.Minute
)

// A Snapshotter hands out sequence numbers, decides when a snapshot is saved, and lets responses wait for one. It is
// safe for concurrent use. A nil one is for a job that cannot be adopted: it does nothing, and its NextSequence,
// Freeze and Run must not be called.
type Snapshotter struct {
	wanted chan struct{}

	mu                 sync.Mutex
	last, needs, saved control.SequenceNumber
	// holdUntil bounds the wait for the oldest durable change that is not saved. It is zero after a save has failed,
	// so that responses do not wait at all.
	holdUntil time.Time
	saveEnded chan struct{}
}

// NewSnapshotter returns the snapshotter of an attempt.
func NewSnapshotter(attempt int) *Snapshotter {
	return &Snapshotter{
		last: control.FirstSequenceNumber(attempt), wanted: make(chan struct{}, 1), saveEnded: make(chan struct{}),
	}
}

// NoteDurableChange asks for a snapshot. It must be called before any runner can see the change, and the next capture
// must include the change.
func (s *Snapshotter) NoteDurableChange() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needs <= s.saved {
		s.holdUntil = time.Now().Add(maxHold)
	}
	s.last++
	s.needs = s.last
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

// NextSequence numbers a log entry. It is called after the entry's change has been made.
func (s *Snapshotter) NextSequence() control.SequenceNumber {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	return s.last
}

// Receipt returns the receipt for a response that tells of no change.
func (s *Snapshotter) Receipt() control.Receipt {
	if s == nil {
		return control.Receipt{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return control.Receipt{Saved: s.saved}
}

// Await returns when all durable changes so far are saved, or have waited for maxHold. Its receipt names the snapshot
// that the response depends on.
func (s *Snapshotter) Await(ctx context.Context) (control.Receipt, error) {
	if s == nil {
		return control.Receipt{}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	needs, limit := s.needs, s.holdUntil
	for s.saved < needs && time.Now().Before(limit) && !s.holdUntil.IsZero() && ctx.Err() == nil {
		saveEnded, overdue := s.saveEnded, time.After(time.Until(limit))
		s.mu.Unlock()
		select {
		case <-saveEnded:
		case <-overdue:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return control.Receipt{Needs: needs, Saved: s.saved}, ctx.Err()
}

// Freeze calls capture with the last sequence number, and hands out no other until it returns. So of the changes that
// capture sees, only each caller's last can still get a later number.
func (s *Snapshotter) Freeze(capture func(control.SequenceNumber)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	capture(s.last)
}

// Run saves snapshots until ctx ends. The durable changes that come during one save share the next.
func (s *Snapshotter) Run(
	ctx context.Context, save func(context.Context) (control.SequenceNumber, error), report func(error),
) {
	for wanted, pause := s.wanted, compactionInterval; ; {
		select {
		case <-wanted:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		isCurrent := s.last == s.saved || s.needs == 0
		s.mu.Unlock()
		if isCurrent {
			continue
		}
		began := time.Now()
		saving, cancel := context.WithTimeout(ctx, saveTimeout)
		sequence, err := save(saving)
		cancel()
		s.recordSave(sequence, err)
		wanted, pause = s.wanted, max(compactionInterval, 100*time.Since(began))
		if err != nil && ctx.Err() == nil {
			wanted, pause = nil, retryPause
			report(err)
		}
	}
}

func (s *Snapshotter) recordSave(sequence control.SequenceNumber, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holdUntil = time.Time{}
	if err == nil {
		s.saved = sequence
		s.holdUntil = time.Now().Add(maxHold)
	}
	close(s.saveEnded)
	s.saveEnded = make(chan struct{})
}
