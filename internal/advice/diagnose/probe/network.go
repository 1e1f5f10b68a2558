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
	syncInterval  = 500 * time.Millisecond
	masterTimeout = 20 * time.Second
	// peerTimeout allows for a lost packet, and for a node that is busy.
	peerTimeout = 10 * time.Second
)

// MasterUnreachable starts the error with which a probe exits if it cannot reach its master.
const MasterUnreachable = "the probe cannot reach the application master"

// A pendingState is what a probe has yet to tell its master.
type pendingState struct {
	changed chan struct{}
	mu      sync.Mutex
	state   State
}

func (pending *pendingState) update(change func(*State)) {
	pending.mu.Lock()
	defer pending.mu.Unlock()
	change(&pending.state)
	select {
	case pending.changed <- struct{}{}:
	default:
	}
}

// take returns the state to send. The findings are left out of later ones, until they change.
func (pending *pendingState) take() State {
	pending.mu.Lock()
	defer pending.mu.Unlock()
	state := pending.state
	state.Reached = maps.Clone(state.Reached)
	pending.state.Findings = nil
	return state
}

// Run checks the node of a YARN container, and calls the peers that its master names. It goes on answering their calls
// until ctx ends or the master has gone.
func Run(ctx context.Context, dryRun DryRun, masterAddress string) error {
	c, err := newChecker(ctx, dryRun)
	if err != nil {
		return err
	}
	// Like a task's, this port is any that is free.
	server, err := control.Listen(ctx, c.manifest.Key, c.host, jobspec.PortRange{})
	if err != nil {
		return err
	}
	defer server.Close()
	own := Peer{Container: os.Getenv("CONTAINER_ID"), Address: server.Address()}
	control.Handle(server, identify, func(context.Context, control.Nothing) (string, error) {
		return own.Container, nil
	})
	go server.Serve() //nolint:errcheck // its peers report that it does not answer

	master, err := dial(c.manifest.Key, masterAddress, masterTimeout)
	if err != nil {
		return err
	}
	defer master.Close()
	c.config, err = control.Call(ctx, master, Register, Registration{own, time.Now()})
	if err != nil {
		return fmt.Errorf("%s at %s: %w", MasterUnreachable, masterAddress, rootCause(err))
	}

	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pending := &pendingState{
		changed: make(chan struct{}, 1), state: State{Container: own.Container, Reached: map[string]string{}},
	}
	c.publish = func(found Findings) {
		if ctx.Err() == nil { // a check that was interrupted has not failed
			pending.update(func(state *State) { state.Findings = &found })
		}
	}
	work.Go(func() { c.run(ctx) })
	for tried := map[Peer]bool{}; ; {
		peers, err := control.Call(ctx, master, Sync, pending.take())
		if err != nil {
			return err
		}
		for _, peer := range peers {
			if !tried[peer] {
				tried[peer] = true
				work.Go(func() {
					outcome := callPeer(ctx, c.manifest.Key, peer)
					pending.update(func(state *State) { state.Reached[peer.Container] = outcome })
				})
			}
		}
		select {
		case <-pending.changed:
		case <-time.After(syncInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func dial(key control.Key, address string, timeout time.Duration) (*control.Client, error) {
	return control.NewClient(control.ClientConfig{
		Key:          key,
		Address:      address,
		RetryTimeout: timeout,
		Locate:       func(context.Context) (string, error) { return address, nil },
	})
}

// callPeer asks a peer who it is, and returns what went wrong, or "". A mere connection would prove little, since a
// name that is wrongly resolved may lead to any port that is open.
func callPeer(ctx context.Context, key control.Key, peer Peer) string {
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

// rootCause removes the control channel's prefix, which calls every server an application master.
func rootCause(err error) error {
	return errors.New(strings.TrimPrefix(err.Error(), control.ErrUnreachable.Error()+": "))
}
