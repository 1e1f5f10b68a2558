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
var roles = map[string]func(*player){
	"run":      (*player).runGPUContainer,
	"release":  (*player).release,
	"cancel":   (*player).cancelAsk,
	"oversize": (*player).askTooMuch,
	"idle":     (*player).idle,
	"place":    (*player).place,
	"avoid":    (*player).avoidNodes,
	"label":    (*player).useLabel,
	"borrow":   (*player).borrowGPUs,
	"reclaim":  (*player).reclaimGPUs,
}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		play(role)
		return
	}
	m.Run()
}

type player struct {
	*yarn.Master
	ctx       context.Context
	creds     *yarn.Credentials
	granted   map[int64]yarn.Container
	completed map[yarn.ContainerID]yarn.Completion
}

func play(role string) {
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
		status, diagnostics := yarn.FinalSucceeded, "played "+role
		if failure := recover(); failure != nil {
			status, diagnostics = yarn.FinalFailed, fmt.Sprint(failure)
		}
		check(master.Finish(context.Background(), status, diagnostics))
	}()
	roles[role](&player{master, ctx, creds, map[int64]yarn.Container{}, map[yarn.ContainerID]yarn.Completion{}})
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

func (p *player) beat(asks []yarn.Ask, release ...yarn.ContainerID) {
	news := must(p.Allocate(p.ctx, asks, release))
	for _, container := range news.Granted {
		p.granted[container.AskID] = container
	}
	for _, completion := range news.Completed {
		p.completed[completion.ID] = completion
	}
}

func (p *player) beatUntil(done func() bool) {
	for !done() {
		time.Sleep(20 * time.Millisecond)
		p.beat(nil)
	}
}

func (p *player) obtain(id int64, resources yarn.Resources) yarn.Container {
	return p.obtainAsk(yarn.Ask{ID: id, Resources: resources})
}

func (p *player) obtainAsk(ask yarn.Ask) yarn.Container {
	p.beat([]yarn.Ask{ask})
	p.beatUntil(func() bool { _, ok := p.granted[ask.ID]; return ok })
	return p.granted[ask.ID]
}

func (p *player) expectExit(container yarn.Container, status int) {
	p.beatUntil(func() bool { _, ok := p.completed[container.ID]; return ok })
	if completion := p.completed[container.ID]; completion.ExitStatus != status {
		log.Panicf("got %+v, want exit status %d", completion, status)
	}
}

func (p *player) runGPUContainer() {
	dir := os.Args[1]
	want := yarn.Resources{MemoryMB: 512, VCores: 2, GPUs: 1}
	container := p.obtain(7, want)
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
		Credentials: p.creds.ForWorkers(),
	}
	check(p.StartContainer(p.ctx, container, launch))
	p.expectExit(container, 42)
}

func (p *player) release() {
	running := p.obtain(0, smallContainer)
	for range 2 { // The second is what a retry after a lost reply looks like.
		check(p.StartContainer(p.ctx, running, yarn.Launch{Args: []string{"sleep", "600"}}))
	}
	p.beat(nil, running.ID)
	p.expectExit(running, yarn.ExitAborted)

	unused := p.obtain(1, smallContainer)
	p.beat(nil, unused.ID)
	p.expectExit(unused, yarn.ExitAborted)

	doomed := p.obtain(2, smallContainer)
	absent := yarn.LocalResource{Name: "absent", URL: "file://" + must(filepath.Abs("absent")), ModTime: time.Now()}
	check(p.StartContainer(p.ctx, doomed, yarn.Launch{Args: []string{"true"}, Files: []yarn.LocalResource{absent}}))
	p.expectExit(doomed, yarn.ExitNeverStarted)
}

// cancelAsk takes every GPU, so that an ask must wait. Were it not withdrawn, it would get the
// GPUs that are then released ahead of a later ask.
func (p *player) cancelAsk() {
	first := p.obtain(0, wholeNode)
	p.obtain(1, wholeNode)
	p.beat([]yarn.Ask{{ID: 2, Resources: wholeNode}})
	p.beat([]yarn.Ask{{ID: 2, Cancel: true}})
	p.beat(nil, first.ID)
	p.obtain(3, wholeNode)
	if container, ok := p.granted[2]; ok {
		log.Panicf("the cancelled ask was granted %+v", container)
	}
}

func (p *player) askTooMuch() {
	_, err := p.Allocate(p.ctx, []yarn.Ask{{ID: 0, Resources: yarn.Resources{MemoryMB: 256, VCores: 1, GPUs: 3}}}, nil)
	if err == nil || errors.Is(err, yarn.ErrUnreachable) || !strings.Contains(err.Error(), yarn.GPUResourceType) ||
		strings.Contains(err.Error(), "\n") {
		log.Panicf("asking for three GPUs gave %v; want a one-line refusal", err)
	}
	p.obtain(1, smallContainer)
}

func (p *player) idle() {
	p.beatUntil(func() bool { return false })
}
