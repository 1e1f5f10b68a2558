package yarn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/treadle-ml/treadle/internal/yarn/internal/ipc"
	"github.com/treadle-ml/treadle/internal/yarn/internal/wire"
)

const (
	askPriority = 1 // 0 is the master's own.
	anyNode     = "*"
)

// Ask requests one container on any node. It stands until it is granted, so it is sent only once.
type Ask struct {
	// ID comes back in the Container. Each container needs a new one, from 0 up.
	ID        int64
	Resources Resources
	// Cancel withdraws the earlier ask with this ID. A grant may already be on its way.
	Cancel bool
}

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

// Allocation is the news since the last heartbeat.
type Allocation struct {
	Granted   []Container
	Completed []Completion
}

// Allocate is the master's heartbeat. It sends new asks and releases, and returns the news.
//
// After ErrUnreachable or a cancelled context the asks and releases are kept and delivered by later
// calls, and must not be passed again. When the ResourceManager refuses a call, as it does if one
// ask is too large, all that were not yet delivered are dropped.
func (m *Master) Allocate(ctx context.Context, asks []Ask, release []ContainerID) (Allocation, error) {
	m.heartbeatMu.Lock()
	defer m.heartbeatMu.Unlock()
	var response wire.AllocateResponse
	if err := m.call(ctx, "allocate", m.heartbeat.request(asks, release), &response); err != nil {
		if _, refused := errors.AsType[*ipc.RemoteError](err); refused && !errors.Is(err, ErrUnreachable) {
			m.heartbeat.refused()
		}
		return Allocation{}, fmt.Errorf("ask the ResourceManager for containers: %w", err)
	}
	m.heartbeat.answered(response.GetResponseId())
	m.keepTokens(&response)
	return allocationFromWire(&response), nil
}

// heartbeat numbers allocate requests. The ResourceManager answers a repeated number from its cache
// without reading the request, so a request that may have arrived can only be sent again unchanged.
type heartbeat struct {
	responseID int32
	unanswered *wire.AllocateRequest
	asks       []*wire.AllocateRequest_Ask // waiting behind the unanswered request
	releases   []*wire.ContainerId
}

func (h *heartbeat) request(asks []Ask, release []ContainerID) *wire.AllocateRequest {
	for _, ask := range asks {
		h.asks = append(h.asks, ask.toWire())
	}
	for _, id := range release {
		h.releases = append(h.releases, id.toWire())
	}
	if h.unanswered == nil {
		h.unanswered = &wire.AllocateRequest{ResponseId: new(h.responseID), Asks: h.asks, Releases: h.releases}
		h.asks, h.releases = nil, nil
	}
	return h.unanswered
}

func (h *heartbeat) answered(responseID int32) {
	h.responseID, h.unanswered = responseID, nil
}

func (h *heartbeat) refused() {
	*h = heartbeat{responseID: h.responseID}
}

func (m *Master) keepTokens(response *wire.AllocateResponse) {
	if rolled := response.GetMasterToken(); rolled != nil {
		m.token.Store(rolled)
	}
	// A node's token is sent once, with its first container, and again only after a key roll.
	m.nodeTokensMu.Lock()
	defer m.nodeTokensMu.Unlock()
	for _, grant := range response.GetNodeTokens() {
		m.nodeTokens[nodeAddress(grant.GetNode())] = grant.GetToken()
	}
}

func (a Ask) toWire() *wire.AllocateRequest_Ask {
	count := int32(1)
	if a.Cancel {
		count = 0
	}
	return &wire.AllocateRequest_Ask{
		Id:       &a.ID,
		Priority: &wire.Priority{Value: new(int32(askPriority))},
		Location: new(anyNode),
		Resource: a.Resources.toWire(),
		Count:    &count,
	}
}

func allocationFromWire(response *wire.AllocateResponse) Allocation {
	var allocation Allocation
	for _, container := range response.GetGranted() {
		allocation.Granted = append(allocation.Granted, Container{
			ID:          containerIDFromWire(container.GetId()),
			AskID:       container.GetAskId(),
			Host:        container.GetNode().GetHost(),
			NodeAddress: nodeAddress(container.GetNode()),
			HTTPAddress: container.GetNodeHttpAddress(),
			Resources:   resourcesFromWire(container.GetResource()),
			token:       container.GetToken(),
		})
	}
	for _, status := range response.GetCompleted() {
		allocation.Completed = append(allocation.Completed, Completion{
			ID:          containerIDFromWire(status.GetId()),
			ExitStatus:  int(status.GetExitStatus()),
			Diagnostics: ipc.WithoutStackTraces(status.GetDiagnostics()),
		})
	}
	return allocation
}

func nodeAddress(node *wire.NodeId) string {
	return net.JoinHostPort(node.GetHost(), strconv.Itoa(int(node.GetPort())))
}
