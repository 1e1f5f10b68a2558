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
	// ownPatience is how long a member waits for its own earlier iteration, which it may just have dropped.
	ownPatience = 10 * time.Second
	// idleBacklogs is how many that nobody reads are kept for another iteration.
	idleBacklogs = 8
)

// Config is what a desk needs from the process that hosts it.
type Config struct {
	Store   *storage.Store
	Members []string
	// Job is the same in every retry of a job, and in no other job.
	Job  string
	Seed uint64
	Stop *split.Stop
	Warn func(message string)
	// Tally, if it is set, hears of each change in what a folder of results lacks. It must not wait.
	Tally func(partcount.Count)
}

// Desk is safe for concurrent use.
type Desk struct {
	config    Config
	lifetime  context.Context
	end       context.CancelFunc
	supplies  sync.WaitGroup
	landmarks atomic.Int64

	mu sync.Mutex
	// changed is nil while nobody waits.
	changed  chan struct{}
	rounds   map[ID]*round
	latest   map[string]*backlog
	joins    int
	departed []bool
	// trails has each member's last round of each key.
	trails []map[string]*trail
}

type trail struct {
	Round int
	// IsCut says that the member has died since, and its new process counts from 0.
	IsCut bool
	// Asked is the round that it asked for.
	Asked int
}

// NewDesk returns a desk that must be closed.
func NewDesk(config Config) *Desk {
	d := &Desk{
		config:   config,
		rounds:   map[ID]*round{},
		latest:   map[string]*backlog{},
		departed: make([]bool, len(config.Members)),
	}
	d.lifetime, d.end = context.WithCancel(context.Background())
	for range config.Members {
		d.trails = append(d.trails, map[string]*trail{})
	}
	return d
}

// Close stops watching. All that was finished is stored already.
func (d *Desk) Close() {
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	d.supplies.Wait()
}

// Member returns the view of the member at this index.
func (d *Desk) Member(index int) Source { return member{d, index} }

// Depart says that a member will make no more calls.
func (d *Desk) Depart(index int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.departed[index] = true
	for id := range d.rounds {
		d.vacate(id, index, Farewell{})
	}
}

// Restart says that a member has died and will start again.
func (d *Desk) Restart(index int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, current := range d.rounds {
		if current.seats[index] != nil {
			d.vacate(id, index, Farewell{})
		}
	}
	for _, each := range d.trails[index] {
		each.IsCut = true
	}
}

func (d *Desk) wake() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

var errClosed = errors.New("the job's tasks are being started again, or it has ended")

// wait lets go of the lock until something may have changed.
func (d *Desk) wait(ctx context.Context) error {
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
	*Desk
	index int
}

func (m member) name() string { return m.config.Members[m.index] }

func (m member) Join(ctx context.Context, id ID, terms Terms) (Seat, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	id = m.place(id)
	current, err := m.roundOf(ctx, id, terms)
	if err != nil {
		return Seat{}, err
	}
	if !reflect.DeepEqual(terms, current.terms) {
		return Seat{},
			fmt.Errorf("%s and %s share a feed but differ in its paths, tail, watch, ledger, results or the way its files are read; "+
				"make them alike, or give each its own name=, ledger and output", current.founder, m.name())
	}
	if current.left[m.index] && terms.InStep && len(current.left) > 1 {
		return Seat{},
			fmt.Errorf(`%s cannot start again by itself, since with tail="pad" all workers take the same steps; `+
				"set tony.am.retry-count in place of max-restarts", m.name())
	}
	if current.seats[m.index] == nil {
		m.joins++
		m.landmarks.Add(1) // a member that dies takes its deeds with it, and must still come back here
		current.seat(m.index)
		current.lastJoin = m.joins
	}
	for !current.isOpen && current.failure == nil && err == nil {
		err = m.wait(ctx)
	}
	err = errors.Join(err, current.failure)
	if err != nil {
		m.vacate(id, m.index, Farewell{Cause: err.Error()})
		return Seat{}, err
	}
	return Seat{
		Round: id.Round, Member: m.index, Seed: m.config.Seed, Parts: current.names(), HasPeers: len(current.left) > 1,
	}, nil
}

// place sends a restarted member's first round of each key to the one that it died in.
func (m member) place(id ID) ID {
	last := m.trails[m.index][id.Key]
	if last == nil {
		last = &trail{Round: id.Round, Asked: id.Round}
		m.trails[m.index][id.Key] = last
	}
	if !last.IsCut && last.Asked != id.Round {
		last.Round += id.Round - last.Asked
	}
	last.IsCut, last.Asked = false, id.Round
	return ID{id.Key, last.Round}
}

// roundOf lets a round go on watching where the one before it was. Any other has to wait until that
// one is over, since it takes over the ledger or clears the output.
func (m member) roundOf(ctx context.Context, id ID, terms Terms) (*round, error) {
	patient, cancel := context.WithTimeout(ctx, ownPatience)
	defer cancel()
	for m.rounds[id] == nil {
		before := m.latest[id.Key]
		switch {
		case m.lifetime.Err() != nil:
			return nil, errClosed
		case before != nil && before.goesOnAs(terms):
			m.rounds[id] = newRound(before, terms, m.name(), m.departed)
		case before == nil || before.isIdle():
			if before != nil {
				before.retire()
			}
			m.retireOldest()
			m.latest[id.Key] = m.open(id, terms)
			m.rounds[id] = newRound(m.latest[id.Key], terms, m.name(), m.departed)
		case !before.seats.has(m.index):
			if err := m.wait(ctx); err != nil {
				return nil, err
			}
		case m.wait(patient) != nil:
			return nil, fmt.Errorf("%s is still in use by an earlier iteration in this task; end that one first",
				id.Key)
		}
	}
	return m.rounds[id], nil
}

// retireOldest bounds the cost of a program that makes ever new feeds.
func (d *Desk) retireOldest() {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(d.latest)), func(key string) bool {
		return !d.latest[key].isIdle()
	})
	if len(idle) >= idleBacklogs {
		oldest := slices.MinFunc(idle, func(a, b string) int { return d.latest[a].lastJoin - d.latest[b].lastJoin })
		d.latest[oldest].retire()
		delete(d.latest, oldest)
	}
}

func (m member) open(id ID, terms Terms) *backlog {
	ctx, cancel := context.WithCancel(m.lifetime)
	fresh := &backlog{
		supply: supply{config: m.config, terms: terms, job: fmt.Sprintf("%s/%d", m.config.Job, id.Round)},
		cancel: cancel, seats: seats{}, skipped: map[int]int{}, isStoppable: m.config.Stop.Begin(id.Key, terms.Watch),
	}
	m.supplies.Go(func() { m.haltOnStop(ctx, fresh) })
	m.supplies.Go(func() { m.stock(ctx, fresh) })
	return fresh
}

// vacate takes back what a member holds.
func (d *Desk) vacate(id ID, index int, farewell Farewell) {
	current := d.rounds[id]
	if current == nil {
		return
	}
	current.unseat(index, farewell)
	if !slices.Contains(current.left, false) {
		delete(d.rounds, id)
	}
	d.wake()
}
