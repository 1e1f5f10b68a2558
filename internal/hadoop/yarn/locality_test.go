package yarn

import (
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestAnAskForANodeDoesNotSpread(t *testing.T) {
	resourceManager := startDaemon(t, numbered(1))
	node := &Node{Address: "a:1", Rack: "/r"}
	allocate(t, newTestMaster(t, resourceManager), Ask{ID: 7, Node: node}, Ask{ID: 8, Node: node, Cancel: true})

	var request wire.AllocateRequest
	if err := resourceManager.recorded()[0].body.Next(&request); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, ask := range request.GetAsks() {
		got = append(got,
			fmt.Sprint(ask.GetId(), ask.GetCount(), " ", ask.GetLocation(), " ", ask.Label != nil, ask.GetMaySpread()))
	}
	want := []string{
		"7 1 a:1 false true", "7 1 a false true", "7 1 /r false false", "7 1 * true false", "8 0 * false true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
