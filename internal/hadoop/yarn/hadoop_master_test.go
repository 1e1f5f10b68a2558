//go:build hadoop

package yarn_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
)

const (
	roleVariable = "TEST_MASTER_ROLE"
	jobSecret    = "the job's secret"
)

// The roles in which YARN runs this test binary as an application master. A role fails by
// panicking, and its message reaches the test as the application's diagnostics.
var roles = map[string]func(*testMaster){
	"run":      (*testMaster).runGPUContainer,
	"release":  (*testMaster).release,
	"cancel":   (*testMaster).cancelAsk,
	"oversize": (*testMaster).askTooMuch,
	"idle":     (*testMaster).idle,
	"place":    (*testMaster).place,
	"avoid":    (*testMaster).avoidNodes,
	"label":    (*testMaster).useLabel,
	"borrow":   (*testMaster).borrowGPUs,
	"reclaim":  (*testMaster).reclaimGPUs,
}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		runAsMaster(role)
		return
	}
	m.Run()
}

type testMaster struct {
	*yarn.Master
	ctx       context.Context
	creds     *credentials.Credentials
	granted   map[int64]yarn.Container
	completed map[yarn.ContainerID]yarn.Completion
}

func runAsMaster(role string) {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout/2)
	defer cancel()
	creds := must(credentials.ReadFile(os.Getenv(credentials.FileVariable)))
	master := must(yarn.NewMaster(must(loadConf(os.Getenv("HADOOP_CONF_DIR"))), creds))
	defer master.Close()
	for range 2 { // The second is what a retry after a lost reply looks like.
		_, err := master.Register(ctx, "127.0.0.1", 1, "")
		check(err)
	}
	defer func() {
		status, diagnostics := yarn.FinalSucceeded, "ran "+role
		if failure := recover(); failure != nil {
			status, diagnostics = yarn.FinalFailed, fmt.Sprint(failure)
		}
		check(master.Finish(context.Background(), status, diagnostics))
	}()
	roles[role](&testMaster{master, ctx, creds, map[int64]yarn.Container{}, map[yarn.ContainerID]yarn.Completion{}})
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func localFile(name, path string) (yarn.LocalResource, error) {
	info, err := os.Stat(path)
	if err != nil {
		return yarn.LocalResource{}, err
	}
	return yarn.LocalResource{Name: name, URL: "file://" + path, Size: info.Size(), ModTime: info.ModTime()}, nil
}

func (m *testMaster) heartbeat(asks []yarn.Ask, release ...yarn.ContainerID) {
	allocation := must(m.Allocate(m.ctx, asks, release))
	for _, container := range allocation.Granted {
		m.granted[container.AskID] = container
	}
	for _, completion := range allocation.Completed {
		m.completed[completion.ID] = completion
	}
}

func (m *testMaster) heartbeatUntil(done func() bool) {
	for !done() {
		time.Sleep(20 * time.Millisecond)
		m.heartbeat(nil)
	}
}

func (m *testMaster) obtain(id int64, resources yarn.Resources) yarn.Container {
	return m.obtainAsk(yarn.Ask{ID: id, Resources: resources})
}

func (m *testMaster) obtainAsk(ask yarn.Ask) yarn.Container {
	m.heartbeat([]yarn.Ask{ask})
	m.heartbeatUntil(func() bool { _, ok := m.granted[ask.ID]; return ok })
	return m.granted[ask.ID]
}

func (m *testMaster) expectExit(container yarn.Container, status int) {
	m.heartbeatUntil(func() bool { _, ok := m.completed[container.ID]; return ok })
	if completion := m.completed[container.ID]; completion.ExitStatus != status {
		log.Panicf("got %+v, want exit status %d", completion, status)
	}
}

func (m *testMaster) runGPUContainer() {
	dir := os.Args[1]
	want := yarn.Resources{MemoryMB: 512, VCores: 2, GPUs: 1}
	container := m.obtain(7, want)
	self := must(yarn.ParseContainerID(os.Getenv("CONTAINER_ID")))
	if container.Resources != want || container.ID.Application != self.Application || container.ID.Attempt != 1 ||
		!strings.HasPrefix(container.HTTPAddress, container.Host+":") {
		log.Panicf("%s was granted %+v", self, container)
	}
	archive := must(localFile("nested/an archive", filepath.Join(dir, "files.tar.gz")))
	archive.Archive, archive.Cached = true, true
	const script = `
		printf '%s\0' "$@" >"$OUT/args.seen"
		printf %s "$AWKWARD" >"$OUT/env.seen"
		cp "nested/an archive/member" "$OUT/member.seen"
		cp "$HADOOP_TOKEN_FILE_LOCATION" "$OUT/tokens.seen"
		echo said on stdout
		exit 42`
	launch := yarn.Launch{
		Files:       []yarn.LocalResource{archive},
		Args:        append([]string{"bash", "-ec", script, "bash"}, yarn.AwkwardWords...),
		Env:         map[string]string{"OUT": dir, "AWKWARD": strings.Join(yarn.AwkwardWords, " ")},
		Stdout:      "task.out",
		Credentials: m.creds.ForWorkers(),
	}
	check(m.StartContainer(m.ctx, container, launch))
	m.expectExit(container, 42)
}

func (m *testMaster) release() {
	running := m.obtain(0, smallContainer)
	for range 2 { // The second is what a retry after a lost reply looks like.
		check(m.StartContainer(m.ctx, running, yarn.Launch{Args: []string{"sleep", "600"}}))
	}
	m.heartbeat(nil, running.ID)
	m.expectExit(running, yarn.ExitAborted)

	unused := m.obtain(1, smallContainer)
	m.heartbeat(nil, unused.ID)
	m.expectExit(unused, yarn.ExitAborted)

	doomed := m.obtain(2, smallContainer)
	absent := yarn.LocalResource{Name: "absent", URL: "file://" + must(filepath.Abs("absent")), ModTime: time.Now()}
	check(m.StartContainer(m.ctx, doomed, yarn.Launch{Args: []string{"true"}, Files: []yarn.LocalResource{absent}}))
	m.expectExit(doomed, yarn.ExitNeverStarted)
}

// cancelAsk takes every GPU, so that an ask must wait. Were it not withdrawn, it would get the
// GPUs that are then released ahead of a later ask.
func (m *testMaster) cancelAsk() {
	first := m.obtain(0, wholeNode)
	m.obtain(1, wholeNode)
	m.heartbeat([]yarn.Ask{{ID: 2, Resources: wholeNode}})
	m.heartbeat([]yarn.Ask{{ID: 2, Cancel: true}})
	m.heartbeat(nil, first.ID)
	m.obtain(3, wholeNode)
	if container, ok := m.granted[2]; ok {
		log.Panicf("the cancelled ask was granted %+v", container)
	}
}

func (m *testMaster) askTooMuch() {
	_, err := m.Allocate(m.ctx, []yarn.Ask{{ID: 0, Resources: yarn.Resources{MemoryMB: 256, VCores: 1, GPUs: 3}}}, nil)
	if err == nil || errors.Is(err, yarn.ErrUnreachable) || !strings.Contains(err.Error(), yarn.GPUResourceType) ||
		strings.Contains(err.Error(), "\n") {
		log.Panicf("asking for three GPUs gave %v; want a one-line refusal", err)
	}
	m.obtain(1, smallContainer)
}

func (m *testMaster) idle() {
	m.heartbeatUntil(func() bool { return false })
}
