// Package partcount keeps track of how many parts a job's folders of results still lack.
//
// The dispatcher that writes a folder makes a [Count] whenever that number changes. A runner sends its own counts
// with its heartbeats, the master keeps the latest in a [Tracker], and the job's end records a [Shortfall] for each
// folder that is incomplete. The package is apart from results so that the control channel, the history and the
// state machine can use these types without depending on storage.
package partcount

import (
	"cmp"
	"fmt"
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
	// Writer is the coordinator that has counted, and Origin is the Job in the folder's manifest. One path can be
	// several folders, as it is on each node's own disk.
	Writer     string `json:"writer,omitempty"`
	Origin     string `json:"origin,omitempty"`
	IsComplete bool   `json:"complete,omitempty"`
	// HasNoWriters says that the last writer has left the folder.
	HasNoWriters bool      `json:"left,omitempty"`
	Time         time.Time `json:"time"`
}

// isRivalOf says that only the later of two counts holds. They are of the same results, or else a writer has replaced
// its own.
func (c Count) isRivalOf(other Count) bool {
	return c.Folder == other.Folder && (c.Origin == other.Origin || c.Writer == other.Writer)
}

// A Tracker keeps the latest count of each folder. Its zero value is empty, and it is safe for concurrent use.
type Tracker struct {
	mu     sync.Mutex
	latest []Count
}

// Add records a count, which may come late or more than once. It says whether the folder is new.
func (t *Tracker) Add(count Count) (isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isNewer := func(known Count) bool { return count.isRivalOf(known) && count.Time.Before(known.Time) }
	if slices.ContainsFunc(t.latest, isNewer) {
		return false
	}
	isKnown := slices.ContainsFunc(t.latest, count.isRivalOf)
	t.latest = append(slices.DeleteFunc(t.latest, count.isRivalOf), count)
	if !isKnown {
		t.forgetOldestComplete()
	}
	return !isKnown
}

func (t *Tracker) forgetOldestComplete() {
	complete := slices.DeleteFunc(slices.Clone(t.latest), func(each Count) bool {
		return !each.IsComplete
	})
	if len(complete) > keptComplete {
		oldest := slices.MinFunc(complete, func(a, b Count) int { return a.Time.Compare(b.Time) })
		t.latest = slices.DeleteFunc(t.latest, oldest.isRivalOf)
	}
}

// All gives the counts in the order of their folders.
func (t *Tracker) All() []Count {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(slices.Values(t.latest), func(a, b Count) int {
		return cmp.Or(strings.Compare(a.Folder, b.Folder), strings.Compare(a.Writer, b.Writer))
	})
}
