package backlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/shard/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// ownIterationTimeout is how long a member waits for its own earlier iteration, which it may just have dropped.
	ownIterationTimeout = 10 * time.Second
	// maxIdleBacklogs is how many backlogs that nobody reads are kept for another iteration.
	maxIdleBacklogs = 8
)

// Config is what a dispatcher needs from the process that it runs in.
type Config struct {
	Store   *storage.Store
	Members []string
	// Job is the same in every retry of a job, and in no other job.
	Job  string
	Seed uint64
	Stop *split.Stop
	Warn func(message string)
	// OnPartCount, if it is set, is called whenever the number of parts that a folder lacks changes. It must not
	// wait.
	OnPartCount func(partcount.Count)
}

// A Dispatcher hands out the pieces of feeds to a fixed set of members. It is safe for concurrent use.
type Dispatcher struct {
	config         Config
	lifetime       context.Context
	end            context.CancelFunc
	background     sync.WaitGroup
	durableChanges atomic.Int64

	mu sync.Mutex
	// changed is nil while nobody waits.
	changed    chan struct{}
	iterations map[ID]*iteration
	latest     map[string]*backlog
	joins      int
	departed   []bool
	// cursors has each member's resume cursor for each key.
	cursors []map[string]*resumeCursor
}

// A resumeCursor is the iteration that a member joined last.
type resumeCursor struct {
	Iteration int
	// HasRestarted says that the member has died since, and that its new process counts from 0.
	HasRestarted bool
	// Asked is the member's own number for that iteration.
	Asked int
}

// NewDispatcher returns a dispatcher, which must be closed.
func NewDispatcher(config Config) *Dispatcher {
	d := &Dispatcher{
		config:     config,
		iterations: map[ID]*iteration{},
		latest:     map[string]*backlog{},
		departed:   make([]bool, len(config.Members)),
	}
	d.lifetime, d.end = context.WithCancel(context.Background())
	for range config.Members {
		d.cursors = append(d.cursors, map[string]*resumeCursor{})
	}
	return d
}

// Close stops watching. All that was finished is stored already.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	d.background.Wait()
}

// Member returns the view of the member at this index.
func (d *Dispatcher) Member(index int) Source { return member{d, index} }

// Depart says that a member will make no more calls.
func (d *Dispatcher) Depart(index int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.departed[index] = true
	for id := range d.iterations {
		d.removeMember(id, index, LeaveRequest{})
	}
}

// Restart says that a member has died and will start again.
func (d *Dispatcher) Restart(index int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, current := range d.iterations {
		if current.members[index] != nil {
			d.removeMember(id, index, LeaveRequest{})
		}
	}
	for _, each := range d.cursors[index] {
		each.HasRestarted = true
	}
}

func (d *Dispatcher) wake() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

var errClosed = errors.New("the job's tasks are being started again, or it has ended")

// wait lets go of the lock until something may have changed.
func (d *Dispatcher) wait(ctx context.Context) error {
	if d.changed == nil {
		d.changed = make(chan struct{})
	}
	changed := d.changed
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-d.lifetime.Done():
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

type member struct {
	*Dispatcher
	index int
}

func (m member) name() string { return m.config.Members[m.index] }

func (m member) Join(ctx context.Context, id ID, feed FeedConfig) (Membership, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id = m.translate(id)
	current, err := m.iterationFor(ctx, id, feed)
	if err != nil {
		return Membership{}, err
	}
	if !reflect.DeepEqual(feed, current.feed) {
		return Membership{}, fmt.Errorf("%s and %s share a feed but differ in its paths, tail, watch, ledger, "+
			"results or the way its files are read; "+
			"make them alike, or give each its own name=, ledger and output", current.firstMember, m.name())
	}
	if current.left[m.index] && feed.InStep && len(current.left) > 1 {
		return Membership{}, fmt.Errorf(`%s cannot start again by itself, `+
			`since with tail="pad" all workers take the same steps; `+
			"set tony.am.retry-count in place of max-restarts", m.name())
	}
	if current.members[m.index] == nil {
		m.joins++
		// A member's log entries die with it, and after a restart it must come back to this iteration. So the join
		// has to be in a snapshot.
		m.durableChanges.Add(1)
		current.add(m.index)
		current.lastJoin = m.joins
	}
	for !current.isOpen && current.failure == nil && err == nil {
		err = m.wait(ctx)
	}
	err = errors.Join(err, current.failure)
	if err != nil {
		m.removeMember(id, m.index, LeaveRequest{Cause: err.Error()})
		return Membership{}, err
	}
	return Membership{
		Iteration: id.Iteration, Member: m.index, Seed: m.config.Seed, Parts: current.names(),
		HasPeers: len(current.left) > 1,
	}, nil
}

// translate turns the ID in a member's Join into the ID that its peers use. A restarted member's first iteration of
// each key is the one that it died in.
func (m member) translate(id ID) ID {
	last := m.cursors[m.index][id.Key]
	if last == nil {
		last = &resumeCursor{Iteration: id.Iteration, Asked: id.Iteration}
		m.cursors[m.index][id.Key] = last
	}
	if !last.HasRestarted && last.Asked != id.Iteration {
		last.Iteration += id.Iteration - last.Asked
	}
	last.HasRestarted, last.Asked = false, id.Iteration
	return ID{id.Key, last.Iteration}
}

// iterationFor finds or starts an iteration. A watch with the same config goes on with the backlog of the iteration
// before. Any other iteration has to wait until that one is over, since it takes over the ledger or clears the
// output.
func (m member) iterationFor(ctx context.Context, id ID, feed FeedConfig) (*iteration, error) {
	bounded, cancel := context.WithTimeout(ctx, ownIterationTimeout)
	defer cancel()
	for m.iterations[id] == nil {
		before := m.latest[id.Key]
		switch {
		case m.lifetime.Err() != nil:
			return nil, errClosed
		case before != nil && before.canContinueAs(feed):
			m.iterations[id] = newIteration(before, feed, m.name(), m.departed)
		case before == nil || before.isIdle():
			if before != nil {
				before.retire()
			}
			m.retireOldest()
			m.latest[id.Key] = m.open(id, feed)
			m.iterations[id] = newIteration(m.latest[id.Key], feed, m.name(), m.departed)
		case !before.members.has(m.index):
			if err := m.wait(ctx); err != nil {
				return nil, err
			}
		case m.wait(bounded) != nil:
			return nil, fmt.Errorf("%s is still in use by an earlier iteration in this task; end that one first",
				id.Key)
		}
	}
	return m.iterations[id], nil
}

// retireOldest bounds the cost of a program that makes ever new feeds.
func (d *Dispatcher) retireOldest() {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(d.latest)), func(key string) bool {
		return !d.latest[key].isIdle()
	})
	if len(idle) >= maxIdleBacklogs {
		oldest := slices.MinFunc(idle, func(a, b string) int { return d.latest[a].lastJoin - d.latest[b].lastJoin })
		d.latest[oldest].retire()
		delete(d.latest, oldest)
	}
}

func (m member) open(id ID, feed FeedConfig) *backlog {
	ctx, cancel := context.WithCancel(m.lifetime)
	fresh := &backlog{
		pieceSource: pieceSource{config: m.config, feed: feed, job: fmt.Sprintf("%s/%d", m.config.Job, id.Iteration)},
		cancel:      cancel,
		members:     memberships{},
		skipped:     map[int]int{},
		isStoppable: m.config.Stop.Begin(id.Key, feed.Watch),
	}
	m.background.Go(func() { m.haltOnStop(ctx, fresh) })
	m.background.Go(func() { m.openAndRefill(ctx, fresh) })
	return fresh
}

// removeMember takes a member out of an iteration, and puts the pieces that it holds back in the queue.
func (d *Dispatcher) removeMember(id ID, index int, leave LeaveRequest) {
	current := d.iterations[id]
	if current == nil {
		return
	}
	current.remove(index, leave)
	if !slices.Contains(current.left, false) {
		delete(d.iterations, id)
	}
	d.wake()
}
