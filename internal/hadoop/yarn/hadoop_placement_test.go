//go:build hadoop

package yarn_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

func placed(id int64, expression string, tags ...string) yarn.Ask {
	return yarn.Ask{ID: id, Resources: smallContainer, Placement: must(yarn.ParsePlacement(expression)), Tags: tags}
}

func (m *testMaster) obtainOn(address string, ask yarn.Ask) {
	if container := m.obtainAsk(ask); container.NodeAddress != address {
		log.Panicf("%+v was granted on %s, want %s", ask, container.NodeAddress, address)
	}
}

func TestHadoopHonoursPlacements(t *testing.T) {
	connect(t).runRole("place")
}

func (m *testMaster) place() {
	first := m.obtainAsk(yarn.Ask{ID: 0, Resources: wholeNode, Tags: []string{"apart", "first"}})
	second := m.obtainAsk(placed(1, "NOTIN,NODE,apart", "apart", "second"))
	if first.NodeAddress == second.NodeAddress || first.Resources != wholeNode {
		log.Panicf("was granted %+v and %+v", first, second)
	}
	m.obtainOn(first.NodeAddress, placed(2, "in,node,first"))
	m.obtainOn(second.NodeAddress, placed(3, "CARDINALITY,NODE,all/second,1,1"))
	m.obtainOn(first.NodeAddress, placed(4, "OR(java=8,11:IN,NODE,app-tag/go-test/first)"))
	m.obtainOn(second.NodeAddress, placed(5, "AND(java!=8,11:IN,RACK,first:NOTIN,NODE,first)"))

	// Neither node will do. Were the ask not withdrawn, it would get the one that is then cleared.
	m.heartbeat([]yarn.Ask{placed(6, "NOTIN,NODE,apart", "apart")})
	m.heartbeat([]yarn.Ask{{ID: 6, Cancel: true}, {ID: 1, Cancel: true}})
	m.heartbeat(nil, first.ID)
	m.obtainOn(first.NodeAddress, placed(7, "NOTIN,NODE,apart", "apart"))
	if container, ok := m.granted[6]; ok {
		log.Panicf("the cancelled ask was granted %+v", container)
	}
}

func TestHadoopAvoidsANode(t *testing.T) {
	s := connect(t)
	nodes := s.nodes()
	s.runRole("avoid", nodes[0].Address, nodes[1].Address)
}

func (m *testMaster) avoidNodes() {
	for turn := range 2 {
		wanted, avoided := os.Args[1+turn], os.Args[2-turn]
		m.Avoid(wanted, false)
		m.Avoid(avoided, true)
		for i := range 4 {
			m.obtainOn(wanted, yarn.Ask{ID: int64(4*turn + i), Resources: smallContainer})
		}
	}
}

func (s sandbox) label(ctx context.Context, address, label string) {
	s.t.Helper()
	if output, err := exec.CommandContext(ctx, "yarn", "rmadmin", "-replaceLabelsOnNode", address+"="+label).
		CombinedOutput(); err != nil {
		s.t.Fatalf("yarn rmadmin: %v\n%s", err, output)
	}
}

func TestHadoopHonoursLabels(t *testing.T) {
	s := connect(t)
	nodes := s.nodes()
	plain, fast := nodes[0].Address, nodes[1].Address
	t.Cleanup(func() { s.label(context.Background(), fast, "") })
	s.label(s.ctx, fast, "fast")

	nodes = s.nodes()
	if len(nodes[0].Labels) != 0 || !slices.Equal(nodes[1].Labels, []string{"fast"}) {
		t.Errorf("the nodes are %+v", nodes)
	}
	s.wantQueue("default", "fast", yarn.Resources{MemoryMB: 8192, VCores: 8, GPUs: 2}, 1)

	submission := s.master("label", fast, plain, fast)
	submission.MasterLabel = "fast"
	s.awaitSuccess(s.submit(submission), "label")

	submission = s.master("label", fast, fast, fast)
	submission.Label = "fast"
	s.awaitSuccess(s.submit(submission), "label")

	submission = s.master("idle")
	submission.Queue, submission.Label = "small", "fast"
	s.wantError(s.Submit(s.ctx, submission), "permission to access")
}

// useLabel is told where it should be, where an ask with no label should go, and which node has one.
func (m *testMaster) useLabel() {
	own, unlabelled, fast := os.Args[1], os.Args[2], os.Args[3]
	if address := os.Getenv("NM_HOST") + ":" + os.Getenv("NM_PORT"); address != own {
		log.Panicf("the master is on %s, want %s", address, own)
	}
	m.obtainOn(unlabelled, yarn.Ask{ID: 0, Resources: smallContainer})
	m.obtainOn(fast, yarn.Ask{ID: 1, Resources: smallContainer, Label: "fast"})
	m.obtainOn(fast, yarn.Ask{ID: 2, Resources: smallContainer, Label: "fast", Tags: []string{"tagged"}})
	for i, expression := range []string{"IN,NODE,tagged", "NOTIN,NODE,absent", "java!=8"} {
		ask := placed(int64(3+i), expression)
		ask.Label = "fast"
		m.obtainOn(fast, ask)
	}
}
