package yarn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// The ResourceManager keeps only so much of an application's diagnostics, and drops the beginning.
const maxDiagnosticsBytes = 60 << 10

// ErrAttemptOver means that the ResourceManager has ended this master's attempt, for example
// because the application was killed. The master can only exit.
var ErrAttemptOver = errors.New("the ResourceManager has ended this attempt")

// Master is one attempt of an application master. It must Register, then Allocate at short
// intervals as its heartbeat, and then Finish. It is safe for concurrent use, and carries on when
// the ResourceManager restarts or fails over.
type Master struct {
	rpc     *rpc.Client
	timeout time.Duration
	policy  rpc.Policy
	token   atomic.Pointer[wire.Token]

	heartbeatMu  sync.Mutex
	heartbeat    heartbeat
	registration *wire.RegisterRequest
	reregistered time.Time
	// A ResourceManager that has restarted reports containers again, and these sets filter the repeats.
	known, completed map[ContainerID]bool
	survivors        []Container // not yet reported

	avoided     avoidedNodes
	countsCores atomic.Bool

	nodeTokensMu sync.Mutex
	nodeTokens   map[string]*wire.Token // by Container.NodeAddress
}

// NewMaster returns a master that logs in with the token that YARN put in its container's token
// file. It connects when it is first used.
func NewMaster(conf hadoopconf.Conf, creds *credentials.Credentials) (*Master, error) {
	token, ok := creds.OfKind(credentials.KindAMRM)
	if !ok {
		return nil, fmt.Errorf("the token file has no %s; only YARN can start an application master",
			credentials.KindAMRM)
	}
	m := &Master{
		heartbeat: newHeartbeat(), known: map[ContainerID]bool{}, completed: map[ContainerID]bool{},
		nodeTokens: map[string]*wire.Token{},
	}
	m.token.Store(&wire.Token{Identifier: token.Identifier, Password: token.Password})
	service, err := masterEndpoint.service(conf, func() rpc.Login { return rpc.Login{Token: m.token.Load()} })
	if err != nil {
		return nil, err
	}
	m.rpc = rpc.NewClient(service)
	m.timeout, m.policy = service.Timeout, service.Policy
	return m, nil
}

// Close ends the calls to the ResourceManager that are in progress and drops the connection.
func (m *Master) Close() {
	m.rpc.Close()
}

// Register announces the master and where it listens. The tracking URL may be empty. It returns the
// containers that earlier attempts have left running, of which Allocate may find more.
func (m *Master) Register(
	ctx context.Context, host string, port int, trackingURL string,
) (survivors []Container, _ error) {
	m.heartbeatMu.Lock()
	defer m.heartbeatMu.Unlock()
	m.registration = &wire.RegisterRequest{Host: &host, Port: new(int32(port)), TrackingUrl: optional(trackingURL)}
	err := m.register(ctx)
	survivors, m.survivors = m.survivors, nil
	return survivors, err
}

func (m *Master) register(ctx context.Context) error {
	var response wire.RegisterResponse
	err := m.call(ctx, "registerApplicationMaster", m.registration, &response)
	// "Already registered" is the answer to a retry when the first reply was lost.
	if err != nil && !isInvalidRequest(err, "already registered") {
		return fmt.Errorf("register with the ResourceManager: %w", err)
	}
	if err == nil {
		m.countsCores.Store(countsCores(&response))
	}
	m.keepNodeTokens(response.GetNodeTokens())
	m.survivors = append(m.survivors, m.newlyKnown(response.GetSurvivors())...)
	return nil
}

// needsRegistration reports whether the ResourceManager has restarted since the master registered.
func needsRegistration(err error) bool {
	return rpc.IsRemote(err, "ApplicationMasterNotRegisteredException")
}

// registerAgain needs heartbeatMu.
func (m *Master) registerAgain(ctx context.Context) error {
	if m.registration == nil {
		return errors.New("the master has not registered")
	}
	m.heartbeat.resetAfterRestart()
	m.reregistered = time.Now()
	return m.register(ctx)
}

func isInvalidRequest(err error, text string) bool {
	return rpc.IsRemote(err, "InvalidApplicationMasterRequestException") && strings.Contains(err.Error(), text)
}

// Finish reports the application's outcome, and returns once the ResourceManager has recorded it.
// YARN then kills the containers that remain.
func (m *Master) Finish(ctx context.Context, status FinalStatus, diagnostics string) error {
	diagnostics = strings.ToValidUTF8(diagnostics[:min(len(diagnostics), maxDiagnosticsBytes)], "\uFFFD")
	request := &wire.FinishRequest{FinalStatus: new(int32(status)), Diagnostics: &diagnostics}
	err := poll(ctx, m.timeout, func() (bool, error) {
		var response wire.FinishResponse
		err := m.call(ctx, "finishApplicationMaster", request, &response)
		if needsRegistration(err) {
			m.heartbeatMu.Lock()
			defer m.heartbeatMu.Unlock()
			err = m.registerAgain(ctx)
		}
		return response.GetUnregistered(), err
	})
	if err != nil {
		return fmt.Errorf("report the outcome to the ResourceManager: %w", err)
	}
	return nil
}

func (m *Master) call(ctx context.Context, method string, request, response proto.Message) error {
	err := m.rpc.Call(ctx, method, request, response)
	// An attempt's token stops working when the attempt ends.
	if rpc.IsRemote(err, "ApplicationAttemptNotFoundException", "InvalidToken") ||
		isInvalidRequest(err, "doesn't exist in cache") {
		return fmt.Errorf("%w: %w", ErrAttemptOver, err)
	}
	return err
}
