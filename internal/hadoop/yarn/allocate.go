package yarn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Container is a grant, which must be started or released.
type Container struct {
	ID    ContainerID
	AskID int64
	// Host is the node's name, and NodeAddress and HTTPAddress are its NodeManager's host:port.
	Host, NodeAddress, HTTPAddress string
	// Resources may be more than was asked for, and lacks any type that the cluster does not know.
	Resources Resources

	token *wire.Token
}

// Completion reports that a container has ended, or has been released.
type Completion struct {
	ID ContainerID
	// ExitStatus is the process's exit code or one of the Exit constants. See DescribeExit.
	ExitStatus  int
	Diagnostics string
}

// Allocation is what has changed since the last heartbeat. Nothing is reported twice.
type Allocation struct {
	Granted   []Container
	Completed []Completion
	// Survivors are containers of earlier attempts that Register did not know of, because their nodes
	// had yet to find a restarted ResourceManager.
	Survivors []Container
	// Rejected has the ids of asks whose Placement the ResourceManager has given up on. Only the
	// handler "placement-processor" gives up, and at once, so a new ask may succeed later. Under
	// "scheduler" such an ask waits.
	Rejected []int64
	// Headroom is how much more the scheduler would give the application just now, or nil if it does
	// not say. It is a hint: a queue that is over its guarantee is granted more than this, and the
	// FairScheduler may show no GPUs while it grants them.
	Headroom *Resources
}

// Allocate is the master's heartbeat. It sends new asks and releases, and returns what has changed.
//
// After ErrUnreachable or a cancelled context the asks and releases are kept and delivered by later
// calls, and must not be passed again. When the ResourceManager refuses a call, as it does if one
// ask is too large, all that were not yet delivered are dropped. If an ask fails [Ask.Check],
// nothing of this call is kept or sent.
func (m *Master) Allocate(ctx context.Context, asks []Ask, release []ContainerID) (Allocation, error) {
	for _, ask := range asks {
		if err := ask.Check(); err != nil {
			return Allocation{}, err
		}
	}
	m.heartbeatMu.Lock()
	defer m.heartbeatMu.Unlock()
	m.heartbeat.queue(asks, release)
	response, err := m.sendHeartbeat(ctx, true)
	// A ResourceManager refuses an ask that fits none of its nodes, and after a restart the large
	// ones may be the last to come back.
	if rpc.IsRemote(err, "InvalidResourceRequestException") && time.Since(m.reregistered) < m.timeout {
		m.heartbeat.requeue()
		response, err = m.sendHeartbeat(ctx, false)
	}
	if err != nil {
		if _, refused := errors.AsType[*rpc.RemoteError](err); refused && !errors.Is(err, ErrUnreachable) {
			m.heartbeat.refused()
		}
		return Allocation{}, fmt.Errorf("ask the ResourceManager for containers: %w", explainRefusal(err))
	}
	m.heartbeat.answered(response)
	if rolled := response.GetMasterToken(); rolled != nil {
		m.token.Store(rolled)
	}
	m.keepNodeTokens(response.GetNodeTokens())
	return m.allocationOf(response), nil
}

func (m *Master) sendHeartbeat(ctx context.Context, withAsks bool) (*wire.AllocateResponse, error) {
	var response wire.AllocateResponse
	err := poll(ctx, m.timeout, func() (bool, error) {
		request := m.heartbeat.request(m.avoided.names(), withAsks)
		if err := m.call(ctx, "allocate", request, &response); !needsRegistration(err) {
			return true, err
		}
		return false, m.registerAgain(ctx)
	})
	return &response, err
}

func explainRefusal(err error) error {
	if _, refused := errors.AsType[*rpc.RemoteError](err); refused &&
		strings.Contains(err.Error(), "cannot handle placement constraints") {
		return errors.New("this cluster takes no placement constraints or allocation tags; leave them out, " +
			"or have " + keyPrefix + "placement-constraints.handler set to placement-processor, " +
			"or to scheduler with the CapacityScheduler")
	}
	return err
}

// keepNodeTokens must see every token: a node's is sent once, and again only after a key roll.
func (m *Master) keepNodeTokens(grants []*wire.AllocateResponse_NodeToken) {
	m.nodeTokensMu.Lock()
	defer m.nodeTokensMu.Unlock()
	for _, grant := range grants {
		m.nodeTokens[nodeAddress(grant.GetNode())] = grant.GetToken()
	}
}

// newlyKnown returns those of the containers that the master has not heard of before, and marks them as known.
func (m *Master) newlyKnown(containers []*wire.Container) (fresh []Container) {
	for _, encoded := range containers {
		if container := containerFromWire(encoded); !m.known[container.ID] {
			m.known[container.ID] = true
			fresh = append(fresh, container)
		}
	}
	return fresh
}

func containerFromWire(container *wire.Container) Container {
	return Container{
		ID:          containerIDFromWire(container.GetId()),
		AskID:       container.GetAskId(),
		Host:        container.GetNode().GetHost(),
		NodeAddress: nodeAddress(container.GetNode()),
		HTTPAddress: container.GetNodeHttpAddress(),
		Resources:   resourcesFromWire(container.GetResource()),
		token:       container.GetToken(),
	}
}

func (m *Master) allocationOf(response *wire.AllocateResponse) Allocation {
	allocation := Allocation{Survivors: append(m.survivors, m.newlyKnown(response.GetSurvivors())...)}
	m.survivors = nil
	for _, encoded := range response.GetGranted() {
		container := containerFromWire(encoded)
		m.known[container.ID] = true
		allocation.Granted = append(allocation.Granted, container)
	}
	for _, status := range response.GetCompleted() {
		id := containerIDFromWire(status.GetId())
		if m.completed[id] {
			continue
		}
		m.completed[id] = true
		allocation.Completed = append(allocation.Completed, Completion{
			ID:          id,
			ExitStatus:  int(status.GetExitStatus()),
			Diagnostics: rpc.WithoutStackTraces(status.GetDiagnostics()),
		})
	}
	for _, rejection := range response.GetRejected() {
		allocation.Rejected = append(allocation.Rejected, rejection.GetAsk().GetId())
	}
	if headroom := response.GetHeadroom(); headroom != nil {
		allocation.Headroom = new(resourcesFromWire(headroom))
	}
	return allocation
}

func nodeAddress(node *wire.NodeId) string {
	return net.JoinHostPort(node.GetHost(), strconv.Itoa(int(node.GetPort())))
}
