package yarn

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

var runTrue = Launch{Args: []string{"true"}}

func newTestMaster(t *testing.T, resourceManager *fakeDaemon) *Master {
	return masterWithToken(t, resourceManager, fakeToken("first"))
}

func masterWithToken(t *testing.T, resourceManager *fakeDaemon, token *wire.Token) *Master {
	t.Helper()
	master, err := NewMaster(confFor(resourceManager.address),
		&credentials.Credentials{Tokens: map[string]credentials.Token{
			"": {Identifier: token.GetIdentifier(), Password: token.GetPassword(), Kind: credentials.KindAMRM},
		}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(master.Close)
	return master
}

func allocate(t *testing.T, master *Master, asks ...Ask) Allocation {
	t.Helper()
	allocation, err := master.Allocate(t.Context(), asks, nil)
	if err != nil {
		t.Fatal(err)
	}
	return allocation
}

func numbered(responseID int32) *wire.AllocateResponse {
	return &wire.AllocateResponse{ResponseId: &responseID}
}

// grantOn grants a container, with a token for its node unless tokenName is empty.
func grantOn(nodeManager *fakeDaemon, tokenName string) *wire.AllocateResponse {
	address := netip.MustParseAddrPort(nodeManager.address)
	node := &wire.NodeId{Host: new(address.Addr().String()), Port: new(int32(address.Port()))}
	response := &wire.AllocateResponse{Granted: []*wire.Container{{Node: node, Token: fakeToken("container")}}}
	if tokenName != "" {
		response.NodeTokens = []*wire.AllocateResponse_NodeToken{{Node: node, Token: fakeToken(tokenName)}}
	}
	return response
}

// wantHeartbeats compares each request as "response id: ask ids, number of releases".
func wantHeartbeats(t *testing.T, resourceManager *fakeDaemon, want ...string) {
	t.Helper()
	var got []string
	for _, call := range resourceManager.recorded() {
		var request wire.AllocateRequest
		if err := call.body.Next(&request); err != nil {
			t.Fatal(err)
		}
		var ids []int64
		for _, ask := range request.GetAsks() {
			ids = append(ids, ask.GetId())
		}
		got = append(got, fmt.Sprintf("%d: %v, %d", request.GetResponseId(), ids, len(request.GetReleases())))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the heartbeats were %q, want %q", got, want)
	}
}

func TestAnUnansweredHeartbeatIsRepeatedUnchanged(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	resourceManager := startDaemon(t, hangUp{}, numbered(1), stall(cancel), numbered(2), numbered(3), numbered(4))
	master := newTestMaster(t, resourceManager)

	allocate(t, master, Ask{ID: 10})
	if _, err := master.Allocate(ctx, []Ask{{ID: 11}}, []ContainerID{{}}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want context.Canceled", err)
	}
	allocate(t, master, Ask{ID: 12})
	allocate(t, master, Ask{ID: 13})
	allocate(t, master)
	wantHeartbeats(t, resourceManager, "0: [10], 0", "0: [10], 0", "1: [11], 1", "1: [11], 1", "2: [12 13], 0",
		"3: [], 0")
}

func TestARefusedHeartbeatIsDropped(t *testing.T) {
	resourceManager := startDaemon(t, numbered(1), exception{"InvalidResourceRequestException", "too large"},
		numbered(2))
	master := newTestMaster(t, resourceManager)
	allocate(t, master)
	_, err := master.Allocate(t.Context(), []Ask{{ID: 10}}, nil)
	wantError(t, err, "too large")
	allocate(t, master, Ask{ID: 11})
	wantHeartbeats(t, resourceManager, "0: [], 0", "1: [10], 0", "1: [11], 0")
}

func TestARolledTokenIsUsedToRedial(t *testing.T) {
	resourceManager := startDaemon(t, &wire.AllocateResponse{MasterToken: fakeToken("second")}, hangUp{}, numbered(2))
	master := newTestMaster(t, resourceManager)
	allocate(t, master)
	allocate(t, master)
	wantCalls(t, resourceManager, "allocate as first", "allocate as first", "allocate as second")
}

func TestNodeTokensAreKeptUntilReplaced(t *testing.T) {
	nodeManager := startDaemon(t, &wire.Empty{}, &wire.Empty{}, &wire.Empty{})
	master := newTestMaster(t,
		startDaemon(t, grantOn(nodeManager, "old"), grantOn(nodeManager, ""), grantOn(nodeManager, "new")))
	for range 3 {
		if err := master.StartContainer(t.Context(), allocate(t, master).Granted[0], runTrue); err != nil {
			t.Fatal(err)
		}
	}
	wantCalls(t, nodeManager, "startContainers as old", "startContainers as old", "startContainers as new")
}

func TestContainersStartWhileAHeartbeatWaits(t *testing.T) {
	const starts = 8
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	waiting := make(chan struct{})
	nodeManager := startDaemon(t, slices.Repeat([]any{&wire.Empty{}}, starts)...)
	master := newTestMaster(t, startDaemon(t, grantOn(nodeManager, "node"), stall(func() { close(waiting) })))
	container := allocate(t, master).Granted[0]

	var heartbeat, starting sync.WaitGroup
	heartbeat.Go(func() {
		if _, err := master.Allocate(ctx, nil, nil); !errors.Is(err, context.Canceled) {
			t.Errorf("the heartbeat ended with %v before the containers had started", err)
		}
	})
	<-waiting
	for range starts {
		starting.Go(func() {
			if err := master.StartContainer(ctx, container, runTrue); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	cancel()
	heartbeat.Wait()
}

func TestANodeManagersRefusalIsReported(t *testing.T) {
	failures := []*wire.ContainerFailure{{Exception: &wire.ContainerFailure_Exception{
		Class:   new("org.apache.hadoop.yarn.exceptions.YarnException"),
		Message: new("Unauthorized. \nThis token is expired."),
	}}}
	nodeManager := startDaemon(t, &wire.StartResponse{Failures: failures}, &wire.StatusesResponse{})
	master := newTestMaster(t, startDaemon(t, grantOn(nodeManager, "node")))
	container := allocate(t, master).Granted[0]
	const want = "on 127.0.0.1: Unauthorized. This token is expired. (YarnException)"
	wantError(t, master.StartContainer(t.Context(), container, runTrue), want)
}

func TestTheEndOfAnAttemptIsRecognised(t *testing.T) {
	for _, class := range []string{"a.ApplicationAttemptNotFoundException", "a.SecretManager$InvalidToken"} {
		master := newTestMaster(t, startDaemon(t, exception{class, "gone"}))
		if _, err := master.Allocate(t.Context(), nil, nil); !errors.Is(err, ErrAttemptOver) {
			t.Errorf("%s gave %v, want ErrAttemptOver", class, err)
		}
	}
}

func TestFinishWaitsUntilTheOutcomeIsRecorded(t *testing.T) {
	resourceManager := startDaemon(t, &wire.FinishResponse{}, &wire.FinishResponse{Unregistered: new(true)})
	if err := newTestMaster(t, resourceManager).
		Finish(t.Context(), FinalFailed, "cause"+strings.Repeat("é", 1<<16)); err != nil {
		t.Fatal(err)
	}
	wantCalls(t, resourceManager, "finishApplicationMaster as first", "finishApplicationMaster as first")
	var request wire.FinishRequest
	if err := resourceManager.recorded()[0].body.Next(&request); err != nil {
		t.Fatal(err)
	}
	if got := request.GetDiagnostics(); !strings.HasPrefix(got, "cause") || len(got) > 64<<10 {
		t.Errorf("sent %d bytes of diagnostics that begin %.10q", len(got), got)
	}
}

func TestLoginsThatCannotWork(t *testing.T) {
	otherMechanism := tokenOffer("auth")
	otherMechanism.Mechanism = new("SCRAM-SHA-256")
	for want, offer := range map[string]*wire.Sasl_Offer{
		"mechanism is SCRAM-SHA-256": otherMechanism,
		"does not accept tokens":     simpleOffer(),
	} {
		master := newTestMaster(t, startDaemonOffering(t, []*wire.Sasl_Offer{offer}))
		_, err := master.Register(t.Context(), "host", 1, "")
		wantError(t, err, want)
	}

	impostor := startDaemon(t, &wire.Empty{})
	master := masterWithToken(t, impostor,
		&wire.Token{Identifier: []byte("first"), Password: []byte("unknown to the server")})
	_, err := master.Register(t.Context(), "host", 1, "")
	wantError(t, err, "did not prove")

	_, err = NewMaster(confFor(impostor.address), &credentials.Credentials{})
	wantError(t, err, "only YARN can start")
}
