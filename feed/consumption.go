package feed

import (
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/shard/core"
)

const (
	// unknownLookAhead is the look-ahead of a dataset that the script has added stages to.
	unknownLookAhead = -1
	// usualPrefetch is how many batches such a script is supposed to have fetched and not yet seen, where a wrong guess
	// loses no row.
	usualPrefetch = 4
)

// consumption works out which of a session's rows the script is done with. That is told, and never guessed:
//
//   - A plain loop has consumed a batch when it asks for the next.
//   - A strategy fetches a known number of batches ahead, and so do some stages that the script declares.
//   - Behind other stages of tf.data, or a DataLoader, nobody can know. The script has to say how many steps it has
//     trained.
//   - With results, a piece is consumed when its part is stored.
//
// The session's lock guards it.
type consumption struct {
	consumer func() consumerProgress
	// lookAhead is how many batches the consumer may have fetched before the script asks for them.
	lookAhead, replicas int
	// batchesPerStep is 1 unless the feed is in lock-step, where a step has a batch for each replica.
	batchesPerStep int
	// isOfFramework says that the batches go through TensorFlow.
	isOfFramework bool
	// isInLoader says that they go through a DataLoader, whose loop is not known to have ended. isInWorker adds
	// that the consumer is its worker, which reaches the end of the batches before the script does. With holdsBatch,
	// the loop ends before a trainer's last step.
	isInLoader, isInWorker, holdsBatch bool
	// peekBatches is the most that a peek takes. For doubtfulBatches more, the coordinator decides.
	peekBatches, doubtfulBatches int
	// declared is nil unless the script has declared the session a peek, and it may be one.
	declared *declaration

	marks core.Marks
	// length is the number of batches, once the last has been submitted. Until then it is -1.
	length int
	// consumed never goes back. hasTold says that the script has said how many steps it has trained.
	consumed int64
	hasTold  bool
	// epochStarts has the first rows of the last two epochs of a fixed listing.
	epochStarts [2]int64
	hasResults  bool
}

func (c *consumption) rowsIn(batches int) int64 {
	return c.marks.RowsBefore(max(batches, 0) / c.batchesPerStep)
}

// adopt takes what the script has declared, if anything.
func (c *consumption) adopt(declared *declaration) {
	if declared != nil && c.lookAhead == unknownLookAhead {
		c.lookAhead = declared.lookAhead
	}
	if c.peekBatches >= 0 {
		c.declared = declared
	}
}

// isDeclaredPeek says that the script's word for that stands.
func (c *consumption) isDeclaredPeek() bool {
	return c.declared != nil && !c.declared.isWithdrawn.Load() && !c.hasTold
}

// hasEnded says that the consumer has asked for a batch after the last.
func (c *consumption) hasEnded() bool {
	return c.length >= 0 && c.consumer().passed >= c.length && !c.isDeclaredPeek()
}

// hasScriptEnded says that the script's own loop has done so too.
func (c *consumption) hasScriptEnded() bool { return c.hasEnded() && !c.isInWorker }

// excess is how many more batches have been taken than a peek may have, if nothing else shows the session to be more
// than one. Keras takes all of an epoch's batches without asking for its end, and whether a prefetch has asked by then
// is chance. The workers must not differ by that.
func (c *consumption) excess() (batches int, mayBePeek bool) {
	taken := c.consumer().batches
	hasTakenAll := c.length >= 0 && taken >= c.length && (c.lookAhead != 0 || taken > 1)
	return taken - c.peekBatches, !c.hasResults && !c.hasTold && !hasTakenAll && !c.hasEnded()
}

// isReading says that the session is certainly more than a peek.
func (c *consumption) isReading() bool {
	excess, mayBePeek := c.excess()
	return !c.isDeclaredPeek() && (!mayBePeek || excess > c.doubtfulBatches)
}

// observe returns the progress so far.
func (c *consumption) observe() core.Progress {
	now := c.consumer()
	old := now.batches - core.HistorySteps*c.batchesPerStep
	forgotten := c.rowsIn(old)
	switch {
	case c.hasResults:
		forgotten = c.consumed
	case c.lookAhead == unknownLookAhead:
		// An endless feed must not repeat all its epochs after a restart. No pipeline holds this much.
		c.consumed = max(c.consumed, min(forgotten, c.epochStarts[0]))
	default:
		c.consumed = max(c.consumed, c.rowsIn(now.passed-c.lookAhead))
	}
	if !c.hasResults {
		c.marks.Forget(old / c.batchesPerStep)
	}
	return core.Progress{
		Taken: c.rowsIn(now.batches + c.batchesPerStep - 1), Consumed: c.consumed, Forgotten: forgotten,
		Delivered: int64(now.rows), IsReading: c.isReading(),
	}
}

var errStepsNeeded = errors.New("tf.data may have fetched batches that have not been trained on, and the feed cannot " +
	"know how many; give state_dict(steps=...) the number of steps that this loop has trained, " +
	"or set the trackable's steps before each save")

var errLoaderStepsNeeded = errors.New("a DataLoader may have fetched batches that have not been trained on, and the " +
	"feed cannot know how many; give state_dict(steps=...) the number of steps that this loop has trained")

// endLoader notes that the script's loop over its DataLoader has run to its end.
func (c *consumption) endLoader() {
	if !c.isInLoader || !c.hasEnded() {
		return
	}
	c.isInWorker = false
	if !c.holdsBatch {
		c.isInLoader, c.consumed = false, c.rowsIn(c.length)
	}
}

// tell takes the script's word for how many steps it has trained, or nil for all that it has taken. It returns where
// that is. With isAhead the steps have only been fetched, so their rows do not count as consumed.
func (c *consumption) tell(steps *int, isAhead bool) (core.Locate, error) {
	now := c.consumer()
	batches := now.batches
	switch {
	case steps == nil && c.isInLoader:
		return core.Locate{}, errLoaderStepsNeeded
	case steps == nil && c.isOfFramework && !c.hasEnded():
		return core.Locate{}, errStepsNeeded
	case steps == nil:
	case *steps == 0 && c.hasEnded() && c.consumed >= c.rowsIn(now.batches):
		// The script is done with this iteration, so it counts the steps of the next, which has not begun.
	case (*steps-1)*c.replicas >= now.batches:
		return core.Locate{}, fmt.Errorf("steps=%d is more than the %d that this iteration of the feed has given; "+
			"count the steps of each loop from 1, and repeat a feed with epochs=None and not with repeat()",
			*steps, (now.batches+c.replicas-1)/c.replicas)
	case *steps*c.replicas < now.batches-core.HistorySteps*c.batchesPerStep:
		return core.Locate{}, fmt.Errorf("steps=%d is over %d steps behind the feed, which no longer knows its rows",
			*steps, core.HistorySteps)
	default:
		batches = min(*steps*c.replicas, now.batches)
	}
	at := core.Locate{Steps: batches / c.batchesPerStep, Rows: c.rowsIn(batches)}
	if isAhead {
		return at, nil
	}
	if c.lookAhead != unknownLookAhead && batches < now.passed-c.lookAhead { // the script has a buffer of its own
		c.lookAhead = unknownLookAhead
	}
	c.hasTold = c.hasTold || batches > 0
	c.consumed = max(c.consumed, at.Rows)
	return at, nil
}

// presumed returns the rows that a script has consumed if its loop has ended, and it does not go on to fail.
func (c *consumption) presumed() int64 {
	if c.hasScriptEnded() {
		return c.rowsIn(c.length)
	}
	return 0
}
