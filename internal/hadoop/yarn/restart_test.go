package yarn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

var notRegistered = exception{"a.ApplicationMasterNotRegisteredException", "AM should re-register."}

func registeredMaster(t *testing.T, replies ...any) (*Master, *fakeDaemon) {
	t.Helper()
	resourceManager := startDaemon(t, append([]any{&wire.RegisterResponse{}}, replies...)...)
	master := newTestMaster(t, resourceManager)
	if _, err := master.Register(t.Context(), "host", 1, ""); err != nil {
		t.Fatal(err)
	}
	return master, resourceManager
}

func containerOf(serial, ask int64) *wire.Container {
	return &wire.Container{Id: ContainerID{Serial: serial}.toWire(), AskId: &ask}
}

func completionOf(serial int64) []*wire.ContainerStatus {
	return []*wire.ContainerStatus{{Id: ContainerID{Serial: serial}.toWire()}}
}

// wantLastRequests describes the last calls, in which a cancelled ask has a minus.
func wantLastRequests(t *testing.T, resourceManager *fakeDaemon, want ...string) {
	t.Helper()
	var got []string
	calls := resourceManager.recorded()
	for _, call := range calls[max(0, len(calls)-len(want)):] {
		if call.method != "allocate" {
			got = append(got, call.method)
			continue
		}
		var request wire.AllocateRequest
		if err := call.body.Next(&request); err != nil {
			t.Fatal(err)
		}
		var asks, releases []int64
		for _, ask := range request.GetAsks() {
			asks = append(asks, ask.GetId()*int64(2*ask.GetCount()-1))
		}
		for _, ask := range request.GetPlacedAsks() {
			asks = append(asks, ask.GetId()*int64(2*ask.GetSizing().GetCount()-1))
		}
		for _, id := range request.GetReleases() {
			releases = append(releases, id.GetSerial())
		}
		slices.Sort(releases)
		got = append(got, fmt.Sprintf("%d: ask %v release %v avoid %v",
			request.GetResponseId(), asks, releases, request.GetBlacklist().GetAdditions()))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the last requests were\n%q, want\n%q", got, want)
	}
}

func TestARestartedResourceManagerIsToldTheOpenRequests(t *testing.T) {
	first := &wire.AllocateResponse{
		ResponseId: new(int32(1)), Granted: []*wire.Container{containerOf(7, 1)}, Completed: completionOf(4),
		Rejected: []*wire.AllocateResponse_Rejection{{Ask: &wire.PlacedAsk{Id: new(int64(6))}}},
	}
	master, resourceManager := registeredMaster(t, first, hangUp{}, notRegistered, &wire.RegisterResponse{},
		numbered(1), numbered(2))
	master.Avoid("a:1", true)
	tags := []string{"worker"}
	asks := []Ask{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4, Tags: tags}, {ID: 6, Tags: tags}}
	if _, err := master.Allocate(t.Context(), asks, []ContainerID{{Serial: 4}, {Serial: 5}}); err != nil {
		t.Fatal(err)
	}
	_, err := master.Allocate(t.Context(), []Ask{{ID: 3, Cancel: true}, {ID: 5}}, []ContainerID{{Serial: 7}})
	if err != nil {
		t.Fatal(err)
	}
	allocate(t, master, Ask{ID: 4, Cancel: true})
	wantLastRequests(t, resourceManager,
		"1: ask [-3 5] release [7] avoid []", "registerApplicationMaster", "0: ask [2 5 4] release [5 7] avoid [a a:1]",
		"1: ask [-4] release [] avoid []")
}

func TestAnInterruptedRegistrationLosesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	master, resourceManager := registeredMaster(t, numbered(1), notRegistered, stall(cancel), notRegistered,
		&wire.RegisterResponse{}, numbered(1))
	allocate(t, master, Ask{ID: 1})
	if _, err := master.Allocate(ctx, []Ask{{ID: 2}}, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want context.Canceled", err)
	}
	allocate(t, master, Ask{ID: 3})
	const all = "0: ask [1 2 3] release [] avoid []"
	wantLastRequests(t, resourceManager, all, "registerApplicationMaster", all)
}

func TestAnAskWaitsForALargeNodeToComeBack(t *testing.T) {
	tooLarge := exception{"a.InvalidResourceRequestException", "too large"}
	master, resourceManager := registeredMaster(t, numbered(1), notRegistered, &wire.RegisterResponse{}, tooLarge,
		numbered(1), numbered(2))
	allocate(t, master, Ask{ID: 1})
	allocate(t, master)
	allocate(t, master)
	wantLastRequests(t, resourceManager, "0: ask [1] release [] avoid []", "0: ask [] release [] avoid []",
		"1: ask [1] release [] avoid []")
}

func TestNoContainerIsReportedTwice(t *testing.T) {
	early, own, late, later := containerOf(1, 0), containerOf(2, 0), containerOf(3, 0), containerOf(4, 0)
	master := newTestMaster(t, startDaemon(t,
		&wire.RegisterResponse{Survivors: []*wire.Container{early}},
		&wire.AllocateResponse{Granted: []*wire.Container{own}, Completed: completionOf(9)},
		notRegistered,
		&wire.RegisterResponse{Survivors: []*wire.Container{early, own, late}},
		&wire.AllocateResponse{Survivors: []*wire.Container{late, later}, Completed: completionOf(9)},
	))
	survivors, err := master.Register(t.Context(), "host", 1, "")
	if err != nil {
		t.Fatal(err)
	}
	before, after := allocate(t, master), allocate(t, master)
	var serials []int64
	for _, container := range slices.Concat(survivors, before.Survivors, after.Survivors) {
		serials = append(serials, container.ID.Serial)
	}
	if !slices.Equal(serials, []int64{1, 3, 4}) || len(before.Completed) != 1 || len(after.Completed) != 0 {
		t.Errorf("the survivors were %v, and the completions %v and then %v",
			serials, before.Completed, after.Completed)
	}
}

func TestNodeTokensThatComeWithARegistrationAreKept(t *testing.T) {
	nodeManager := startDaemon(t, &wire.Empty{})
	again := &wire.RegisterResponse{NodeTokens: grantOn(nodeManager, "new").GetNodeTokens()}
	master, _ := registeredMaster(t, grantOn(nodeManager, "old"), notRegistered, again, grantOn(nodeManager, ""))
	allocate(t, master)
	if err := master.StartContainer(t.Context(), allocate(t, master).Granted[0], runTrue); err != nil {
		t.Fatal(err)
	}
	wantCalls(t, nodeManager, "startContainers as new")
}

func TestFinishRegistersAgain(t *testing.T) {
	master, resourceManager := registeredMaster(t, notRegistered, &wire.RegisterResponse{},
		&wire.FinishResponse{Unregistered: new(true)})
	if err := master.Finish(t.Context(), FinalSucceeded, ""); err != nil {
		t.Fatal(err)
	}
	wantLastRequests(t, resourceManager, "finishApplicationMaster", "registerApplicationMaster",
		"finishApplicationMaster")
}
