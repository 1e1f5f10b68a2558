package yarn

import (
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func TestTheBlacklistSurvivesARefusalAndSharesHosts(t *testing.T) {
	resourceManager := startDaemon(t, exception{"YarnException", "no"}, numbered(1), numbered(2), numbered(3),
		numbered(4))
	master := newTestMaster(t, resourceManager)
	master.Avoid("a:1", true)
	master.Avoid("a:2", true)
	_, err := master.Allocate(t.Context(), nil, nil)
	wantError(t, err, "no")
	allocate(t, master)
	allocate(t, master)
	master.Avoid("a:1", false)
	allocate(t, master)
	master.Avoid("a:2", false)
	allocate(t, master)

	var got []string
	for _, call := range resourceManager.recorded() {
		var request wire.AllocateRequest
		if err := call.body.Next(&request); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprintf("+%v -%v",
			request.GetBlacklist().GetAdditions(), request.GetBlacklist().GetRemovals()))
	}
	want := []string{"+[a a:1 a:2] -[]", "+[a a:1 a:2] -[]", "+[] -[]", "+[a a:2] -[a:1]", "+[] -[a a:2]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
