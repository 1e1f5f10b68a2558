package results

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// keptComplete bounds the cost of a program that writes ever new folders.
const keptComplete = 64

// A Shortfall is what an incomplete folder lacks. It may have all its parts, and lack only _SUCCESS.
type Shortfall struct {
	Folder       string `json:"folder"`
	MissingParts int    `json:"missing_parts"`
}

func (s Shortfall) String() string {
	if s.MissingParts == 0 {
		return fmt.Sprintf(`the results in %s have no part missing, but have no _SUCCESS, since a task did not close them; run again with mode="resume" to add it`, s.Folder)
	}
	return fmt.Sprintf(`the results in %s lack %d of their parts, and so have no _SUCCESS; run again with mode="resume" to write what is missing`, s.Folder, s.MissingParts)
}

// MissingParts adds up the parts that the folders lack.
func MissingParts(shortfalls []Shortfall) (sum int) {
	for _, each := range shortfalls {
		sum += each.MissingParts
	}
	return sum
}

// A Tally says how far a folder had got at some time.
type Tally struct {
	Shortfall
	IsComplete bool `json:"complete,omitempty"`
	// IsLeft says that the last of its writers has left it.
	IsLeft bool      `json:"left,omitempty"`
	Time   time.Time `json:"time"`
}

// Tallies keeps the latest tally of each folder. Its zero value is empty, and it is safe for concurrent use.
type Tallies struct {
	mu     sync.Mutex
	latest map[string]Tally
}

// Add may be given a tally late, or more than once. It says whether the folder is new.
func (t *Tallies) Add(tally Tally) (isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known, isKnown := t.latest[tally.Folder]
	if tally.Time.Before(known.Time) {
		return false
	}
	if t.latest == nil {
		t.latest = map[string]Tally{}
	}
	t.latest[tally.Folder] = tally
	if !isKnown {
		t.forgetOldestComplete()
	}
	return !isKnown
}

func (t *Tallies) forgetOldestComplete() {
	complete := slices.DeleteFunc(slices.Collect(maps.Values(t.latest)), func(each Tally) bool {
		return !each.IsComplete
	})
	if len(complete) > keptComplete {
		delete(t.latest, slices.MinFunc(complete, func(a, b Tally) int { return a.Time.Compare(b.Time) }).Folder)
	}
}

// All gives the tallies in the order of their folders.
func (t *Tallies) All() []Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.latest), func(a, b Tally) int { return strings.Compare(a.Folder, b.Folder) })
}

// Shortfalls gives the folders that are incomplete. A folder that has its _SUCCESS is complete whatever
// its tally says, since a writer may have died before it could send the last one.
func (t *Tallies) Shortfalls(ctx context.Context, store *storage.Store) (shortfalls []Shortfall) {
	for _, tally := range t.All() {
		if tally.IsComplete {
			continue
		}
		if _, err := store.Stat(ctx, storage.Join(tally.Folder, successName)); err != nil {
			shortfalls = append(shortfalls, tally.Shortfall)
		}
	}
	return shortfalls
}
