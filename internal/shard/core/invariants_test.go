package core

import (
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// truth is what has really become of a job's rows.
type truth struct {
	// due has the rows that the job began with.
	due                  map[row]int
	isTrained, isDropped map[row]bool
	// isSettled has the rows that a master has acknowledged as consumed, and isMixed those of leases that go back whole.
	isSettled, isMixed map[row]bool
	// isDelivered and deliveries count only what a master has been told of, since a member may die before it reports.
	isDelivered             map[row]bool
	isCounted               map[*loop]bool
	deliveries, earlierRows int
	// These are how far each loop and each iteration had come when a stop was requested.
	leasesAtStop map[*loop]int
	stepsAtStop  map[int]int
	// mayLackRows says that rows have gone back since a member was last told that none is left.
	mayLackRows, isRetry bool
}

func (j *job) newTruth() truth {
	due := j.rowsAfter(j.loaded)
	for each := range due {
		if j.loaded == nil && each.split < len(j.stored.isFinished) && j.stored.isFinished[each.split] {
			delete(due, each)
		}
	}
	return truth{
		due: due, isTrained: map[row]bool{}, isDropped: map[row]bool{}, isSettled: map[row]bool{},
		isMixed: map[row]bool{}, isDelivered: map[row]bool{}, isCounted: map[*loop]bool{},
	}
}

func (j *job) drop(rows []row) {
	for _, each := range rows {
		if j.config.Tail != Drop {
			j.failf("%v is dropped", each)
		}
		j.isDropped[each] = true
	}
}

func (j *job) stop() {
	if j.state.IsStopping() {
		return
	}
	j.leasesAtStop, j.stepsAtStop = map[*loop]int{}, map[int]int{}
	for _, l := range j.loops {
		j.leasesAtStop[l], j.stepsAtStop[l.Iteration] = l.leases, max(j.stepsAtStop[l.Iteration], len(l.steps))
	}
	j.change(func(s *State) { s.Drain(j.now) })
}

// isHalted says that a stop keeps rows from being handed out. A watch first hands out what it has seen.
func (j *job) isHalted() bool {
	return j.state.IsStopping() && (!j.config.Watch || !j.isForgetful() && j.now.Sub(j.state.Stop.Time) >= drainTime)
}

func (j *job) noteAnswer(from *loop, request Request, response Response) {
	isNewLease := response.Lease != nil && !j.config.isPlanned() && request.Acquire.Number > j.leasesAtStop[from]
	isNewStep := response.Grant.Verdict == Granted && j.config.isPlanned() && request.Step.Step >= j.stepsAtStop[from.Iteration]
	switch {
	case j.isHalted() && (isNewLease || isNewStep):
		j.failf("the stop has not ended the loop of member %d", from.member)
	case request.Leave != nil && !request.Leave.HasEnded && (!from.isPeek || j.config.isInStep() && j.config.IsStream()):
		j.mayLackRows = true
	case response.Grant.Verdict == Ended && !j.config.isInStep() && j.epochs == j.epochsPerLoop && !from.peeks:
		j.mayLackRows = slices.ContainsFunc(j.loops, func(l *loop) bool {
			return l.presumed > 0 && l.process == j.processes[l.member] && !j.state.Departed.Has(l.task)
		})
	}
}

func (j *job) noteAcknowledged(from *loop, told Progress) {
	if request := (Request{Feed: "feed", Session: from.name, Rank: from.rank}); !from.isPeek {
		if _, own := j.state.find(from.task, request); own != nil {
			for _, each := range from.rows[:min(told.Consumed, own.Consumed)] {
				j.isSettled[each] = true
			}
		}
	}
}

// replaceMaster may lose the progress of a call that an older report has overtaken, since that is compacted away.
func (j *job) replaceMaster() {
	j.replace()
	for _, l := range j.loops {
		if _, own := j.state.find(l.task, Request{Feed: "feed", Session: l.name, Rank: l.rank}); own != nil && !own.IsReleased {
			if l.acknowledged.IsReading && own.Consumed < l.acknowledged.Consumed {
				j.failf("a new master has forgotten what member %d has consumed", l.member)
			}
			for _, each := range l.rows[own.Consumed:] {
				delete(j.isSettled, each)
			}
		}
	}
}

// countDelivered is called when a session ends.
func (j *job) countDelivered(l *loop) {
	_, own := j.state.find(l.task, Request{Feed: "feed", Session: l.name, Rank: l.rank})
	if own == nil || own.IsPeek || j.isCounted[l] {
		return
	}
	j.isCounted[l] = true
	if own.Taken < l.acknowledged.Taken {
		j.failf("the master has forgotten that member %d has taken %d rows", l.member, l.acknowledged.Taken)
	}
	for _, each := range slices.Concat(l.steps...)[:own.Delivered] {
		j.isDelivered[each] = true
		j.deliveries++
	}
}

// checkLease makes sure that only rows which were in flight come again.
func (j *job) checkLease(given *openLease) {
	for _, each := range given.rows {
		j.isMixed[each] = j.isMixed[each] || given.Run.End > given.Run.First+1
		if each.epoch < j.epochs && j.due[each] == 0 && (j.loaded == nil || !j.isMixed[each]) {
			j.failf("%v is leased, though it was done before the job began", each)
		}
		if j.isSettled[each] && !j.isMixed[each] {
			j.failf("%v is leased again, though it is known to be consumed", each)
		}
	}
}

// checkStep makes sure that the same members get the same steps, however often they have been resumed.
func (j *job) checkStep(l *loop, step int, rows []row) {
	if !j.config.isPlanned() || j.isRedealt {
		return
	}
	share := j.rowsOf(l.readEpoch, plan.Fresh(j.layout, l.Members)[l.member][0])
	if want := share[min(step*j.batchSize, len(share)):min((step+1)*j.batchSize, len(share))]; !slices.Equal(rows, want) {
		j.failf("step %d of member %d has %v, not %v", step, l.member, rows, want)
	}
}

// checkPosition checks a position and saves it.
func (j *job) checkPosition(l *loop, asked Locate, at *plan.Position, err error) {
	if err != nil && !j.hasDeserter {
		j.failf("member %d gets no position: %v", l.member, err)
	}
	if err != nil || !j.maySave() {
		return
	}
	if loaded := l.position; loaded != nil { // it may have begun epochs that no iteration has reached yet
		for _, left := range loaded.Begun {
			isKnown := slices.ContainsFunc(at.Begun, func(own plan.Remainder) bool { return own.Epoch >= left.Epoch })
			if left.Epoch >= max(l.epoch, at.Epoch) && !isKnown {
				at.Begun = append(at.Begun, left)
			}
		}
	}
	at = must(plan.Decode(must(at.Encode())))
	// What a member that has left a stream had in flight has gone to the others.
	isDone, isExact := j.isTrained, j.config.isPlanned() || j.config.isInStep() && !j.hasDeserter
	if j.config.isInStep() {
		isDone = j.rowsBefore(l.Iteration, asked.Steps)
	}
	left := j.rowsAfter(at)
	for each := range j.due {
		isDropped := j.config.Tail == Drop && each.epoch < at.Epoch
		if left[each] == 0 && !isDone[each] && !isDropped {
			j.failf("%v is lost by %s", each, encoded(at))
		}
	}
	for each, count := range left {
		mustBeDone := isDone[each] && (isExact || !j.config.isInStep() && j.isSettled[each] && !j.isMixed[each])
		if count > 1 || j.due[each] == 0 && !j.isMixed[each] || mustBeDone {
			j.failf("%v is repeated by %s", each, encoded(at))
		}
	}
	if at.Epoch <= j.epochs {
		j.saved = at
	}
}

// rowsBefore returns the rows of all members, up to a step of an iteration in lock-step.
func (j *job) rowsBefore(iteration, step int) map[row]bool {
	rows, granted := map[row]bool{}, map[int]int{}
	for _, l := range j.loops {
		granted[l.Iteration] = max(granted[l.Iteration], l.submitted)
	}
	for _, l := range j.loops {
		steps := l.steps[:min(step, len(l.steps))]
		if l.Iteration < iteration {
			steps = l.steps[:min(granted[l.Iteration], len(l.steps))]
		}
		if l.Iteration <= iteration && (!l.isPeek || j.config.isPlanned()) {
			for _, each := range slices.Concat(steps...) {
				rows[each] = true
			}
		}
	}
	return rows
}

func (j *job) checkEnd() {
	var shown account.Feed
	if all := j.state.Report(true); len(all) > 0 {
		shown = all[0]
	}
	j.tracef("%+v", shown)
	if want := j.earlierRows + j.deliveries; shown.Rows != int64(want) {
		j.failf("the account has %d rows, not %d", shown.Rows, want)
	}
	if want := j.deliveries - len(j.isDelivered); shown.RepeatedRows != int64(want) && !j.isRetry {
		j.failf("the account has %d repeated rows, not %d", shown.RepeatedRows, want)
	}
	isWhole := !j.hasCrashed && !j.mayLackRows && !j.isHalted()
	if isWhole && shown.UndeliveredRows > 0 && !j.isRetry {
		j.failf("the account has %+v, though all rows came", shown.Undelivered)
	}
	j.checkRows(isWhole, shown)
	for _, l := range j.loops {
		for _, peer := range j.loops {
			if j.config.isInStep() && l.isOver && peer.isOver && l.Iteration == peer.Iteration && l.submitted != peer.submitted {
				j.failf("member %d has %d steps, and member %d has %d", l.member, l.submitted, peer.member, peer.submitted)
			}
		}
	}
}

// checkRows makes sure that every row has come or that the account says otherwise, and that storage claims no more.
func (j *job) checkRows(isWhole bool, shown account.Feed) {
	isBegun := map[int]bool{}
	for each := range j.isDelivered {
		isBegun[each.epoch] = true
	}
	// A supply that has never been opened has not taken its ledger back.
	hasOpened := slices.ContainsFunc(j.loops, func(l *loop) bool { return l.Members > 0 })
	for each := range j.due {
		hasArrived := !j.config.HasPieces() || each.split < len(j.isFinished)
		isStored := j.config.HasPieces() && hasArrived && hasOpened && j.isFinished[each.split]
		switch {
		case j.config.Watch && !hasArrived:
		case isWhole && j.config.HasPieces() && !isStored:
			j.failf("the piece of %v is not finished", each)
		case j.hasResults():
			if j.isComplete != isStored && (j.isComplete || isWhole) {
				j.failf("_SUCCESS is wrong about %v", each)
			}
		case j.isTrained[each] || j.isDropped[each]:
		case isWhole || isStored:
			j.failf("%v is lost", each)
		case !j.isDelivered[each] && isBegun[each.epoch] && hasArrived && shown.UndeliveredRows == 0 && !j.config.Watch:
			j.failf("%v never came, and the account does not say so", each)
		}
	}
}
