// Package vocabulary keeps the vocabularies of a task's lookups, each once however many feeds use it: start at [Store].
//
// A dataset's graph outlives the objects that it was made from, so nobody can say when a vocabulary is no longer
// needed. Its tokens therefore stay on disk, in the spool, and its table stays in memory only while it is in use.
package vocabulary

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"weak"
)

// keptIdle is how long a table outlasts its last use, so that it is there for the next epoch.
const keptIdle = 5 * time.Minute

// A Request says how to take a vocabulary's tokens.
type Request struct {
	HasIntegers bool `json:"has_integers"`
	// Mask, if it is set, is a token that the vocabulary may have only at its start. OOV is as for the lookup.
	Mask *[]byte `json:"mask"`
	OOV  int     `json:"oov"`
}

// A Summary describes a vocabulary that a store has.
type Summary struct {
	// Digest depends on nothing but the tokens and their type. Stored positions depend on it.
	Digest string `json:"digest"`
	Tokens int    `json:"tokens"`
}

type contents struct {
	tokens, longBytes int
	hasIntegers       bool
	// The tokens are packed at this offset in the spool.
	offset, size int64
}

type entry struct {
	contents
	table weak.Pointer[Table]
	// kept is the table until idle has fired.
	kept atomic.Pointer[Table]
	idle *time.Timer
}

// A Store is safe for concurrent use, and its zero value is empty.
type Store struct {
	// Folder is where the spool is. By default it is the temporary folder.
	Folder string

	mu sync.Mutex
	// spool has no name, so it goes with the process. It is nil until it is needed.
	spool   *os.File
	end     int64
	entries map[string]*entry
}

// Add checks a vocabulary, and keeps it until Close.
func (s *Store) Add(request Request, tokens Tokens) (Summary, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.open(); err != nil {
		return Summary{}, err
	}
	defer func() { _ = s.spool.Truncate(s.end) }() // what is left would only take room
	written, digest, err := s.write(request.withoutSpecials(tokens), request.HasIntegers)
	if err != nil {
		return Summary{}, err
	}
	added := cmp.Or(s.entries[digest], &entry{contents: written})
	table, err := s.tableOf(added)
	if err != nil {
		return Summary{}, err
	}
	if mask := request.Mask; mask != nil && (!request.HasIntegers || len(*mask) == 8) {
		if found, _, _ := table.slotOf(*mask); found.after != 0 {
			return Summary{}, fmt.Errorf("it has the mask, %s, whose index is 0; leave it out", added.spell(*mask))
		}
	}
	s.entries[digest], s.end = added, max(s.end, added.offset+added.size)
	added.keep(table)
	return Summary{digest, added.tokens}, nil
}

func (s *Store) open() (err error) {
	if s.spool != nil {
		return nil
	}
	s.spool, err = os.CreateTemp(s.Folder, "treadle-vocabularies-")
	if err != nil {
		return fmt.Errorf("cannot keep it on disk: %w", err)
	}
	s.entries = map[string]*entry{}
	return os.Remove(s.spool.Name())
}

func (s *Store) write(tokens Tokens, hasIntegers bool) (_ contents, digest string, _ error) {
	written, sum := contents{hasIntegers: hasIntegers, offset: s.end}, sha256.New()
	sum.Write(strconv.AppendBool(nil, hasIntegers))
	out := bufio.NewWriterSize(io.MultiWriter(io.NewOffsetWriter(s.spool, s.end), sum), 256<<10)
	for token, err := range tokens {
		if err != nil {
			return contents{}, "", err
		}
		written.tokens, written.size = written.tokens+1, written.size+int64(4+len(token))
		switch {
		case written.tokens > maxTokens || written.size > maxBytes:
			return contents{}, "", fmt.Errorf("it has more than %d tokens or 4 GiB; use Hash", maxTokens)
		case hasIntegers && len(token) != 8:
			return contents{}, "", errors.New("an integer must have 8 bytes")
		case len(token) > maxInline:
			written.longBytes += 4 + len(token)
		}
		_, _ = out.Write(append(binary.LittleEndian.AppendUint32(out.AvailableBuffer(), uint32(len(token))), token...))
	}
	if err := out.Flush(); err != nil {
		return contents{}, "", fmt.Errorf("cannot keep it on disk: %w", err)
	}
	if written.tokens == 0 {
		return contents{}, "", errors.New("it has no tokens")
	}
	return written, fmt.Sprintf("%x", sum.Sum(nil)[:16]), nil
}

func (c contents) spell(token []byte) string {
	if c.hasIntegers {
		return strconv.FormatInt(int64(binary.LittleEndian.Uint64(token)), 10)
	}
	return Quote(token)
}

func (s *Store) tableOf(e *entry) (*Table, error) {
	if table := e.table.Value(); table != nil {
		return table, nil
	}
	table, err := newTable(e.contents)
	if err != nil {
		return nil, err
	}
	place := 0
	for token, err := range Packed(io.NewSectionReader(s.spool, e.offset, e.size)) {
		if err != nil {
			return nil, err
		}
		if table.add(token, place) != Unknown {
			return nil, fmt.Errorf("it has %s twice; leave one out", e.spell(token))
		}
		place++
	}
	e.table = weak.Make(table)
	return table, nil
}

func (e *entry) keep(table *Table) {
	if e.idle == nil {
		e.idle = time.AfterFunc(keptIdle, func() { e.kept.Store(nil) })
	}
	e.idle.Reset(keptIdle)
	e.kept.Store(table)
}

// ErrUnknown is a digest that the store does not have.
var ErrUnknown = errors.New(
	"its vocabulary was given to another feed service; make the dataset in the process that runs it")

// Use returns a vocabulary's table. Calling done starts the time for which the table is kept idle.
func (s *Store) Use(digest string) (_ *Table, done func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.entries[digest]
	if found == nil {
		return nil, nil, ErrUnknown
	}
	table, err := s.tableOf(found)
	return table, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		found.keep(table)
	}, err
}

// Open returns a vocabulary's tokens as [Packed] takes them.
func (s *Store) Open(digest string) (io.Reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.entries[digest]
	if found == nil {
		return nil, ErrUnknown
	}
	return io.NewSectionReader(s.spool, found.offset, found.size), nil
}

// Close frees the store's disk.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spool != nil {
		_ = s.spool.Close() // it has no name, and nobody reads it again
	}
}
