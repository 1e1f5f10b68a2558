package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/data/scan"
	"github.com/treadle-ml/treadle/internal/shard/core"
	"github.com/treadle-ml/treadle/internal/shard/plan"
)

// A positionRequest is a call of a Feed's state_dict or load_state_dict, or with neither a look at its epoch.
type positionRequest struct {
	Saves bool `json:"saves"`
	// Steps is nil if the script has not said how many it has trained.
	Steps *int            `json:"steps"`
	Loads json.RawMessage `json:"loads"`
	// IsOfLoop asks for a loopPosition. With no steps, the loop is one that has not begun.
	IsOfLoop bool `json:"of_loop"`
	// IsAhead says that a DataLoader's worker asks, whose steps have not been trained yet.
	IsAhead bool `json:"ahead"`
	// EndsLoader only says that the script's loop over a DataLoader without workers has run to its end.
	EndsLoader bool `json:"ends_loader"`
}

// A loopPosition is a position, and whether the loop that it was taken in has no further step.
type loopPosition struct {
	State  json.RawMessage `json:"state"`
	IsLast bool            `json:"is_last"`
}

func (s *Service) servePosition(ctx context.Context, request *spec, state *feedState) (answer any, _ error) {
	if request.Position.EndsLoader {
		state.endLoader()
		return nil, nil
	}
	isBeforeLoop := request.Position.IsOfLoop && request.Position.Steps == nil
	if isBeforeLoop {
		s.endPeeks(ctx, state)
	}
	s.iterations.awaitHangUps(ctx)
	state.mu.Lock()
	state.isTracked = true
	if state.beforePeeks != nil {
		state.place, state.beforePeeks = state.beforePeeks, nil
	}
	next, latest, hasResults := state.placeFor(request), state.latest, state.results != nil
	state.mu.Unlock()
	switch asked := request.Position; {
	case !asked.Saves && asked.Loads == nil:
		if peek, _ := state.keptPeek(); peek != nil {
			return peek.epoch, nil
		}
		return next.epoch, nil
	case hasResults:
		return nil, errResultsHaveNoState
	case request.Watch && request.Ledger == "":
		return nil, errors.New("a stream's state refers to the files that its ledger has recorded; give it ledger=")
	case isBeforeLoop:
		position, err := s.locateNext(ctx, request, state, next)
		if err != nil {
			return nil, err
		}
		return encodePosition(request, position, false)
	case asked.Saves:
		position, err := s.locate(ctx, request, state, next, latest)
		if err != nil {
			return nil, err
		}
		return encodePosition(request, position, latest != nil && latest.endsBy(position))
	default:
		return nil, s.load(ctx, request, state)
	}
}

func encodePosition(request *spec, position *plan.Position, isLast bool) (any, error) {
	position.Arguments = request.positionArguments()
	stored, err := position.Encode()
	if request.Position.IsOfLoop {
		return loopPosition{State: stored, IsLast: isLast}, err
	}
	return json.RawMessage(stored), err
}

// endsBy says that a position has none of the session's epochs left.
func (s *session) endsBy(position *plan.Position) bool {
	if position.Stream != nil {
		return position.Epoch > s.epoch
	}
	return s.membership.Epochs.End > 0 && position.Epoch >= s.membership.Epochs.End
}

func (f *feedState) endLoader() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.latest != nil {
		f.latest.update(f.latest.endLoader)
	}
}

var errResultsHaveNoState = errors.New(
	`a feed with results needs no state, since its parts show what is done; give results() mode="resume"`)

// locate returns the job's position, after the steps that the script has trained in its latest iteration.
func (s *Service) locate(
	ctx context.Context, request *spec, state *feedState, next place, latest *session,
) (*plan.Position, error) {
	steps := request.Position.Steps
	isTrained := steps != nil && *steps > 0
	if latest != nil {
		latest.mu.Lock()
		isPeek := latest.isPeek
		latest.mu.Unlock()
		if isTrained || !isPeek {
			return locateIn(ctx, latest, request.Position, next)
		}
	}
	state.mu.Lock()
	isLost := state.isLatestLost
	state.mu.Unlock()
	if isLost {
		return nil, core.ErrForgotten
	}
	if isTrained {
		return nil, fmt.Errorf("steps=%d, but the feed has not been iterated in this task since it was made or loaded",
			*steps)
	}
	return s.locateNext(ctx, request, state, next)
}

// locateNext returns the position at which the Feed's next iteration begins.
func (s *Service) locateNext(
	ctx context.Context, request *spec, state *feedState, next place,
) (*plan.Position, error) {
	if next.position != nil && next.position.Epoch == next.epoch {
		return new(*next.position), nil
	}
	// Only the coordinator knows the listing, the seed and the ledger, so this peeks at the next iteration.
	reader := scan.NewReader(s.store, request.scanConfig(), state.notices, nil)
	opened, err := s.openSession(ctx, request, state, reader, noConsumer)
	opened.peekBatches, opened.isOfFramework, opened.isInLoader = 0, false, false
	defer func() {
		leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		_ = closeSession(leaving, opened, "") // if this fails, the coordinator is told when the task ends
	}()
	if err != nil {
		return nil, err
	}
	opened.update(func() { opened.isOver = true })
	return locateIn(ctx, opened, positionRequest{}, next)
}

func locateIn(ctx context.Context, in *session, asked positionRequest, next place) (*plan.Position, error) {
	in.mu.Lock()
	at, err := in.tell(asked.Steps, asked.IsAhead)
	// Stages that fetch ahead may reach the end during the script's last step, so that does not show the loop's end.
	isInLastStep := asked.Steps != nil && *asked.Steps > 0 && in.lookAhead != 0
	hasEnded := in.hasEnded() && !isInLastStep
	isAtEnd := in.length >= 0 && at.Steps*in.batchesPerStep >= in.length
	in.mu.Unlock()
	if err != nil {
		return nil, err
	}
	// Whether these rows end their epoch shows once the next have been read.
	if err := in.await(ctx, func() bool { return in.rows > at.Rows || in.isIdle }); err != nil {
		return nil, err
	}
	at.Origin = in.membership.Origin
	response, err := in.call(ctx, core.Request{Locate: &at})
	if err != nil {
		return nil, err
	}
	position := response.Position
	if position.Stream != nil {
		position.Epoch = in.epoch
		if isAtEnd && len(position.Stream.Runs) == 0 {
			position.Epoch++
		}
		position.FirstEpoch = position.Epoch
	}
	// The rest of a loop over several epochs is nothing. A loop over one is followed by the next epoch's.
	if epochs := in.membership.Epochs; position.Epoch == epochs.End && epochs.End > epochs.Nominal+1 && !hasEnded {
		position.FirstEpoch = epochs.Nominal
	}
	if loaded := next.position; loaded != nil { // it may have begun epochs that no iteration has reached yet
		for _, left := range loaded.Begun {
			isAsLate := func(own plan.Remainder) bool { return own.Epoch >= left.Epoch }
			if left.Epoch >= max(next.epoch, position.Epoch) && !slices.ContainsFunc(position.Begun, isAsLate) {
				position.Begun = append(position.Begun, left)
			}
		}
	}
	return position, nil
}

// load makes the Feed's next iteration begin at a position.
func (s *Service) load(ctx context.Context, request *spec, state *feedState) error {
	position, err := plan.Decode(request.Position.Loads)
	if err != nil {
		return fmt.Errorf("the feed's state cannot be loaded: %w", err)
	}
	own := request.positionArguments()
	if own["quote"] == digest("") && position.Arguments["quote"] == "" && !position.RecordsNoQuoting() {
		delete(own, "quote")
	}
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if own[name] != position.Arguments[name] {
			changed = append(changed, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(position.Arguments)) {
		if own[name] == "" {
			changed = append(changed, name)
		}
	}
	if request.Shuffle && request.Seed != nil && *request.Seed != position.Seed {
		changed = append(changed, "seed")
	}
	if len(changed) > 0 || request.isStream() != (position.Stream != nil) {
		return fmt.Errorf("the feed's state was saved with other values of %s; give the same ones, "+
			`or leave the state out and give start_epoch=state["epoch"]`, strings.Join(changed, ", "))
	}
	if !request.isStream() {
		source, numbers, _ := s.sourceOf(request)
		state.mu.Lock()
		list := core.List{Expected: &position.Files}
		list.Origin = numbers.advance(request.sharedName(), 0)
		if state.origin != nil {
			list.Origin = *state.origin
		}
		state.mu.Unlock()
		if _, err := askListing(ctx, source, request, list); err != nil {
			return err
		}
	}
	s.endPeeks(ctx, state)
	state.mu.Lock()
	defer state.mu.Unlock()
	state.place = &place{epoch: position.Epoch, nominal: position.FirstEpoch, position: position}
	state.seed, state.latest, state.peeks, state.isLatestLost = &position.Seed, nil, 0, false
	return nil
}

// positionArguments has a digest of each argument that decides which rows a position means, and is not at its default.
// So a position still loads when a later release adds an argument.
func (s *spec) positionArguments() map[string]string {
	var values map[string]any
	encoded, _ := json.Marshal(s.Options) // they have come from JSON
	_ = json.Unmarshal(encoded, &values)
	delete(values, "max_bad_rows") // a job that has met bad rows is resumed with a higher one
	read, transforms := splitTransforms(s.storedFeatures())
	values["features"], values["ledger"] = read, s.Ledger
	for name, steps := range transforms {
		values[fmt.Sprintf("features[%q].transform", name)] = steps
	}
	values["shuffle"], values["ordered"] = s.Shuffle, !s.Ordered && !s.Shuffle
	if s.Shuffle && s.ShuffleBytes != defaultShuffleBytes {
		values["shuffle_buffer"] = s.ShuffleBytes
	}
	digests := map[string]string{}
	for name, value := range values {
		if value != nil && (value != "" || name == "quote") && (value != false || name == "header") {
			digests[name] = digest(value)
		}
	}
	return digests
}
