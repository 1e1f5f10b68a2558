package yarn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

const (
	nodeProtocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB"
	nodeTimeout  = time.Minute
)

// ErrGrantVoid means that the ResourceManager restarted between granting a container and its start.
// No Completion follows, and another must be asked for.
var ErrGrantVoid = errors.New("the ResourceManager has restarted since it granted the container")

// StartContainer hands a launch to the container's NodeManager, which then copies the files and
// starts the process. A failure to do either arrives as a Completion. Starting a container again
// has no effect.
func (m *Master) StartContainer(ctx context.Context, container Container, launch Launch) error {
	if err := m.start(ctx, container, launch); err != nil {
		if strings.Contains(err.Error(), "allocated by a previous RM") {
			err = ErrGrantVoid
		}
		return fmt.Errorf("start %s on %s: %w", container.ID, container.Host, err)
	}
	return nil
}

func (m *Master) start(ctx context.Context, container Container, launch Launch) error {
	encoded, err := launch.toWire()
	if err != nil {
		return err
	}
	request := &wire.StartRequest{
		Starts: []*wire.StartRequest_Start{{Launch: encoded, ContainerToken: container.token}},
	}
	var response wire.StartResponse
	if err := m.callNode(ctx, container, "startContainers", request, &response); err != nil {
		return err
	}
	// A container's token works once, so a retry is refused when only the first reply was lost.
	if refusal := firstFailure(response.GetFailures()); refusal != nil && !m.nodeHas(ctx, container) {
		return refusal
	}
	return nil
}

func (m *Master) nodeHas(ctx context.Context, container Container) bool {
	var response wire.StatusesResponse
	request := &wire.ContainersRequest{Ids: []*wire.ContainerId{container.ID.toWire()}}
	err := m.callNode(ctx, container, "getContainerStatuses", request, &response)
	return err == nil && len(response.GetStatuses()) > 0
}

// callNode opens a new connection for each call. There are few calls to each node, and this way no call waits
// behind another or uses a token that has been replaced.
func (m *Master) callNode(
	ctx context.Context, container Container, method string, request, response proto.Message,
) error {
	m.nodeTokensMu.Lock()
	token := m.nodeTokens[container.NodeAddress]
	m.nodeTokensMu.Unlock()
	if token == nil {
		return errors.New("the ResourceManager has sent no token for this node")
	}
	node := rpc.NewClient(rpc.Service{
		Protocol:  nodeProtocol,
		Addresses: []string{container.NodeAddress},
		Login:     func() rpc.Login { return rpc.Login{Token: token} },
		Policy:    m.policy,
		Timeout:   nodeTimeout,
	})
	defer node.Close()
	return node.Call(ctx, method, request, response)
}

func firstFailure(failures []*wire.ContainerFailure) error {
	if len(failures) == 0 {
		return nil
	}
	exception := failures[0].GetException()
	return rpc.NewRemoteError(exception.GetClass(), exception.GetMessage())
}
