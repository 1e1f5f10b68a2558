package core

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/treadle-ml/treadle/internal/shard/account"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// maxAccounts and maxCauses bound the memory of a program that keeps making new feeds, and of a large job that keeps
// losing workers.
const maxAccounts, maxCauses = 256, 32

// A feedAccount has what is certain of a feed's rows. What its present iterations have left is added when it is shown.
type feedAccount struct {
	account.Feed
	// FeedName is the name by which the members know the feed.
	FeedName   string
	Made, Used int
	// Reached counts the rows that have come, each once, including those before any position that was loaded.
	Reached int64
	// Interrupted is set from when all members start again until they read the feed again. Its rows are those that the
	// unfinished iterations had delivered. Owed is how many of the next rows have come before.
	Interrupted *repeat
	Owed        int64
}

// A repeat says that the first rows of a run have been delivered before, and why they come again.
type repeat struct {
	Rows int64
	Why  string
	// IsAll says that the run has no other rows.
	IsAll bool `json:",omitempty"`
	// End is the run's. Pieces that were mixed must be leased together again, or other rows would come first.
	End int `json:",omitempty"`
}

// repeats has the repeat of each run in a queue that has one.
type repeats map[string]repeat

func keyOf(epoch int, run plan.Run) string { return fmt.Sprint(epoch, run.First, run.Stripe.From) }

func (r *repeats) take(epoch int, run plan.Run) repeat {
	if len(*r) == 0 {
		return repeat{}
	}
	found := (*r)[keyOf(epoch, run)]
	delete(*r, keyOf(epoch, run))
	return found
}

func (s *State) repeatsOf(it *iteration) *repeats {
	if it.Supply != 0 {
		return &s.Supplies[it.Supply].Repeats
	}
	return &it.Repeats
}

// noteRepeat is called when a lease goes back to its queue without its first rows.
func (s *State) noteRepeat(it *iteration, own *session, index int, before int64) {
	returned, start := own.Leases[index], own.startOf(index)
	again := returned.Again
	if start != unknownEnd && !own.IsPeek {
		taken := own.Taken - start
		if returned.End != unknownEnd {
			taken = min(taken, returned.End-start)
		}
		if taken > again.Rows {
			again = repeat{Rows: taken, Why: s.whyLeft(it, own)}
		}
	}
	again.Rows, again.End = again.Rows-before, returned.Run.End
	again.IsAll = again.IsAll || returned.endsBy(own.Taken) && !own.IsPeek
	if all := s.repeatsOf(it); again.Rows > 0 || again.IsAll {
		if *all == nil {
			*all = repeats{}
		}
		(*all)[keyOf(returned.Epoch, returned.Run)] = again
	}
}

// blame corrects the cause of what a member has left. Its script's end closes the feed before anyone knows that it has
// failed, so until then it seems to have left its loop early.
func (s *State) blame(it *iteration, own *session) {
	early := s.whyLeft(it, &session{Member: own.Member})
	correct := func(again repeat) repeat {
		if again.Why == early {
			again.Why = s.whyLeft(it, own)
		}
		return again
	}
	for key, again := range *s.repeatsOf(it) {
		(*s.repeatsOf(it))[key] = correct(again)
	}
	for _, other := range it.Sessions {
		for i := range other.Leases {
			other.Leases[i].Again = correct(other.Leases[i].Again)
		}
	}
	of := s.Accounts[it.Feed]
	if at := slices.IndexFunc(of.Repeated, func(c account.Cause) bool { return c.Text == early }); at >= 0 {
		rows := min(of.Repeated[at].Rows, own.Taken-own.Consumed)
		of.Repeated = addCause(addCause(of.Repeated, account.Cause{Rows: -rows, Text: early}),
			account.Cause{Rows: rows, Text: s.whyLeft(it, own)})
	}
}

func addCause(causes []account.Cause, more account.Cause) []account.Cause {
	if len(causes) >= maxCauses && !more.IsFailure && more.Rows > 0 {
		more.Text = "other workers left or failed"
	}
	at := slices.IndexFunc(causes, func(each account.Cause) bool {
		return each.Text == more.Text && each.IsFailure == more.IsFailure
	})
	if at < 0 {
		at, causes = len(causes), append(causes, account.Cause{Text: more.Text, IsFailure: more.IsFailure})
	}
	causes[at].Rows += more.Rows
	return slices.DeleteFunc(causes, func(each account.Cause) bool { return each.Rows <= 0 })
}

// openAccount is called when an iteration begins.
func (s *State) openAccount(name string, join Join) {
	of := s.Accounts[name]
	if of == nil {
		s.forgetAccount()
		of = &feedAccount{Feed: account.Feed{Name: join.Label}, FeedName: s.Feeds[name].Name, Made: s.tick()}
		s.Accounts[name] = of
	}
	of.Used = s.tick()
	if of.Interrupted != nil {
		of.Owed = of.Interrupted.Rows
	}
	if join.Position != nil && join.Position.Epoch == join.Config.Epochs.First {
		if of.Interrupted != nil {
			of.Owed = max(of.Reached-join.Position.Rows, 0)
		}
		of.Reached = join.Position.Rows
	}
	of.Interrupted = nil
}

// forgetAccount drops the idle feed that was used longest ago, if there are many. One that has lost rows stays.
func (s *State) forgetAccount() {
	if len(s.Accounts) < maxAccounts {
		return
	}
	isBusy := func(it *iteration) bool { return it.isActive() || it.IsRead && !s.isPast(it) || it.hasFailure() }
	idle := slices.DeleteFunc(s.accountsByAge(), func(name string) bool {
		return slices.ContainsFunc(cmp.Or(s.Feeds[name], &feed{}).Iterations, isBusy) ||
			slices.ContainsFunc(s.Accounts[name].Undelivered, isFailure)
	})
	if len(idle) > 0 {
		oldest := slices.MinFunc(idle, func(a, b string) int { return s.Accounts[a].Used - s.Accounts[b].Used })
		delete(s.Accounts, oldest)
		delete(s.Feeds, oldest)
	}
}

func isFailure(cause account.Cause) bool { return cause.IsFailure }

func (s *State) accountsByAge() []string {
	return slices.SortedFunc(maps.Keys(s.Accounts), func(a, b string) int {
		return s.Accounts[a].Made - s.Accounts[b].Made
	})
}

// interrupt notes that a feed's members start again, from wherever their scripts choose.
func (s *State) interrupt(name string) {
	of := s.Accounts[name]
	if of == nil {
		return
	}
	of.Interrupted = &repeat{}
	for _, it := range s.Feeds[name].Iterations {
		of.Progress = s.progressOf(it)
		for _, own := range it.Sessions {
			switch {
			case it.Supply != 0 && (it.Config.Ledger != "" || it.Config.Output.Path != ""):
				if settled := own.Settled - own.FirstLease; !own.IsPeek {
					of.Interrupted.Rows += max(own.Taken-own.startOf(settled), 0)
				}
			case of.Progress < 1 && !own.IsPeek:
				of.Interrupted.Rows += own.Delivered
			}
		}
	}
}

// countTaken adds the rows that a member has taken to the account. Those of a peek are left out, since the loop that
// follows is their first real use. So it is called only once the session is known to be more than that.
func (s *State) countTaken(it *iteration, own *session) {
	of, delivered := s.Accounts[it.Feed], own.Delivered-own.CountedDelivered
	of.Rows += delivered
	of.Reached += own.Taken - own.Counted
	for index, before := range own.leasesAfter(own.Counted) {
		start, again := own.startOf(index), own.Leases[index].Again
		if start == unknownEnd || start >= own.Taken {
			break
		}
		if rows := min(again.Rows, own.Taken-start) - before; rows > 0 {
			of.Repeated = addCause(of.Repeated, account.Cause{Rows: rows, Text: again.Why})
			of.Reached -= rows
		}
	}
	if rows := min(of.Owed, delivered); rows > 0 {
		of.Repeated = addCause(of.Repeated, account.Cause{Rows: rows, Text: "its workers started again"})
		of.Owed -= rows
	}
	own.Counted, own.CountedDelivered = own.Taken, own.Delivered
}

// countSources adds what a member has read since its last report to the account.
func (s *State) countSources(it *iteration, own *session, reported account.Sources) {
	more := reported.Since(own.Sources)
	own.Sources = own.Sources.Plus(more)
	if of := s.Accounts[it.Feed]; of != nil {
		of.Sources = of.Sources.Plus(more)
	}
}

// closeAccount is called before an iteration is forgotten.
func (s *State) closeAccount(it *iteration) {
	if of := s.Accounts[it.Feed]; of != nil {
		of.Undelivered = addCause(of.Undelivered, s.undelivered(it))
	}
}

// Report returns the account of each feed. If isFinal, the iterations that members are still in count as over.
func (s *State) Report(isFinal bool) []account.Feed {
	var all []account.Feed
	for _, name := range s.accountsByAge() {
		if s.isPeekBeforeRanks(s.Accounts[name]) {
			continue
		}
		shown := s.Accounts[name].Feed
		shown.Repeated, shown.Undelivered = slices.Clone(shown.Repeated), slices.Clone(shown.Undelivered)
		for _, it := range cmp.Or(s.Feeds[name], &feed{}).Iterations {
			if (it.IsRead || it.isActive()) && (!it.IsStopped || !it.IsUntouched) {
				shown.Progress = s.progressOf(it)
			}
			if isFinal || s.isPast(it) && !it.hasFailure() {
				shown.Undelivered = addCause(shown.Undelivered, s.undelivered(it))
			}
		}
		for _, each := range shown.Repeated {
			shown.RepeatedRows += each.Rows
		}
		for _, each := range shown.Undelivered {
			shown.UndeliveredRows += each.Rows
		}
		all = append(all, shown)
	}
	return all
}

// undelivered says how many of an iteration's rows never came, and why. An endless one has no such rows, and those of
// results are counted as parts.
func (s *State) undelivered(it *iteration) (cause account.Cause) {
	if !it.IsRead || it.Config.isEndless() || it.Config.Output.Path != "" {
		return cause
	}
	var early, failed *session
	for _, each := range it.sessions() {
		switch {
		case each.HasFailed:
			failed = cmp.Or(failed, each)
		case !each.HasEnded && !each.IsPeek:
			early = cmp.Or(early, each)
		}
	}
	switch {
	case it.IsStopped:
		cause.Text = "the job was stopped"
	case early != nil:
		cause.Text = s.whyLeft(it, early)
	case failed != nil:
		cause.Text, cause.IsFailure = s.whyLeft(it, failed), true
	case it.Supply != 0 && it.Config.Tail == Pad: // the ledger keeps them for a later iteration
		cause.Text = "a peek gave them back after the last step was decided"
	default: // a stream's files that came after its end, or rows that were dropped
		return cause
	}
	cause.Rows = int64(math.Ceil(s.rowsLeft(it)))
	return cause
}

// sizeOf measures a run in splits of the iteration's layout. A resumed epoch keeps the layout that it began with.
func (it *iteration) sizeOf(epoch int, run plan.Run) float64 {
	size := float64(run.End - run.First)
	for _, resumed := range it.Resumed {
		if resumed.Epoch == epoch {
			return size * float64(it.Layout.Splits) / float64(resumed.Layout.Splits)
		}
	}
	return size
}

// rowsPerSplit estimates the rows of a split, from those that have been read if there are any.
func (s *State) rowsPerSplit(it *iteration) float64 {
	var splits, rows float64
	for _, own := range it.sessions() {
		for index, each := range own.Leases {
			if each.End != unknownEnd && !each.IsCutShort && each.Run.Skip == 0 {
				splits += it.sizeOf(each.Epoch, each.Run) * each.Run.Stripe.Fraction()
				rows += float64(each.End - own.startOf(index))
			}
		}
	}
	if rows > 0 && (it.Supply != 0 || it.Layout.Method != plan.Dealt || splits > float64(it.Layout.Splits)/2) {
		return rows / splits
	}
	if from := s.Supplies[it.Supply]; from != nil && it.RowBytes > 0 && from.IsOpen {
		return max(s.PieceBytes(it.Supply, from.Next-1)/float64(it.RowBytes), 1)
	}
	return max(float64(it.Layout.Rows)/float64(max(it.Layout.Splits, 1)), 1)
}

// rowsLeft estimates the rows that no member has taken. For an endless iteration it counts the epochs that are open.
func (s *State) rowsLeft(it *iteration) (rows float64) {
	perSplit := s.rowsPerSplit(it)
	rowsOf := func(epoch int, run plan.Run) float64 {
		return max(it.sizeOf(epoch, run)*perSplit-float64(run.Skip), 1) * run.Stripe.Fraction()
	}
	addQueue := func(epoch int, queue []plan.Run) {
		for _, run := range queue {
			if len(*s.repeatsOf(it)) == 0 {
				rows += rowsOf(epoch, run)
				continue
			}
			for each := run; each.First < run.End; each.First = each.End {
				if !run.IsPartial() {
					each.End = each.First + 1
				}
				if again := (*s.repeatsOf(it))[keyOf(epoch, each)]; !again.IsAll {
					rows += max(rowsOf(epoch, each)-float64(again.Rows), 1)
				}
			}
		}
	}
	if from := s.Supplies[it.Supply]; from != nil {
		addQueue(it.Config.Epochs.First, from.Queue)
	} else {
		rows += float64(max(it.Config.Epochs.End-it.NextEpoch, 0)*it.Layout.Splits) * perSplit
	}
	for _, open := range it.Open {
		addQueue(open.Epoch, slices.Concat(open.Shares...))
	}
	for _, own := range it.sessions() {
		taken := own.Taken
		if own.IsPeek { // its rows are still to come
			taken = 0
		}
		for index, before := range own.leasesAfter(taken) {
			if each := own.Leases[index]; each.End == unknownEnd {
				rows += rowsOf(each.Epoch, each.Run.After(before))
			} else {
				rows += float64(each.End - own.startOf(index) - before)
			}
		}
	}
	return rows
}

// progressOf is the part of an iteration's rows that have been taken.
func (s *State) progressOf(it *iteration) float64 {
	left := s.rowsLeft(it)
	epochs := it.Config.Epochs
	if left == 0 || it.Config.isInStep() && !it.hasEpoch(it.Epoch) && !it.isActive() && s.undelivered(it).Rows == 0 {
		return 1
	}
	all := s.rowsPerSplit(it) * float64(it.Layout.Splits*max(epochs.End-epochs.Nominal, len(it.Open), 1))
	if from := s.Supplies[it.Supply]; from != nil {
		all = s.rowsPerSplit(it) * float64(from.Next)
	}
	return min(max(1-left/max(all, 1), 0), math.Nextafter(1, 0))
}
