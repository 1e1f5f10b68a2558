package am

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/treadle-ml/treadle/am/internal/job"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	"github.com/treadle-ml/treadle/internal/job/history/eventlog"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// simulationVariable makes the test program run as a master, in a process whose cost is apart from the runners'.
const simulationVariable = "TREADLE_SIMULATED_MASTER"

type simulation struct {
	Manifest *jobmanifest.Manifest
	Key      control.Key
	Attempt  int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestMain(m *testing.M) {
	described := os.Getenv(simulationVariable)
	if described == "" {
		os.Exit(m.Run())
	}
	var s simulation
	must(0, json.Unmarshal([]byte(described), &s))
	s.Manifest.Key = s.Key
	master := newMaster(s.Manifest, zap.NewNop())
	master.attempt, master.backend = s.Attempt, unlimitedCluster{master}
	must(0, master.run(context.Background()))
}

// An unlimitedCluster grants every request at once, and leaves it to the test to start the runners.
type unlimitedCluster struct{ *master }

func containerOf(index int64) string {
	return fmt.Sprintf("container_1700000000000_0001_01_%06d", index)
}

func (c unlimitedCluster) request(request job.Request) {
	go c.post(job.Granted{Ask: request.Ask, Container: containerOf(request.Ask - 1), Host: "localhost"})
}

func (unlimitedCluster) start(context.Context, *control.Server) error { return nil }
func (unlimitedCluster) withdraw(job.Withdraw)                        {}
func (unlimitedCluster) avoid(job.Avoid)                              {}
func (unlimitedCluster) launch(string, jobspec.TaskID, []string)      {}
func (unlimitedCluster) release(string)                               {}
func (unlimitedCluster) forget(string)                                {}
func (unlimitedCluster) finish(context.Context, job.Finish) error     { return nil }

// A fleet is a job's runners. Each has a connection of its own, and makes a real runner's calls.
type fleet struct {
	testing.TB
	manifest *jobmanifest.Manifest
	size     int
	attempt  int
	master   *exec.Cmd

	// Each runner is counted once in each of these.
	arrived, started, left sync.WaitGroup
	lifetime, ending       context.Context
	stopRunners, end       context.CancelFunc
	cluster                func(control.Cluster) control.Cluster
}

func newFleet(tb testing.TB, size int) *fleet {
	spec, _, err := jobspec.Build(&jobspec.Flags{
		Executes: "run", Conf: []string{fmt.Sprint("tony.worker.instances=", size)},
	})
	c := &fleet{
		TB:   tb,
		size: size,
		manifest: &jobmanifest.Manifest{
			Spec: must(spec, err), Key: control.NewKey(), Folder: tb.TempDir(), History: tb.TempDir(),
		},
	}
	c.lifetime, c.stopRunners = context.WithCancel(tb.Context())
	c.ending, c.end = context.WithCancel(c.lifetime)
	for _, group := range []*sync.WaitGroup{&c.started, &c.left} {
		group.Add(size)
	}
	var first control.Cluster
	var once sync.Once
	c.cluster = func(told control.Cluster) control.Cluster {
		once.Do(func() { first = told })
		return first
	}
	return c
}

func addressOf(index int) string {
	return fmt.Sprintf("node-%04d.rack-%02d.cluster.example:%d", index*7919%10000, index%97, 32768+index*104729%28000)
}

func (c *fleet) startMaster() {
	c.attempt++
	master := exec.CommandContext(c.Context(), must(os.Executable()))
	master.Env = append(os.Environ(), "NM_HOST=localhost",
		simulationVariable+"="+string(must(json.Marshal(simulation{c.manifest, c.manifest.Key, c.attempt}))))
	master.Stderr, master.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(0, master.Start())
	c.master = master
}

// awaitAll follows the job as its client does, until every task has had an event of a kind.
func (c *fleet) awaitAll(kind history.Kind) {
	store := c.manifest.OpenStore()
	client := must(control.NewClient(control.ClientConfig{Key: c.manifest.Key, RetryTimeout: time.Minute,
		Locate: func(ctx context.Context) (string, error) {
			return c.manifest.PublishedAddress(ctx, store)
		}}))
	defer client.Close()
	for seen, after := 0, (history.Position{}); seen < c.size; {
		for _, event := range must(control.Call(c.Context(), client, control.Follow, after)) {
			after = event.Position
			if event.Kind == kind {
				seen++
			}
		}
	}
}

// startRunners starts the runners in a range, as many at a time as a master launches.
func (c *fleet) startRunners(from, to int) {
	store, turns := c.manifest.OpenStore(), make(chan struct{}, concurrentLaunches)
	for index := from; index < to; index++ {
		turns <- struct{}{}
		c.arrived.Add(1)
		go func() {
			client := must(c.manifest.NewClient(store, "", time.Hour))
			defer client.Close()
			session := control.NewSession(client, control.Runner{
				Task: jobspec.TaskID{Type: jobspec.Worker, Index: index}, Container: containerOf(int64(index)),
			})
			_, err := control.CallInSession(c.Context(), session, control.Print,
				control.Lines{Attempt: 1, Number: 1, Events: []history.Event{{Kind: history.Output, Text: "here"}}})
			<-turns
			c.arrived.Done()
			if err == nil {
				c.sendHeartbeats(index, session)
			}
		}()
	}
	c.arrived.Wait()
}

func (c *fleet) sendHeartbeats(index int, session *control.Session) {
	defer c.left.Done()
	report := control.Report{Address: addressOf(index)}
	var began time.Time
	for ctx := c.ending; c.lifetime.Err() == nil; {
		if report.Run > 0 {
			report.Activity = busyFor(time.Since(began).Seconds())
		}
		response, err := control.CallInSession(ctx, session, control.Heartbeat, report)
		switch desired := response.Desired; {
		case err != nil:
			ctx, report.End = c.lifetime, &control.End{Exit: &history.Exit{}}
		case desired.Leave:
			if report.End == nil {
				c.Errorf("runner %d is told to leave in mid-run", index)
			}
			return
		case desired.Run > report.Run:
			if !bytes.Equal(desired.Cluster, c.cluster(desired.Cluster)) || desired.Run > 1 {
				c.Errorf("runner %d has run %d, or a cluster of its own", index, desired.Run)
			}
			report.Run, began = desired.Run, time.Now()
			c.started.Done()
		}
		report.AckedVersion = max(report.AckedVersion, response.Desired.Version)
	}
}

func busyFor(seconds float64) control.Activity {
	return control.Activity{
		Usage:  history.Usage{PeakMemoryMB: 900, CPUSeconds: seconds, RunnerPeakMemoryMB: 20, PeakVirtualMB: 4000},
		Latest: history.Point{Seconds: seconds, CPUSeconds: seconds, MemoryMB: 920},
	}
}

func peakMiB(pid int) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}

// kill returns the master's CPU time.
func (c *fleet) kill() time.Duration {
	must(0, c.master.Process.Kill())
	_ = c.master.Wait()
	return c.master.ProcessState.UserTime() + c.master.ProcessState.SystemTime()
}

type measurements struct {
	barrier, cpu, adoption, end time.Duration
	peakMiB, adopterPeakMiB     float64
}

// runJob takes a job through its barrier, some heartbeats, the death of its master, and its end.
func (c *fleet) runJob(steady time.Duration) (f measurements) {
	timed := func(steps ...func()) time.Duration {
		began := time.Now()
		for _, step := range steps {
			step()
		}
		return time.Since(began)
	}
	c.startMaster()
	c.awaitAll(history.TaskAllocated)
	c.startRunners(0, c.size-1)
	f.barrier = timed(func() { c.startRunners(c.size-1, c.size) }, c.started.Wait)
	addresses := c.cluster(nil).Addresses()[jobspec.Worker]
	for index := range c.size {
		if addresses[index] != addressOf(index) {
			c.Fatalf("worker:%d is said to be at %s", index, addresses[index])
		}
	}
	time.Sleep(steady)
	f.peakMiB, f.cpu = peakMiB(c.master.Process.Pid), c.kill()
	f.adoption = timed(c.startMaster, func() { c.awaitAll(history.TaskAdopted) })
	f.adopterPeakMiB = peakMiB(c.master.Process.Pid)
	f.end = timed(c.end, func() { must(0, c.master.Wait()) })
	c.stopRunners() // as YARN does with the containers that are left
	c.left.Wait()
	events := must(eventlog.ReadEvents(c.Context(), c.manifest.OpenStore(), c.manifest.History))
	if last := events[len(events)-1]; last.Result != history.Succeeded || last.Attempt != 2 {
		c.Fatalf("the job has ended with %+v", last)
	}
	runs := must(eventlog.Load(c.Context(), c.manifest.OpenStore(), c.manifest.History)).Runs
	sampled := slices.DeleteFunc(runs, func(run history.Run) bool { return len(run.Points) == 0 })
	if len(sampled) != c.size {
		c.Fatalf("%d runs have samples, in a job of %d tasks", len(sampled), c.size)
	}
	return f
}

func TestManyRunnersStartTogetherAndOutliveTheirMaster(t *testing.T) { newFleet(t, 150).runJob(0) }

func BenchmarkRunners(b *testing.B) {
	for _, size := range []int{500, 1000, 2500, 5000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			var f measurements
			for b.Loop() {
				f = newFleet(b, size).runJob(10 * time.Second)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(f.barrier.Seconds(), "barrier-s")
			b.ReportMetric(f.peakMiB, "peak-MiB")
			b.ReportMetric(f.cpu.Seconds(), "cpu-s")
			b.ReportMetric(f.adoption.Seconds(), "adoption-s")
			b.ReportMetric(f.adopterPeakMiB, "adopter-peak-MiB")
			b.ReportMetric(f.end.Seconds(), "end-s")
		})
	}
}
