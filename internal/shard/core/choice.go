package core

import (
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// Reach is how far past the first split in the queue a member may choose one. It keeps the queue's runs so few that a
// position has them all.
const Reach = 1024

// A Choice is the splits among which a member may choose its next lease.
type Choice struct {
	Epoch  int
	Source Source
	// Splits are in order.
	Splits []int
}

// offersChoice is false in lock-step, where a member's batches must not depend on its node, and for a stream, whose
// files are read as they have arrived. Sampled and scattered splits each have parts of all the data, so none is nearer.
func (it *iteration) offersChoice(epoch int) bool {
	return it.Members > 1 && !it.Config.isInStep() && !it.Config.IsStream() &&
		(it.Supply != 0 || it.epoch(epoch).Layout.Method == plan.Dealt)
}

// ChoiceOf returns what a request for a lease may choose from, or nil. The request names its choice in
// [Acquire.Preferred].
func (s *State) ChoiceOf(now time.Time, task int, request Request) *Choice {
	it, own := s.find(task, request)
	if own == nil || own.HasLeft || request.Acquire.Number < own.leaseCount() || it.Config.isInStep() {
		return nil
	}
	queue, epoch := s.nextQueue(now, it, own.Member)
	if len(queue) == 0 || !it.offersChoice(epoch) {
		return nil
	}
	choice := &Choice{Epoch: epoch, Source: s.describe(it, epoch, queue[0]).Source}
	for _, run := range queue {
		for split := run.First; split < min(run.End, queue[0].First+Reach) && !run.IsPartial(); split++ {
			choice.Splits = append(choice.Splits, split)
		}
	}
	return choice
}

// choose returns the first preferred split that is still in the queue. A split that has been begun goes before any.
func (it *iteration) choose(epoch int, queue []plan.Run, preferred []int) (_ plan.Run, isFound bool) {
	if len(preferred) == 0 || queue[0].IsPartial() || !it.offersChoice(epoch) {
		return plan.Run{}, false
	}
	for _, split := range preferred {
		has := func(run plan.Run) bool { return !run.IsPartial() && run.First <= split && split < run.End }
		if split < queue[0].First+Reach && slices.ContainsFunc(queue, has) {
			return plan.Run{First: split, End: split + 1}, true
		}
	}
	return plan.Run{}, false
}
