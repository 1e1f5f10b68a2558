package yarn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func mustParsePlacement(t *testing.T, expression string) *Placement {
	t.Helper()
	placement, err := ParsePlacement(expression)
	if err != nil {
		t.Fatal(err)
	}
	return placement
}

func describeConstraint(constraint *wire.Constraint) string {
	var parts []string
	if composite := constraint.GetComposite(); composite != nil {
		for _, child := range composite.GetChildren() {
			parts = append(parts, describeConstraint(child))
		}
		return fmt.Sprintf("%s(%s)", composite.GetType(), strings.Join(parts, "; "))
	}
	simple := constraint.GetSimple()
	for _, target := range simple.GetTargets() {
		parts = append(parts, fmt.Sprint(target.GetKey(), target.GetValues()))
	}
	rule := fmt.Sprintf("%d..%d", simple.GetMinCount(), simple.GetMaxCount())
	if simple.GetComparison() != wire.Constraint_Simple_NONE {
		rule = simple.GetComparison().String()
	}
	return fmt.Sprintf("%s %s %s", simple.GetScope(), rule, strings.Join(parts, " "))
}

func TestParsePlacement(t *testing.T) {
	for expression, want := range map[string]string{
		"NOTIN,NODE,worker":                    "node 0..0 self[worker]",
		" in , Rack , ps , Chief ,":            "rack 1..2147483647 self[ps] self[Chief]",
		"cardinality,node,a,not-self/b,1,3":    "node 1..3 self[a] not-self[b]",
		"IN,NODE,app-id/application_1_0002/a":  "node 1..2147483647 app-id/application_1_0002[a]",
		"NOTIN,NODE,all/a,app-tag/team/b":      "node 0..0 all[a] app-tag/team[b]",
		"NOTIN,NODE,a=b":                       "node 0..0 self[a=b]",
		"rm.yarn.io/python = 3":                "node EQUAL rm.yarn.io/python[3]",
		"java=8,11":                            "OR(node EQUAL java[8]; node EQUAL java[11])",
		"java!=8,11":                           "AND(node UNEQUAL java[8]; node UNEQUAL java[11])",
		"origin=x":                             "node EQUAL origin[x]",
		"AND(NOTIN,NODE,a)":                    "node 0..0 self[a]",
		"and(OR(os=a:os=b):NOTIN,RACK,worker)": "AND(OR(node EQUAL os[a]; node EQUAL os[b]); rack 0..0 self[worker])",
	} {
		if got := describeConstraint(mustParsePlacement(t, expression).constraint); got != want {
			t.Errorf("%q:\n got %s\nwant %s", expression, got, want)
		}
	}
}

func TestParsePlacementSaysWhatIsWrong(t *testing.T) {
	for expression, want := range map[string]string{
		"":                           "expected IN, NOTIN",
		"NOT_IN,NODE,a":              `but found "NOT_IN,NODE,a"`,
		"NOTIN":                      "a scope and a tag must follow",
		"NOTIN,NODE":                 "a scope and a tag must follow",
		"IN,HOST,a":                  `NODE or RACK, not "HOST"`,
		"IN,NODE,other/a":            `the namespace of "other/a"`,
		"IN,NODE,app-id/a":           `the namespace of "app-id/a"`,
		"IN,NODE,all/":               "a tag must follow",
		"IN,NODE,a:NOTIN,NODE,b":     "join expressions with AND",
		"CARDINALITY,NODE,a,1":       "needs a scope, a tag, a minimum and a maximum",
		"CARDINALITY,NODE,a,b,1":     "not b,1",
		"CARDINALITY,NODE,a,2,1":     "not 2,1",
		"java=":                      "java= needs a value",
		"java==8":                    "NAME=VALUE",
		"AND()":                      `but found ""`,
		"AND(a=b":                    "brackets",
		"AND(OR(a=b:c=d)":            "brackets",
		"AND(a=b):OR(c=d)":           "brackets",
		"worker(3),NOTIN,NODE,other": "brackets",
	} {
		t.Run(expression, func(t *testing.T) {
			_, err := ParsePlacement(expression)
			wantError(t, err, want)
		})
	}
}

func TestALabelDoesNotChangeASharedPlacement(t *testing.T) {
	placement := mustParsePlacement(t, "NOTIN,NODE,a")
	for _, label := range []string{"fast", "slow"} {
		want := "node 0..0 self[a] yarn_node_partition/[" + label + "]"
		if got := describeConstraint(placement.inPartition(label)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAPlacedAskAlwaysHasATag(t *testing.T) {
	if tags := (Ask{Placement: mustParsePlacement(t, "a=b")}).toPlacedWire().GetTags(); len(tags) != 1 {
		t.Errorf("the tags are %q", tags)
	}
}

func TestALabelWithACompositePlacementIsRefused(t *testing.T) {
	resourceManager := startDaemon(t)
	ask := Ask{Label: "fast", Placement: mustParsePlacement(t, "OR(a=b:c=d)")}
	_, err := newTestMaster(t, resourceManager).Allocate(t.Context(), []Ask{ask}, nil)
	wantError(t, err, `cannot combine the node label "fast" with the placement "OR(a=b:c=d)"`)
	wantCalls(t, resourceManager)
}

func TestARefusedPlacementNamesTheSettingAndCanBeCancelled(t *testing.T) {
	refusal := exception{
		"YarnException", "however the configured scheduler=FairScheduler cannot handle placement constraints",
	}
	resourceManager := startDaemon(t, refusal, numbered(1))
	master := newTestMaster(t, resourceManager)
	_, err := master.Allocate(t.Context(), []Ask{{ID: 10, Tags: []string{"a"}}}, nil)
	wantError(t, err, "yarn.resourcemanager.placement-constraints.handler")
	// Only a plain cancellation would get through.
	allocate(t, master, Ask{ID: 10, Tags: []string{"a"}, Cancel: true})
	wantHeartbeats(t, resourceManager, "0: [], 0", "0: [10], 0")
}

func TestARejectedAskIsReported(t *testing.T) {
	rejection := &wire.AllocateResponse_Rejection{Ask: &wire.PlacedAsk{Id: new(int64(7))}}
	allocation := allocate(t, newTestMaster(t,
		startDaemon(t, &wire.AllocateResponse{Rejected: []*wire.AllocateResponse_Rejection{rejection}})))
	if len(allocation.Rejected) != 1 || allocation.Rejected[0] != 7 || allocation.Headroom != nil {
		t.Errorf("got %+v", allocation)
	}
}
