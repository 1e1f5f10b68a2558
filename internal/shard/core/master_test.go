package core

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/plan"
	"github.com/treadle-ml/treadle/internal/shard/results"
)

// A master does for a state what package shard and the application master do, with no I/O.
type master struct {
	state *State
	// twin has been loaded from a snapshot, and gets the same calls. It is dropped when time passes, since a snapshot
	// does not say how long a member has waited.
	twin   *State
	now    time.Time
	layout plan.Layout
	// wakes counts the times that waiting requests were woken.
	wakes    int
	onEffect func(Effects)

	snapshot []byte
	log      []keptEntry

	*fakeStorage
	// opening has the supplies that are not open yet, and writes has the stores that have not been made.
	opening []Supply
	writes  []Store
}

type keptEntry struct {
	task    int
	key     string
	content []byte
}

// A fakeStorage is a ledger or a folder of results. It outlasts masters and jobs.
type fakeStorage struct {
	// isFinished has an element for each piece that has arrived.
	isFinished []bool
	isComplete bool
}

func (s *fakeStorage) unfinished() (numbers []int) {
	for number, isFinished := range s.isFinished {
		if !isFinished {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func encoded(value any) []byte { return must(json.Marshal(value)) }

func decoded[T any](text []byte) (value T) { return must(value, json.Unmarshal(text, &value)) }

func newMaster(tasks []string, layout plan.Layout, stored *fakeStorage) *master {
	m := &master{state: New(tasks, 1), now: time.Unix(1, 0).UTC(), layout: layout, fakeStorage: stored}
	m.state.PieceBytes = pieceBytes
	m.save()
	return m
}

func pieceBytes(int, int) float64 { return 1 }

func (m *master) save() { m.snapshot, m.log = encoded(m.state), nil }

func (m *master) load() *State {
	loaded := New(nil, 0)
	must(0, json.Unmarshal(m.snapshot, loaded))
	loaded.PieceBytes = pieceBytes
	return loaded
}

func (m *master) wait(passed time.Duration) { m.now, m.twin = m.now.Add(passed), nil }

// change makes a change that no member waits for.
func (m *master) change(apply func(*State)) {
	apply(m.state)
	if m.twin != nil {
		apply(m.twin)
	}
	m.dispatch()
	m.write()
}

func (m *master) dispatch() {
	effects := m.state.TakeEffects()
	if m.onEffect != nil {
		m.onEffect(effects)
	}
	if effects.Wakes {
		m.wakes++
	}
	if effects.IsDurable {
		m.save()
	}
	m.opening, m.writes = append(m.opening, effects.Opened...), append(m.writes, effects.Stores...)
}

// write makes the stores that are due.
func (m *master) write() {
	for len(m.writes) > 0 {
		next := m.writes[0]
		m.writes = m.writes[1:]
		for _, number := range next.Finished {
			m.isFinished[number] = true
		}
		m.isComplete = m.isComplete || next.MarksComplete
		m.change(func(s *State) { s.Stored(next, nil) })
	}
}

// serve applies a request once. The caller has to call write before the member hears of it.
func (m *master) serve(task int, request Request) (Response, error) {
	response, err := m.apply(m.state, task, request)
	if m.twin != nil {
		other, otherErr := m.apply(m.twin, task, request)
		want, got := fmt.Sprintf("%s %v", encoded(response), err), fmt.Sprintf("%s %v", encoded(other), otherErr)
		if got != want {
			panic(fmt.Sprintf("a restored state answers %s, and the original %s", got, want))
		}
	}
	m.dispatch()
	return response, err
}

func (m *master) apply(to *State, task int, request Request) (Response, error) {
	response, err := to.Apply(m.now, task, request)
	needed, isNeeded := errors.AsType[*OpeningError](err)
	if !isNeeded {
		return response, err
	}
	join, epochs := *request.Join, needed.Config.Epochs
	join.Opening, request.Join = &Opening{Layout: m.layout}, &join
	if epochs.Resumed != "" && join.Position != nil {
		demand := plan.Demand{Members: needed.Members, IsInStep: needed.Config.isInStep()}
		for _, left := range join.Position.Begun {
			if left.Epoch >= epochs.First && (epochs.End == 0 || left.Epoch < epochs.End) {
				sampled := left.Layout
				sampled.Method = plan.Sampled // its plan needs no files
				planned := func() *plan.Plan { return plan.New(nil, sampled, 0, left.Epoch) }
				join.Opening.Resumed = append(join.Opening.Resumed, left.DealtFor(demand, planned))
			}
		}
	}
	return to.Apply(m.now, task, request)
}

// keep logs a call whose response has reached its member, as a runner does.
func (m *master) keep(task int, request Request, response Response) {
	entry := EntryOf(request, response)
	if entry == nil {
		return
	}
	key := entry.CompactionKey()
	m.log = slices.DeleteFunc(m.log, func(old keptEntry) bool { return key != "" && old.key == key && old.task == task })
	m.log = append(m.log, keptEntry{task, key, encoded(entry)})
}

// replace carries on as a new master would.
func (m *master) replace() {
	m.state, m.twin, m.opening, m.writes = m.load(), nil, nil, nil
	for _, entry := range m.log {
		m.state.Replay(entry.task, decoded[LogEntry](entry.content))
	}
	m.state.TakeEffects()
	m.wakes++
	for _, live := range m.state.LiveSupplies() {
		if live.IsOpen {
			m.change(func(s *State) { s.Reopened(live.Number, m.unfinished(), len(m.isFinished)) })
		} else {
			m.opening = append(m.opening, live)
		}
	}
}

// open opens the supplies that wait for that, and takes the ledger back to any position.
func (m *master) open() {
	for len(m.opening) > 0 {
		opened := m.opening[0]
		m.opening = m.opening[1:]
		var runs, begun []plan.Run
		if at := opened.Position; at != nil {
			for number := range m.isFinished {
				m.isFinished[number] = number < at.Next && !hasSplit(at.Runs, number)
			}
			begun = slices.DeleteFunc(slices.Clone(at.Runs), func(run plan.Run) bool { return !run.IsPartial() })
		}
		for _, number := range m.unfinished() {
			if !hasSplit(begun, number) {
				runs = plan.Append(runs, plan.Run{First: number, End: number + 1})
			}
		}
		runs = plan.Merge(append(runs, begun...))
		m.isComplete = m.isComplete && len(runs) == 0 && !opened.Config.IsStream()
		m.change(func(s *State) { s.Supplied(opened.Number, partsOf(opened), runs, len(m.isFinished)) })
	}
}

func partsOf(of Supply) results.Names { return results.Names{Folder: of.Config.Output.Path} }

func hasSplit(runs []plan.Run, number int) bool {
	return slices.ContainsFunc(runs, func(run plan.Run) bool { return run.First <= number && number < run.End })
}

// filling returns the supply that may get more pieces, or nil.
func (m *master) filling() *supply {
	for _, each := range m.state.Supplies {
		if each.IsOpen && !each.IsFilled && !each.IsRetired {
			return each
		}
	}
	return nil
}

func (m *master) arrive(count int) {
	to, first := m.filling().Supply, len(m.isFinished)
	m.isFinished = append(m.isFinished, make([]bool, count)...)
	more := []plan.Run{{First: first, End: first + count}}
	m.change(func(s *State) { s.Supplied(to.Number, partsOf(to), more, first+count) })
}

func (m *master) fill(failure error) {
	number := m.filling().Number
	m.change(func(s *State) { s.Filled(number, failure) })
}
