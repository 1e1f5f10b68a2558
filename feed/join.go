package feed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/data/unit"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// A place is where a Feed's next iteration begins.
type place struct {
	// epoch is its first, and nominal is the one that it would have begun with if it had not been resumed.
	epoch, nominal int
	// position is a state that the script has loaded, for as long as it has rows of that epoch or a later one.
	position *plan.Position
}

// epochs returns those of the next iteration, which has count of them unless it is resumed.
func (p place) epochs(count int) core.Epochs {
	epochs := core.Epochs{First: p.epoch, Nominal: p.nominal}
	if count > 0 {
		epochs.End = max(p.nominal+count, p.epoch+1)
	}
	if at := p.position; at != nil {
		epochs.Resumed = digest(at.Epoch, at.Seed, at.Begun, at.Stream)
	}
	return epochs
}

// after returns the place that follows an iteration.
func (p place) after(read core.Epochs) place {
	next := place{epoch: max(read.End, read.First+1)}
	next.nominal = next.epoch
	isLater := func(left plan.Remainder) bool { return left.Epoch >= next.epoch }
	if p.position != nil && read.End > 0 && slices.ContainsFunc(p.position.Begun, isLater) {
		next.position = p.position
	}
	return next
}

// sourceOf returns a feed's coordinator, and the count of its iterations there. isShared says that it is the master's.
func (s *Service) sourceOf(request *spec) (_ shard.Source, _ *numbering, isShared bool) {
	source, host := s.coordinator.Task(0), request.RankHost
	switch {
	case !request.Shard || s.shared == nil && request.Rank.Count <= 1:
		return source, s.localNumbers, false
	case s.shared != nil:
		source = s.shared
	case host.Address != "" && host.Address != s.Address():
		source = s.hosts.source(host)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sharedNumbers[request.Rank] == nil {
		s.sharedNumbers[request.Rank] = newNumbering(keptRecords)
	}
	return asRank(source, request.Rank), s.sharedNumbers[request.Rank], s.shared != nil
}

// openSession joins a feed's next iteration. The reader is nil for results, which are opened before their iteration. A
// session is returned even with an error, since it may have to be left.
func (s *Service) openSession(
	ctx context.Context, request *spec, state *feedState, reader *scan.Reader, consumer func() consumerProgress,
) (*session, error) {
	s.endPeeks(ctx, state)
	source, numbers, isShared := s.sourceOf(request)
	opened := newSession(source, request, state, consumer)
	opened.membership.IsOver = state.passSpentIteration(request)
	if opened.membership.IsOver {
		return opened, nil
	}
	number := numbers.advance(opened.feed, 1)
	join := core.Join{Iteration: number, Config: request.sharedConfig(), Label: request.label()}

	state.mu.Lock()
	state.isShared = isShared
	state.iterations++
	join.Origin = state.originFor(request, number)
	from := state.placeFor(request)
	epochs := from.epochs(request.Epochs)
	state.place = new(from.after(epochs))
	join.Config.Seed, join.Config.Epochs, join.Position = cmp.Or(state.seed, request.Seed), epochs, from.position
	state.mu.Unlock()
	opened.numbers, opened.number, opened.epoch, opened.from = numbers, number, epochs.First, from

	var err error
	if join.Config.HasPieces() { // the tasks need not agree on how often each has iterated its Feed
		join.Config.Epochs = core.Epochs{End: 1, Resumed: epochs.Resumed}
	} else {
		join.Demand, err = demandOf(ctx, opened, request, reader, join.Origin)
	}
	if err != nil {
		return opened, err
	}
	if isShared {
		s.coordinator.NoteIteration(request.Watch || request.Epochs == 0)
	}
	response, err := source(ctx,
		core.Request{Feed: opened.feed, Session: opened.name, Framing: opened.framing, Join: &join})
	if err != nil {
		opened.isRefused = ctx.Err() == nil
		if opened.isRefused && join.Config.HasPieces() {
			err = s.typedFailure(ctx, request, err)
		}
		return opened, err
	}
	adopt(opened, request, response.Membership)
	return opened, nil
}

// typedFailure returns the refusal of a feed's folders if there is one, since the coordinator keeps only the text of
// a failure.
func (s *Service) typedFailure(ctx context.Context, request *spec, failure error) error {
	if _, err := unit.List(ctx, s.store, request.Inputs, request.Filters); list.IsRefusal(err) {
		return err
	}
	return failure
}

func newSession(source shard.Source, request *spec, state *feedState, consumer func() consumerProgress) *session {
	made := &session{
		source: source, feed: request.sharedName(), name: rand.Text(), state: state, isStream: request.isStream(),
		framing: request.framing(),
		consumption: consumption{
			consumer: consumer, lookAhead: request.LookAhead, replicas: request.Replicas, batchesPerStep: 1,
			isOfFramework: request.IsOfFramework, peekBatches: request.Replicas, length: -1,
			hasResults: request.Output.Path != "", isInLoader: request.Loader != nil,
			isInWorker: request.Loader.hasWorkers(), holdsBatch: request.Loader != nil && request.Loader.HoldsBatch,
		},
	}
	if request.Tail != core.Keep {
		made.batchesPerStep = request.Replicas
	}
	made.changed = sync.NewCond(&made.mu)
	return made
}

// passSpentIteration says whether the loaded state is from the last step of an iteration of several epochs. Nothing is
// left of that iteration, and the Feed then goes on to the next.
func (f *feedState) passSpentIteration(request *spec) (isSpent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := f.placeFor(request)
	if request.Epochs > 1 && at.epoch == at.nominal+request.Epochs {
		f.place = &place{epoch: at.epoch, nominal: at.epoch, position: at.position}
		return true
	}
	return false
}

// originFor returns the number of the iteration at which the Feed was new. The caller holds the lock.
func (f *feedState) originFor(request *spec, next int) int {
	if request.Output.Path != "" || request.Ledger != "" { // storage says where these are
		return 0
	}
	if f.origin == nil {
		f.origin = &next
	}
	return *f.origin
}

// placeFor is called under the lock.
func (f *feedState) placeFor(request *spec) place {
	if f.place == nil {
		return place{epoch: request.StartEpoch, nominal: request.StartEpoch}
	}
	return *f.place
}

// askListing completes a request for a feed's fixed listing, and makes it.
func askListing(ctx context.Context, source shard.Source, request *spec, asked core.List) (core.Response, error) {
	asked.Inputs, asked.Filters, asked.Object = request.Inputs, request.Filters, request.Object
	response, err := source(ctx, core.Request{Feed: request.sharedName(), List: &asked})
	if response.Refusal != "" {
		err = list.Refuse(errors.New(response.Refusal))
	}
	return response, err
}

// demandOf checks a fixed listing, and says what its layout has to serve.
func demandOf(ctx context.Context, of *session, request *spec, reader *scan.Reader, origin int) (plan.Demand, error) {
	listed, err := askListing(ctx, of.source, request, core.List{Origin: origin})
	if err := reader.CheckListing(ctx, listed.Overview, err); err != nil {
		return plan.Demand{}, err
	}
	reader.OpenReference(ctx, listed.Overview)
	demand := plan.Demand{
		IsInStep: request.Tail != core.Keep, Epochs: request.Epochs, Window: request.window(), Lanes: 1,
	}
	switch {
	case request.Ordered:
	case demand.IsInStep: // which rows are dropped or repeated must not depend on the threads
		demand.Lanes = plan.FewLanes / 2
	default:
		demand.Lanes = min(request.Threads, plan.FewLanes)
	}
	sample := of.state.sample.Load()
	if sample == nil {
		sample = new(reader.Sample(ctx, listed.Overview.Largest))
		if cost := &sample.Table; cost.IsFiltered && !cost.IsPruned { // the largest file may have all the kept rows
			cost.IsPruned = reader.Sample(ctx, listed.Overview.Typical).Table.IsPruned
		}
		of.state.sample.Store(sample)
	}
	demand.Sample = *sample
	return demand, nil
}

// adopt takes the iteration that the coordinator has given, which after a restart is not the one that was asked for.
func adopt(opened *session, request *spec, joined core.Membership) {
	next := joined.Iteration + 1
	if joined.IsOver {
		next--
	}
	opened.numbers.replace(opened.feed, opened.number+1, next)
	opened.membership, opened.number = joined, joined.Iteration

	state := opened.state
	state.mu.Lock()
	defer state.mu.Unlock()
	if request.Output.Path == "" && request.Ledger == "" {
		state.origin = &joined.Origin
	}
	if joined.IsOver {
		return
	}
	if !request.sharedConfig().HasPieces() && joined.Epochs.First != opened.epoch {
		opened.epoch = joined.Epochs.First
		opened.from = place{epoch: joined.Epochs.First, nominal: joined.Epochs.Nominal}
		state.place = new(opened.from.after(joined.Epochs))
	}
	noteOuter(opened)
	allowPeek(opened, request)
	if request.Output.Path == "" {
		state.latest = opened
	}
}

// closeSession leaves an iteration. After a peek the Feed goes back to where it was, and so stays in step with its
// peers.
func closeSession(ctx context.Context, left *session, cause string) error {
	left.mu.Lock()
	leave := core.Leave{
		Cause: cause, HasEnded: left.hasScriptEnded(), IsPeek: cause == "" && !left.isReading(),
		Presumed: left.presumed(),
	}
	final := left.consumer()
	if excess, _ := left.excess(); leave.IsPeek && left.doubtfulBatches > 0 && final.batches > 0 &&
		!left.isDeclaredPeek() {
		leave.Excess, leave.IsPeek = &excess, excess <= 0
	}
	left.consumer, left.replace = func() consumerProgress { return final }, nil // the session outlasts the iteration
	left.mu.Unlock()
	if left.membership.IsOver {
		return nil
	}
	isPeek, err := left.leave(ctx, leave)

	state := left.state
	state.mu.Lock()
	defer state.mu.Unlock()
	isLatest, hasJoined := state.latest == left, left.membership.Members > 0
	switch {
	case hasJoined && !isPeek:
		state.peeks, state.beforePeeks, state.isLatestLost = 0, nil, false
	case left.isRefused: // the coordinator keeps the iteration with its failure, so the next needs another number
		state.place = &left.from
	case !hasJoined || isLatest && left.keepsPlace:
		state.place = &left.from
		state.peeks += min(final.batches, 1)
		left.numbers.replace(left.feed, left.number+1, left.number)
	case isLatest && state.beforePeeks == nil:
		state.beforePeeks = &left.from
	}
	if isLatest && isPeek && left.outer != nil { // the Feed's position is still that of the loop around the peek
		state.latest = left.outer
	}
	left.outer = nil
	return err
}

// sharedName says which tasks' feeds are the same one. It leaves out what may differ among them, and what the
// coordinator can report as a mismatch.
func (s *spec) sharedName() string {
	switch {
	case s.Ledger != "" || s.Output.Path != "":
		return cmp.Or(s.Ledger, s.Output.Path)
	case s.Watch: // tasks may have inferred the features from different files
		return fmt.Sprint("watch ", digest(s.Name, s.Inputs, s.BatchSize), s.Filters.Digest())
	case s.Name != "":
		return "name " + s.Name
	}
	read, _ := splitTransforms(s.sortedFeatures())
	return digest(slices.Sorted(slices.Values(slices.Concat(s.Inputs...))), read, s.BatchSize) + s.Filters.Digest()
}

// label is what the user is shown as the feed's name.
func (s *spec) label() string { return cmp.Or(s.Name, s.Inputs[0][0]) }

// sharedConfig is what the tasks that share an iteration must agree on, apart from its seed and its epochs.
func (s *spec) sharedConfig() core.Config {
	config := core.Config{
		Inputs: s.Inputs, Filters: s.Filters, Tail: s.Tail, Window: s.window(),
		Watch: s.Watch, Ledger: s.Ledger, Output: s.Output,
	}
	switch {
	case s.isStream():
		config.ByRange = s.trustsBoundaries()
		if _, transforms := splitTransforms(s.Features); len(transforms) > 0 {
			config.Reading = digest(transforms)
		}
	case s.Output.Path != "":
		// The digest is stored. It leaves out max_bad_rows, since a job that has met bad rows is resumed with a higher
		// one, and it was first made when the usual quote was always spelt out.
		options := s.Options
		options.MaxBadRows, options.Quote = 0, cmp.Or(options.Quote, new(`"`))
		config.Reading, config.ByRange = digest(options, s.storedFeatures()), s.trustsBoundaries()
	default:
		config.Reading = digest(s.Options, s.SplitFiles, s.sortedFeatures())
	}
	return config
}
