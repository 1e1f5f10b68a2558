package control

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// A Stamp orders what the masters of a job have done. Those of a later attempt are higher.
type Stamp int64

// FirstStamp is where an attempt starts to count.
func FirstStamp(attempt int) Stamp { return Stamp(attempt) << 48 }

// A Deed is a change to the feeds that its runner keeps until a checkpoint has it. That spares the
// master a write for each claim and step.
type Deed struct {
	Stamp Stamp `json:"stamp"`
	// Slot, if it is set, is that of the earlier deed which this one outdates.
	Slot    string          `json:"slot,omitempty"`
	Content json.RawMessage `json:"content"`
}

// A Testimony is what a runner tells a master before anything else.
type Testimony struct {
	Runner
	// Needs is the oldest checkpoint that agrees with all that the runner has been told.
	Needs Stamp  `json:"needs"`
	Deeds []Deed `json:"deeds"`
	// Run is its last, which the next must exceed even if the checkpoint is too old.
	Run int `json:"run"`
}

// Enrol is answered with the master's attempt, once that has heard all runners that it inherits.
const Enrol Endpoint[Testimony, int] = "/v1/enrol"

// RunnerEndpoint is for a runner that has enrolled.
type RunnerEndpoint[Argument, Result any] string

type question[Argument any] struct {
	Runner
	Attempt  int      `json:"attempt"`
	Argument Argument `json:"argument"`
}

// A Receipt comes with an answer.
type Receipt struct {
	// Needs is the oldest checkpoint that agrees with the answer, and Saved the latest that is stored.
	Needs Stamp `json:"needs,omitempty"`
	Saved Stamp `json:"saved,omitempty"`
	Deed  *Deed `json:"deed,omitempty"`
}

type answer[Result any] struct {
	Receipt
	// Attempt is the master's. Unless it was the question's, nothing has been done.
	Attempt int    `json:"attempt"`
	Result  Result `json:"result"`
}

// HandleRunners routes an endpoint for the runners that have enrolled with an attempt.
func HandleRunners[Argument, Result any](
	server *Server, attempt int, endpoint RunnerEndpoint[Argument, Result],
	handler func(context.Context, Runner, Argument) (Result, Receipt, error),
) {
	Handle(server, Endpoint[question[Argument], answer[Result]](endpoint),
		func(ctx context.Context, asked question[Argument]) (reply answer[Result], err error) {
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
	// enrolling is held while the runner does that.
	enrolling chan struct{}

	mu sync.Mutex
	// attempt is 0 while the runner is enrolled with none, and newest the highest that it has met.
	attempt, newest int
	testimony       Testimony
}

// NewSession does not connect yet.
func NewSession(client *Client, runner Runner) *Session {
	return &Session{client: client, enrolling: make(chan struct{}, 1), testimony: Testimony{Runner: runner}}
}

// NoteRun comes before the task is started.
func (s *Session) NoteRun(run int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.testimony.Run = run
}

// Ask is [Call] for a runner.
func Ask[Argument, Result any](
	ctx context.Context, s *Session, endpoint RunnerEndpoint[Argument, Result], argument Argument,
) (none Result, _ error) {
	for {
		attempt, err := s.enrol(ctx)
		if err != nil {
			return none, err
		}
		reply, err := Call(ctx, s.client, Endpoint[question[Argument], answer[Result]](endpoint),
			question[Argument]{s.testimony.Runner, attempt, argument})
		if err != nil {
			return none, err
		}
		if s.accept(attempt, reply.Attempt, reply.Receipt) {
			return reply.Result, nil
		}
	}
}

func (s *Session) enrol(ctx context.Context) (attempt int, err error) {
	select {
	case s.enrolling <- struct{}{}:
		defer func() { <-s.enrolling }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	s.mu.Lock()
	attempt, newest, testimony := s.attempt, s.newest, s.testimony
	s.mu.Unlock()
	for attempt == 0 {
		attempt, err = Call(ctx, s.client, Enrol, testimony)
		if err != nil {
			return 0, err
		}
		if attempt >= newest {
			s.mu.Lock()
			s.attempt, s.newest = attempt, attempt
			s.mu.Unlock()
			break
		}
		// A master that has been replaced may take a while to learn of that.
		attempt = 0
		s.client.doubtAddress()
		select {
		case <-time.After(maxRetryDelay):
		case <-ctx.Done():
		}
	}
	return attempt, nil
}

// accept refuses a late answer of the last master, since the testimony has gone without its deed.
func (s *Session) accept(asked, answered int, receipt Receipt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempt != asked {
		return false
	}
	if answered != asked {
		s.attempt, s.newest = 0, max(s.newest, answered)
		return false
	}
	own := &s.testimony
	own.Needs = max(own.Needs, receipt.Needs, receipt.Saved)
	for len(own.Deeds) > 0 && own.Deeds[0].Stamp <= receipt.Saved {
		own.Deeds = own.Deeds[1:]
	}
	if deed := receipt.Deed; deed != nil {
		for at := len(own.Deeds) - 1; at >= 0 && deed.Slot != ""; at-- {
			if own.Deeds[at].Slot == deed.Slot {
				own.Deeds = slices.Delete(own.Deeds, at, at+1)
				break
			}
		}
		own.Deeds = append(own.Deeds, *deed)
	}
	return true
}
