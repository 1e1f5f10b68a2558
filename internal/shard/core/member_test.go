package core

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A process is one run of a member's script, with its feed. It follows the protocol as package feed does. Its batcher
// is a coroutine, and the simulation moves its script and its reports between the batcher's pauses.
type process struct {
	*job
	member, task int
	rank         Rank
	resume       func() (struct{}, bool)
	kill         func()
	yield        func(struct{}) bool
	isDone       bool

	// The Feed's next iteration has this number and origin, and begins at this place.
	number, origin int
	place
	loop *loop
}

type place struct {
	epoch, nominal int
	position       *plan.Position
}

func (p place) after(read Epochs) place {
	next := place{epoch: read.End, nominal: read.End}
	isLater := func(left plan.Remainder) bool { return left.Epoch >= read.End }
	if p.position != nil && slices.ContainsFunc(p.position.Begun, isLater) {
		next.position = p.position
	}
	return next
}

// A loop is a script's loop over its feed, which is one session.
type loop struct {
	*process
	name string
	Membership
	// A script that peeks or quits hangs up before the end.
	peeks, hasHungUp, hasLeft, isPeek bool

	// rows are all that the batcher has taken from its leases, and open are the leases that it has not read to the end.
	rows      []row
	open      []*openLease
	leases    int
	ends      []int64
	firstEnd  int
	readEpoch int
	isIdle    bool

	// steps has the rows of each step that has been asked for, and submitted counts those that the script may take.
	steps     [][]row
	marks     Marks
	submitted int
	isOver    bool
	// The script has taken so many batches, asked for the one after passed, and trained on so many.
	taken, passed, trained int
	consumed               int64
	hasTold                bool
	// presumed is how many batches a script that has quit has trained on, unless it then fails.
	presumed int
	// acknowledged is the latest progress that a master has answered.
	acknowledged Progress
	// unstored has the pieces of results that have been read and have no part yet.
	unstored []*openLease

	report, locate *call
}

type openLease struct {
	*Lease
	rows []row
	end  int64
}

// A call is a request that has not been answered. If it has had to wait, wakes and time say when.
type call struct {
	Request
	wakes int
	time  time.Time
}

var errKilled, errHungUp = errors.New("killed"), errors.New("the script has left its loop")

func (j *job) start(member int) *process {
	p := &process{job: j, member: member, task: member / j.ranks}
	if j.ranks > 1 {
		p.rank = Rank{Index: member % j.ranks, Count: j.ranks}
	}
	if at := j.loaded; at != nil {
		p.place = place{at.Epoch, at.FirstEpoch, at}
	}
	p.resume, p.kill = iter.Pull(func(yield func(struct{}) bool) {
		p.yield = yield
		p.run()
	})
	return p
}

func (p *process) run() {
	loops := p.epochs - p.epoch
	if p.epochsPerLoop > 1 {
		loops = min(loops, 1)
	}
	var err error
	for loops > 0 && err == nil {
		l := &loop{process: p, name: fmt.Sprint("session ", len(p.loops)), peeks: p.happens(peek, 3)}
		p.loops, p.loop = append(p.loops, l), l
		err = l.run()
		if !l.isPeek {
			loops--
		}
		if err == nil && !l.isPeek && !l.IsOver && l.maySave() && p.random.IntN(2) == 0 {
			err = l.saveAfterwards()
		}
	}
	if errors.Is(err, errKilled) {
		return
	}
	if err != nil && !p.hasDeserter {
		p.failf("member %d has failed: %v", p.member, err)
	}
	if p.yield(struct{}{}) {
		if err == nil && p.loop != nil {
			p.loop.train(p.loop.presumed)
		}
		p.end()
		if err != nil {
			p.killTask(p.task)
		}
		if !slices.ContainsFunc(p.ranksOf(p.task), func(each *process) bool { return !each.isDone }) {
			p.change(func(s *State) { s.Depart(p.task, err != nil) })
		}
	}
}

func (p *process) end() {
	p.isDone = true
	if p.loop != nil {
		p.countDelivered(p.loop)
	}
	p.tracef("%d ends", p.member)
}

func (l *loop) run() error {
	from, config := l.place, l.config
	config.Epochs = Epochs{First: from.epoch, End: max(from.nominal+l.epochsPerLoop, from.epoch+1), Nominal: from.nominal}
	if at := from.position; at != nil {
		config.Epochs.Resumed = "a digest"
	}
	join := Join{Iteration: l.number, Origin: l.origin, Config: config, Label: "feed", Position: from.position}
	response, err := l.send(Request{Join: &join})
	if err != nil {
		return err
	}
	l.Membership = response.Membership
	l.number, l.origin, l.readEpoch = l.Iteration, l.Origin, l.Epochs.First
	if l.IsOver {
		l.place, l.hasLeft = from.after(config.Epochs), true
		return nil
	}
	if l.Epochs.First != from.epoch {
		from = place{epoch: l.Epochs.First, nominal: l.Epochs.Nominal}
	}
	l.place = from.after(l.Epochs)

	err = l.makeBatches()
	if err == nil {
		err = l.await(l.hasEnded)
	}
	if errors.Is(err, errKilled) {
		return err
	}
	if errors.Is(err, errHungUp) {
		err = nil
	}
	l.isPeek = err == nil && !l.isReading()
	if l.isPeek {
		l.place = from
	} else {
		l.number++
	}
	return errors.Join(err, l.leave(err))
}

func (l *loop) leave(failure error) error {
	leave := Leave{HasEnded: l.hasEnded(), IsPeek: l.isPeek}
	switch {
	case failure != nil:
		leave.Cause = failure.Error()
	case l.hasResults():
	case l.hasEnded():
		leave.Presumed = l.marks.RowsBefore(l.submitted)
		l.train(l.submitted)
	case l.config.IsStream() && l.isUntold && !l.hasTold && !l.isPeek:
		leave.Presumed = l.marks.RowsBefore(l.passed)
		l.presumed = l.passed
	}
	l.hasLeft, l.hasHungUp, l.report, l.locate = true, false, nil, nil
	_, err := l.send(Request{Leave: &leave})
	if err == nil {
		l.countDelivered(l)
	}
	return err
}

// await pauses the batcher at least once, and until a condition holds.
func (l *loop) await(holds func() bool) error {
	for {
		switch {
		case !l.yield(struct{}{}):
			return errKilled
		case l.hasHungUp:
			return errHungUp
		case holds():
			return nil
		}
	}
}

func (l *loop) newCall(request Request) *call {
	request.Feed, request.Session, request.Rank = "feed", l.name, l.rank
	if request.Join == nil {
		request.Progress = l.progress()
	}
	return &call{Request: request}
}

// send makes a call until it is answered.
func (l *loop) send(request Request) (response Response, err error) {
	sent := l.newCall(request)
	interrupted := l.await(func() bool {
		response, err = l.try(l, sent)
		return !errors.Is(err, ErrNotYet)
	})
	if interrupted != nil {
		return Response{}, interrupted
	}
	return response, err
}

func (l *loop) hasEnded() bool { return l.isOver && l.passed >= l.submitted && len(l.unstored) == 0 }

func (l *loop) isReading() bool {
	return l.hasResults() || l.hasTold || l.taken > 1+l.lookAhead || l.hasEnded()
}

func (l *loop) progress() Progress {
	if !l.isUntold && !l.hasResults() {
		l.consumed = max(l.consumed, l.marks.RowsBefore(max(l.passed-l.lookAhead, 0)))
	}
	return Progress{
		FirstEnd: l.firstEnd, Ends: slices.Clone(l.ends), Taken: l.marks.RowsBefore(l.taken), Consumed: l.consumed,
		Forgotten: l.consumed, Delivered: int64(len(slices.Concat(l.steps[:l.taken]...))), IsReading: l.isReading(),
	}
}

func (l *loop) acknowledge(told Progress) {
	if count := told.FirstEnd + len(told.Ends) - l.firstEnd; count > 0 {
		l.ends, l.firstEnd = l.ends[count:], l.firstEnd+count
	}
	l.acknowledged = told
}

func (l *loop) makeBatches() (err error) {
	if l.config.isInStep() {
		err = l.runInLockStep()
	} else {
		err = l.runIndependently()
	}
	if err == nil && l.config.IsStream() {
		err = l.await(func() bool { return l.passed >= l.submitted })
		if err == nil {
			l.train(l.submitted)
			l.consumed = l.marks.RowsBefore(l.submitted)
			_, err = l.send(Request{})
		}
	}
	l.isOver = err == nil
	return err
}

// take returns the next rows of the epoch that is being read, as far as leases are at hand.
func (l *loop) take() ([]row, error) {
	first := len(l.rows)
	for len(l.rows) < first+l.batchSize {
		if len(l.open) == 0 || len(l.open) < 3 && l.random.IntN(4) == 0 {
			asked := Acquire{Number: l.leases, Ahead: len(l.open), Preferred: l.random.Perm(12)[:l.random.IntN(4)]}
			response, err := l.send(Request{Acquire: &asked})
			if err != nil {
				return nil, err
			}
			if given := response.Lease; given != nil {
				l.leases++
				l.open = append(l.open, &openLease{Lease: given, rows: l.rowsOf(given.Epoch, given.Run)})
				l.checkLease(l.open[len(l.open)-1])
			}
		}
		l.isIdle = len(l.open) == 0
		if l.isIdle || l.open[0].Epoch != l.readEpoch {
			break
		}
		current := l.open[0]
		count := min(len(current.rows), first+l.batchSize-len(l.rows))
		l.rows, current.rows = append(l.rows, current.rows[:count]...), current.rows[count:]
		if count == 0 {
			current.end = int64(len(l.rows))
			l.ends, l.open = append(l.ends, current.end), l.open[1:]
			if l.hasResults() {
				l.unstored = append(l.unstored, current)
			}
		}
	}
	return l.rows[first:], nil
}

// mark says which rows the next step has.
func (l *loop) mark(rows []row) Step {
	count := int64(len(rows))
	asked := Step{Epoch: l.readEpoch, Mark: Mark{l.submitted, int64(len(l.rows)) - count, count}}
	asked.IsFull, asked.IsIrregular = len(rows) == l.batchSize, l.marks.Put(asked.Mark)
	l.steps = append(l.steps[:l.submitted], rows)
	return asked
}

func (l *loop) submit() error {
	err := l.await(func() bool { return l.submitted < l.taken+l.prefetch })
	if err == nil {
		l.submitted++
	}
	return err
}

func (l *loop) runIndependently() error {
	hasAskedAgain := false
	for !l.IsStoppable || !l.state.IsStopping() || l.config.HasPieces() || l.random.IntN(2) == 0 {
		rows, err := l.take()
		switch {
		case err != nil:
		case len(rows) > 0:
			hasAskedAgain = false
			l.mark(rows)
			err = l.submit()
		case len(l.open) > 0:
			l.readEpoch = l.open[0].Epoch
		default:
			var response Response
			response, err = l.send(Request{Step: &Step{}})
			if err == nil && response.Grant.Verdict == Ended {
				if hasAskedAgain {
					return nil
				}
				hasAskedAgain, err = true, l.await(func() bool { return l.passed >= l.submitted })
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *loop) runInLockStep() error {
	for epochStart := -l.FirstStep; l.readEpoch != l.Epochs.End; {
		rows, err := l.take()
		if err != nil {
			return err
		}
		asked := l.mark(rows)
		response, err := l.send(Request{Step: &asked})
		switch verdict := response.Grant.Verdict; {
		case err != nil || verdict == Ended || verdict == Stopped:
			return err
		case verdict == EpochEnded:
			for len(rows) > 0 && err == nil {
				l.drop(rows)
				rows, err = l.take()
			}
			epochStart = l.submitted
			l.readEpoch++
		case verdict == Granted:
			l.checkStep(l, l.submitted-epochStart, rows)
			err = l.submit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// moveScript lets the script ask for a batch and take it, unless it waits for something.
func (l *loop) moveScript() {
	switch {
	case l.locate != nil:
		if response, err := l.try(l, l.locate); !errors.Is(err, ErrNotYet) {
			l.checkPosition(l, *l.locate.Locate, response.Position, err)
			l.locate = nil
		}
	case l.hasResults() && len(l.unstored) > 0 && l.unstored[0].end <= l.marks.RowsBefore(l.passed):
		l.isFinished[l.unstored[0].Run.First] = true
		l.consumed, l.unstored = l.unstored[0].end, l.unstored[1:]
		l.noteMove()
	case l.peeks && l.taken > l.lookAhead && !l.isReading():
		l.hasHungUp = true
	case l.isReading() && !l.hasEnded() && l.happens(quit, 40):
		l.hasHungUp, l.hasDeserter = true, true
	case l.passed < l.taken && !l.peeks && l.taken > l.lookAhead && l.maySave() && l.random.IntN(l.savesEvery) == 0:
		steps := l.taken - l.lookAhead
		if (l.isIdle || l.isOver || int64(len(l.rows)) > l.marks.RowsBefore(steps)) && !l.isAhead(l, steps) {
			l.locate = l.newCall(l.tell(steps))
		}
	case l.passed < l.taken:
		if l.peeks || !l.isAhead(l, l.taken) {
			l.passed = l.taken
			l.train(l.passed - l.lookAhead)
			l.noteMove()
		}
	case l.taken < l.submitted:
		l.taken++
		l.noteMove()
	}
}

func (l *loop) train(steps int) {
	for ; l.trained < steps; l.trained++ {
		for _, each := range l.steps[l.trained] {
			l.isTrained[each] = true
		}
	}
}

// tell is the script's word that it has trained so many steps.
func (l *loop) tell(steps int) Request {
	l.train(steps)
	l.hasTold, l.consumed = true, max(l.consumed, l.marks.RowsBefore(steps))
	return Request{Locate: &Locate{Steps: steps, Rows: l.marks.RowsBefore(steps)}}
}

func (l *loop) saveAfterwards() error {
	request := l.tell(l.trained)
	response, err := l.send(request)
	if errors.Is(err, errKilled) {
		return err
	}
	l.checkPosition(l, *request.Locate, response.Position, err)
	return nil
}

// moveReport makes a report, or sends the one that it has made. So reports overtake other calls.
func (l *loop) moveReport() {
	if l.report == nil {
		l.report = l.newCall(Request{})
	} else if _, err := l.try(l, l.report); !errors.Is(err, ErrNotYet) {
		l.report = nil
	}
}
