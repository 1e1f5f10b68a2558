package pool

import (
	"sync"
	"time"
)

// keptFor is longer than a fast feed takes to empty a window and fill it again.
const keptFor = time.Second

// A freeList keeps large buffers of one size until they have been unused for a while. A sync.Pool drops its buffers
// after two collections. Replacing them would bring on the next collections, and so on many times a second.
type freeList struct {
	mu sync.Mutex
	// recent has the buffers that have come back since the last sweep, and stale those that the next one drops.
	recent, stale []*byte
	isSweepDue    bool
}

func (l *freeList) Get() any {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, buffers := range []*[]*byte{&l.recent, &l.stale} {
		if last := len(*buffers) - 1; last >= 0 {
			first := (*buffers)[last]
			(*buffers)[last], *buffers = nil, (*buffers)[:last]
			return first
		}
	}
	return nil
}

func (l *freeList) Put(first any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = append(l.recent, first.(*byte))
	if !l.isSweepDue {
		l.isSweepDue = true
		time.AfterFunc(keptFor, l.sweep)
	}
}

func (l *freeList) sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent, l.stale = nil, l.recent
	l.isSweepDue = len(l.stale) > 0
	if l.isSweepDue {
		time.AfterFunc(keptFor, l.sweep)
	}
}
