package control

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// A SequenceNumber orders the changes that a job's masters have made. Those of a later attempt are higher.
type SequenceNumber int64

// FirstSequenceNumber is where an attempt starts to count.
func FirstSequenceNumber(attempt int) SequenceNumber { return SequenceNumber(attempt) << 48 }

// A LogEntry of the replay log is one change to the feeds. The runner whose call made the change keeps the entry
// until a snapshot includes it. That saves the master a write for each lease and each step.
type LogEntry struct {
	Sequence SequenceNumber `json:"sequence"`
	// CompactionKey, if it is set, makes this entry replace the runner's earlier entry with the same key.
	CompactionKey string          `json:"compaction_key,omitempty"`
	Content       json.RawMessage `json:"content"`
}

// A ResyncState is what a runner sends to each master before any other call.
type ResyncState struct {
	Runner
	// Needs is the oldest snapshot that agrees with all that the runner has been told.
	Needs   SequenceNumber `json:"needs"`
	Entries []LogEntry     `json:"entries"`
	// Run is the number of the runner's last run. The next run must be higher, even if the snapshot is too old to
	// adopt the job.
	Run int `json:"run"`
}

// Reregister is a runner's first call to each master. The master answers with its attempt number, once it has heard
// from all the runners that it adopts.
const Reregister Endpoint[ResyncState, int] = "/v1/reregister"

// A RunnerEndpoint is an endpoint that runners call through a [Session].
type RunnerEndpoint[Argument, Result any] string

type runnerRequest[Argument any] struct {
	Runner
	Attempt  int      `json:"attempt"`
	Argument Argument `json:"argument"`
}

// A Receipt comes with each response to a runner, and updates the runner's resync state.
type Receipt struct {
	// Needs is the oldest snapshot that agrees with the response, and Saved is the latest snapshot that is stored.
	Needs SequenceNumber `json:"needs,omitempty"`
	Saved SequenceNumber `json:"saved,omitempty"`
	Entry *LogEntry      `json:"entry,omitempty"`
}

type runnerResponse[Result any] struct {
	Receipt
	// Attempt is the master's. If the request named another, the master has not acted on it.
	Attempt int    `json:"attempt"`
	Result  Result `json:"result"`
}

// HandleRunners registers the handler of an endpoint, for the runners that have re-registered with this attempt.
func HandleRunners[Argument, Result any](
	server *Server, attempt int, endpoint RunnerEndpoint[Argument, Result],
	handler func(context.Context, Runner, Argument) (Result, Receipt, error),
) {
	Handle(server, Endpoint[runnerRequest[Argument], runnerResponse[Result]](endpoint),
		func(ctx context.Context, asked runnerRequest[Argument]) (reply runnerResponse[Result], err error) {
			reply.Attempt = attempt
			if asked.Attempt == attempt {
				reply.Result, reply.Receipt, err = handler(ctx, asked.Runner, asked.Argument)
			}
			return reply, err
		})
}

// A Session carries a runner's calls from one master to the next. It is safe for concurrent use.
type Session struct {
	client *Client
	// registering is a lock, which is held during a call of Reregister.
	registering chan struct{}

	mu sync.Mutex
	// attempt is the master that the runner is registered with, or 0. newest is the highest attempt that it has met.
	attempt, newest int
	state           ResyncState
}

// NewSession returns a session, which connects at its first call.
func NewSession(client *Client, runner Runner) *Session {
	return &Session{client: client, registering: make(chan struct{}, 1), state: ResyncState{Runner: runner}}
}

// NoteRun records a run in the resync state. It must be called before the task's command is started.
func (s *Session) NoteRun(run int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Run = run
}

// CallInSession is [Call] for a runner. If a new master answers, it re-registers and repeats the call.
func CallInSession[Argument, Result any](
	ctx context.Context, s *Session, endpoint RunnerEndpoint[Argument, Result], argument Argument,
) (none Result, _ error) {
	for {
		attempt, err := s.reregister(ctx)
		if err != nil {
			return none, err
		}
		reply, err := Call(ctx, s.client, Endpoint[runnerRequest[Argument], runnerResponse[Result]](endpoint),
			runnerRequest[Argument]{s.state.Runner, attempt, argument})
		if err != nil {
			return none, err
		}
		if s.accept(attempt, reply.Attempt, reply.Receipt) {
			return reply.Result, nil
		}
	}
}

func (s *Session) reregister(ctx context.Context) (attempt int, err error) {
	select {
	case s.registering <- struct{}{}:
		defer func() { <-s.registering }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	s.mu.Lock()
	attempt, newest, state := s.attempt, s.newest, s.state
	s.mu.Unlock()
	for attempt == 0 {
		attempt, err = Call(ctx, s.client, Reregister, state)
		if err != nil {
			return 0, err
		}
		if attempt >= newest {
			s.mu.Lock()
			s.attempt, s.newest = attempt, attempt
			s.mu.Unlock()
			break
		}
		// This master has been replaced, and has not learnt of that yet.
		attempt = 0
		s.client.suspectAddress()
		select {
		case <-time.After(maxRetryDelay):
		case <-ctx.Done():
		}
	}
	return attempt, nil
}

// accept applies a receipt to the resync state, and says whether the response counts. A late response from the last
// master does not, since the new master was sent a resync state without its log entry.
func (s *Session) accept(asked, answered int, receipt Receipt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempt != asked {
		return false
	}
	if answered != asked {
		s.attempt = 0
		s.newest = max(s.newest, answered)
		return false
	}
	own := &s.state
	own.Needs = max(own.Needs, receipt.Needs, receipt.Saved)
	for len(own.Entries) > 0 && own.Entries[0].Sequence <= receipt.Saved {
		own.Entries = own.Entries[1:]
	}
	if entry := receipt.Entry; entry != nil {
		for at := len(own.Entries) - 1; at >= 0 && entry.CompactionKey != ""; at-- {
			if own.Entries[at].CompactionKey == entry.CompactionKey {
				own.Entries = slices.Delete(own.Entries, at, at+1)
				break
			}
		}
		own.Entries = append(own.Entries, *entry)
	}
	return true
}
