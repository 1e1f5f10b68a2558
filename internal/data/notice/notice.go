// Package notice warns the user of what is odd about a feed, without repeating itself for every file or epoch.
package notice

import "sync"

// A Limiter passes on the first few warnings about each topic. It is safe for concurrent use.
type Limiter struct {
	warn func(message string)

	mu sync.Mutex
	// The maps are nil until the first warning, since most feeds have none.
	sent    map[string]bool
	byTopic map[string]int
}

// NewLimiter returns a limiter that passes warnings on to warn.
func NewLimiter(warn func(message string)) *Limiter { return &Limiter{warn: warn} }

// Silent returns a limiter that passes nothing on.
func Silent() *Limiter { return NewLimiter(func(string) {}) }

// Warn passes a message on, unless it is a repetition or its topic has had limit messages already.
func (l *Limiter) Warn(topic string, limit int, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTopic[topic] >= limit || l.sent[message] {
		return
	}
	if l.sent == nil {
		l.sent, l.byTopic = map[string]bool{}, map[string]int{}
	}
	l.byTopic[topic]++
	l.sent[message] = true
	l.warn(message)
}
