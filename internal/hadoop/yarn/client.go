package yarn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// ErrUnknownApplication means that the ResourceManager never had the application, or has
// forgotten it.
var ErrUnknownApplication = errors.New("the ResourceManager does not know this application")

// Client submits and watches applications. It is safe for concurrent use.
type Client struct {
	rpc     *rpc.Client
	timeout time.Duration
	// principal is the ResourceManager's, as configured.
	principal string
	addresses []string
}

// Submission describes a new application.
type Submission struct {
	ID                ApplicationID // from NewApplication
	Name, Queue, Type string
	Tags              []string
	// Resources and Launch are the application master's.
	Resources Resources
	Launch    Launch
	// MaxAttempts limits how often the master is started. Zero means the cluster's limit.
	MaxAttempts int
	// FailureWindow is how long a master's failure counts towards that. Zero means for good.
	FailureWindow time.Duration
	// KeepContainers leaves a failed master's running containers to the next.
	KeepContainers bool
	// KeepTokens stops the ResourceManager from cancelling the tokens of Launch when the application ends.
	KeepTokens bool
	// Label is the node partition of the application, and MasterLabel that of its master alone.
	// Left empty, MasterLabel is Label, and Label is the queue's default.
	Label, MasterLabel string
}

// NewClient returns a client that acts as the user. It connects when it is first used.
func NewClient(conf hadoopconf.Conf, user identity.User) (*Client, error) {
	service, err := clientEndpoint.service(conf, nil)
	if err != nil {
		return nil, err
	}
	service.Login = func() rpc.Login { return loginAs(conf, user, service.Addresses) }
	// Several ResourceManagers may all refuse for a moment, while one takes over from another.
	service.FailFast = len(service.Addresses) == 1
	return &Client{
		rpc:       rpc.NewClient(service),
		timeout:   service.Timeout,
		principal: conf.Get(principalKey),
		addresses: service.Addresses,
	}, nil
}

// Addresses are those of the ResourceManagers.
func (c *Client) Addresses() []string { return c.addresses }

// Close ends the calls in progress and drops the connection.
func (c *Client) Close() {
	c.rpc.Close()
}

// NewApplication returns an id to submit under, and the largest container that the cluster grants.
func (c *Client) NewApplication(ctx context.Context) (ApplicationID, Resources, error) {
	var response wire.NewApplicationResponse
	if err := c.call(ctx, "getNewApplication", &wire.Empty{}, &response); err != nil {
		return ApplicationID{}, Resources{}, fmt.Errorf("create a YARN application: %w", err)
	}
	return applicationIDFromWire(response.GetId()), resourcesFromWire(response.GetMaximum()), nil
}

// ResourceTypes returns the names of the resources that the cluster schedules.
func (c *Client) ResourceTypes(ctx context.Context) ([]string, error) {
	var response wire.ResourceTypesResponse
	err := c.call(ctx, "getResourceTypeInfo", &wire.Empty{}, &response)
	if rpc.IsRemote(err, "RpcNoSuchMethodException") { // The cluster predates resource types.
		return []string{"memory-mb", "vcores"}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list YARN's resource types: %w", err)
	}
	var names []string
	for _, resourceType := range response.GetTypes() {
		names = append(names, resourceType.GetName())
	}
	return names, nil
}

// Submit returns once a queue has accepted the application, or with the reason why none did.
func (c *Client) Submit(ctx context.Context, s Submission) error {
	if err := c.submit(ctx, s); err != nil {
		return fmt.Errorf("submit %s: %w", s.ID, err)
	}
	return nil
}

func (c *Client) submit(ctx context.Context, s Submission) error {
	launch, err := s.Launch.toWire()
	if err != nil {
		return err
	}
	request := &wire.SubmitRequest{Submission: &wire.SubmitRequest_Submission{
		Id:             s.ID.toWire(),
		Name:           optional(s.Name),
		Queue:          optional(s.Queue),
		Type:           optional(s.Type),
		Master:         launch,
		CancelTokens:   new(!s.KeepTokens),
		MasterResource: s.Resources.toWire(),
		MaxAttempts:    new(int32(s.MaxAttempts)),
		Label:          optional(s.Label),
	}}
	if s.KeepContainers {
		request.Submission.KeepContainers = new(true)
	}
	if s.FailureWindow > 0 {
		request.Submission.FailureWindowMs = new(s.FailureWindow.Milliseconds())
	}
	// Hadoop's own clients put tags in lower case, both to submit and to search.
	for _, tag := range s.Tags {
		request.Submission.Tags = append(request.Submission.Tags, strings.ToLower(tag))
	}
	if s.MasterLabel != "" {
		request.Submission.MasterAsks = []*wire.Ask{{
			Priority: &wire.Priority{Value: new(int32(masterPriority))},
			Location: new(anyNode),
			Resource: s.Resources.toWire(),
			Count:    new(int32(1)),
			Label:    &s.MasterLabel,
		}}
	}
	send := func() error { return c.call(ctx, "submitApplication", request, &wire.Empty{}) }
	if err := send(); err != nil {
		return err
	}
	return poll(ctx, c.timeout, func() (bool, error) {
		report, err := c.report(ctx, s.ID)
		switch {
		case errors.Is(err, ErrUnknownApplication): // The ResourceManager restarted before saving it.
			return false, send()
		case report.State == StateFailed && report.Attempt == 0:
			return false, fmt.Errorf("rejected by the ResourceManager: %s", report.Diagnostics)
		}
		return report.State >= StateAccepted, err
	})
}

// Kill returns once the application has ended. Its containers may take a moment longer.
func (c *Client) Kill(ctx context.Context, id ApplicationID) error {
	err := poll(ctx, c.timeout, func() (bool, error) {
		var response wire.KillResponse
		err := c.call(ctx, "forceKillApplication", &wire.KillRequest{Id: id.toWire()}, &response)
		return response.GetCompleted(), err
	})
	if err != nil {
		return fmt.Errorf("kill %s: %w", id, err)
	}
	return nil
}

func (c *Client) call(ctx context.Context, method string, request, response proto.Message) error {
	err := c.rpc.Call(ctx, method, request, response)
	switch {
	case rpc.IsRemote(err, "ApplicationNotFoundException"):
		return ErrUnknownApplication
	case errors.Is(err, ErrUnreachable) && ctx.Err() == nil:
		return fmt.Errorf("%w; check that the ResourceManager is running and that yarn-site.xml has its address", err)
	}
	return err
}
