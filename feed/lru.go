package feed

import "container/list"

// An lruMap holds up to limit entries, and forgets the one that was put longest ago to make room for another. It
// is not safe for concurrent use.
type lruMap[V any] struct {
	limit   int
	entries map[string]*list.Element
	// order has an lruEntry for each key, oldest first.
	order list.List
}

type lruEntry[V any] struct {
	key   string
	value V
}

func newLRUMap[V any](limit int) *lruMap[V] {
	return &lruMap[V]{limit: limit, entries: map[string]*list.Element{}}
}

// take removes a key and returns its value, which is the zero value if the key is absent.
func (m *lruMap[V]) take(key string) (value V, found bool) {
	element, found := m.entries[key]
	if !found {
		return value, false
	}
	delete(m.entries, key)
	return m.order.Remove(element).(lruEntry[V]).value, true
}

// put adds a key that is absent.
func (m *lruMap[V]) put(key string, value V) {
	m.entries[key] = m.order.PushBack(lruEntry[V]{key, value})
	if m.order.Len() > m.limit {
		m.take(m.order.Front().Value.(lruEntry[V]).key)
	}
}
