package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

const (
	syncInterval   = 500 * time.Millisecond
	masterPatience = 20 * time.Second
	// peerTimeout allows for a lost packet, and for a node that is busy.
	peerTimeout = 10 * time.Second
)

// Unheard starts the last words of a probe that cannot reach its master.
const Unheard = "the probe cannot reach the application master"

// A link is what a probe has yet to tell its master.
type link struct {
	changed chan struct{}
	mu      sync.Mutex
	state   State
}

func (l *link) change(change func(*State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.state)
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *link) take() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.state
	state.Reached, l.state.Findings = maps.Clone(state.Reached), nil
	return state
}

// Run checks the node of a YARN container, and tries the peers that its master names. It goes on
// answering theirs until ctx ends or the master has gone.
func Run(ctx context.Context, rehearse Rehearsal, masterAddress string) error {
	e, err := newExamination(ctx, rehearse)
	if err != nil {
		return err
	}
	// Like a task's, this port is any that is free.
	server, err := control.Listen(ctx, e.manifest.Key, e.host, jobspec.PortRange{})
	if err != nil {
		return err
	}
	defer server.Close()
	own := Peer{Container: os.Getenv("CONTAINER_ID"), Address: server.Address()}
	control.Handle(server, identify, func(context.Context, control.Nothing) (string, error) {
		return own.Container, nil
	})
	go server.Serve() //nolint:errcheck // its peers report that it does not answer

	master, err := dial(e.manifest.Key, masterAddress, masterPatience)
	if err != nil {
		return err
	}
	defer master.Close()
	e.brief, err = control.Call(ctx, master, Greet, Greeting{own, time.Now()})
	if err != nil {
		return fmt.Errorf("%s at %s: %w", Unheard, masterAddress, rootCause(err))
	}

	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l := &link{changed: make(chan struct{}, 1), state: State{Container: own.Container, Reached: map[string]string{}}}
	e.publish = func(found Findings) {
		if ctx.Err() == nil { // what is cut short has not failed
			l.change(func(state *State) { state.Findings = &found })
		}
	}
	work.Go(func() { e.run(ctx) })
	for tried := map[Peer]bool{}; ; {
		peers, err := control.Call(ctx, master, Sync, l.take())
		if err != nil {
			return err
		}
		for _, peer := range peers {
			if !tried[peer] {
				tried[peer] = true
				work.Go(func() {
					outcome := reach(ctx, e.manifest.Key, peer)
					l.change(func(state *State) { state.Reached[peer.Container] = outcome })
				})
			}
		}
		select {
		case <-l.changed:
		case <-time.After(syncInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func dial(key control.Key, address string, patience time.Duration) (*control.Client, error) {
	return control.NewClient(control.ClientConfig{
		Key: key, Address: address, Patience: patience, Locate: func(context.Context) (string, error) {
			return address, nil
		},
	})
}

// reach returns what went wrong, if anything. A mere connection would prove little, since a name
// that is wrongly resolved may lead to any port that is open.
func reach(ctx context.Context, key control.Key, peer Peer) string {
	client, err := dial(key, peer.Address, time.Second)
	if err != nil {
		return err.Error()
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	switch answered, err := control.Call(ctx, client, identify, control.Nothing{}); {
	case err != nil && ctx.Err() != nil:
		return fmt.Sprintf("no answer from %s in %s", peer.Address, peerTimeout)
	case err != nil:
		return rootCause(err).Error()
	case answered != peer.Container:
		return peer.Address + " leads to another node's probe"
	}
	return ""
}

// rootCause leaves out that the control channel takes every server for an application master.
func rootCause(err error) error {
	return errors.New(strings.TrimPrefix(err.Error(), control.ErrUnreachable.Error()+": "))
}
