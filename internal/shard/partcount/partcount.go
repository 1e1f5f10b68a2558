// Package partcount keeps track of how many parts a job's folders of results still lack.
//
// The dispatcher that writes a folder makes a [Count] whenever that number changes. A runner sends its own counts
// with its heartbeats, the master keeps the latest in a [Tracker], and the job's end records a [Shortfall] for each
// folder that is incomplete. The package is apart from results so that the control channel, the history and the
// state machine can use these types without depending on storage.
package partcount

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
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
		return fmt.Sprintf(`the results in %s have no part missing, but have no _SUCCESS, `+
			`since a task did not close them; run again with mode="resume" to add it`, s.Folder)
	}
	return fmt.Sprintf(`the results in %s lack %d of their parts, and so have no _SUCCESS; `+
		`run again with mode="resume" to write what is missing`, s.Folder, s.MissingParts)
}

// MissingParts adds up the parts that the folders lack.
func MissingParts(shortfalls []Shortfall) (sum int) {
	for _, each := range shortfalls {
		sum += each.MissingParts
	}
	return sum
}

// A Count says how many parts a folder lacked at some time.
type Count struct {
	Shortfall
	IsComplete bool `json:"complete,omitempty"`
	// HasNoWriters says that the last writer has left the folder.
	HasNoWriters bool      `json:"left,omitempty"`
	Time         time.Time `json:"time"`
}

// A Tracker keeps the latest count of each folder. Its zero value is empty, and it is safe for concurrent use.
type Tracker struct {
	mu     sync.Mutex
	latest map[string]Count
}

// Add records a count, which may come late or more than once. It says whether the folder is new.
func (t *Tracker) Add(count Count) (isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known, isKnown := t.latest[count.Folder]
	if count.Time.Before(known.Time) {
		return false
	}
	if t.latest == nil {
		t.latest = map[string]Count{}
	}
	t.latest[count.Folder] = count
	if !isKnown {
		t.forgetOldestComplete()
	}
	return !isKnown
}

func (t *Tracker) forgetOldestComplete() {
	complete := slices.DeleteFunc(slices.Collect(maps.Values(t.latest)), func(each Count) bool {
		return !each.IsComplete
	})
	if len(complete) > keptComplete {
		delete(t.latest, slices.MinFunc(complete, func(a, b Count) int { return a.Time.Compare(b.Time) }).Folder)
	}
}

// All gives the counts in the order of their folders.
func (t *Tracker) All() []Count {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.latest), func(a, b Count) int { return strings.Compare(a.Folder, b.Folder) })
}
