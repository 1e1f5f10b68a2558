package feed

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/shm"
	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/data/feedhost"
	"github.com/treadle-ml/treadle/internal/shard"
	"github.com/treadle-ml/treadle/internal/shard/partcount"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testKey = "the key"

// startServices starts one service for each task of a job.
func startServices(t *testing.T, tasks int) []*Service {
	return startTunedServices(t, tasks, defaultSizes)
}

func startTunedServices(t *testing.T, tasks int, tuning sizes) []*Service {
	return startJob(t, tasks, tuning).services
}

// A testJob is what a master and its runners hold.
type testJob struct {
	services    []*Service
	coordinator *shard.Coordinator
	warnings    chan string
	partCounts  *partcount.Tracker
}

func (j testJob) stop() {
	j.coordinator.Drain()
	for _, service := range j.services {
		service.Drain()
	}
}

func startJob(t *testing.T, tasks int, tuning sizes) testJob {
	t.Helper()
	return startJobOn(t, local.NewStore(), tasks, tuning)
}

func startJobOn(t *testing.T, store *storage.Store, tasks int, tuning sizes) testJob {
	t.Helper()
	warnings := make(chan string, 1000)
	warn := func(message string) { warnings <- message }
	names := make([]string, tasks)
	for i := range names {
		names[i] = fmt.Sprint("worker:", i)
	}
	partCounts := new(partcount.Tracker)
	coordinator := shard.New(shard.Config{
		Store: store, Tasks: names, Job: rand.Text(), Seed: 1, Warn: warn,
		OnPartCount: func(count partcount.Count) { partCounts.Add(count) },
	})
	t.Cleanup(coordinator.Close)
	services := make([]*Service, tasks)
	for i := range services {
		host := testRunner{warn, store, coordinator.Task(i)}
		service, err := Listen(Config{Key: testKey, Host: host, Threads: 2})
		if err != nil {
			t.Fatal(err)
		}
		service.sizes = tuning
		serve(t, service)
		services[i] = service
	}
	return testJob{services, coordinator, warnings, partCounts}
}

// A testRunner is the host of one task's service.
type testRunner struct {
	WarnFunc
	store  *storage.Store
	source shard.Source
}

var _ feedhost.Runner = testRunner{}

func (r testRunner) Store() *storage.Store { return r.store }

func (r testRunner) Source() shard.Source { return r.source }

func (testRunner) NotePartCount(partcount.Count) {}

// serve runs a service until the end of the test.
func serve(t *testing.T, service *Service) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- service.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until", what)
		}
	}
}

// stateOf returns the state of a Feed that has been used recently.
func (s *Service) stateOf(request *spec) *feedState {
	defer s.feeds.release(request.Object)
	return s.feeds.acquire(request.Object)
}

// A consumer does what python/native/client.c does, so that the race detector sees the service.
type consumer struct {
	conn *net.UnixConn
	ring int
	// counters is the start of the ring, and last the latest batch.
	counters, last []byte
}

func connect(service *Service, key string, frameKind wire.Kind, request spec) *consumer {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: service.Address(), Net: "unix"})
	if err != nil {
		panic(err)
	}
	if request.Object == "" {
		request.Object = rand.Text()
	}
	payload, _ := json.Marshal(request)
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_ = wire.Write(conn, wire.Frame{Kind: wire.Hello, Number: wire.Version, Payload: []byte(key)})
	_ = wire.Write(conn, wire.Frame{Kind: frameKind, Payload: payload})
	return &consumer{conn: conn, ring: -1}
}

func (c *consumer) close() {
	_, _, _ = c.conn.Close(), unix.Close(c.ring), unix.Munmap(c.counters)
	c.ring, c.counters = -1, nil
}

func (c *consumer) count() *shm.Counters { return (*shm.Counters)(unsafe.Pointer(&c.counters[0])) }

// next returns a batch's tensors or, at the end, nil and the service's answer.
func (c *consumer) next() (tensors [][]any, answer string, _ error) {
	if c.counters != nil {
		c.count().Passed.Store(c.count().Batches.Load())
	}
	header, rights := make([]byte, 16), make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := c.conn.ReadMsgUnix(header, rights); err != nil {
		return nil, "", err
	}
	number, size := binary.LittleEndian.Uint32(header[4:]), binary.LittleEndian.Uint64(header[8:])
	switch kind := wire.Kind(binary.LittleEndian.Uint32(header)); kind {
	case wire.Ring:
		c.ring = int(binary.LittleEndian.Uint32(rights[unix.CmsgLen(0):]))
		var err error
		c.counters, err = unix.Mmap(c.ring, 0, int(unsafe.Sizeof(shm.Counters{})), unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_SHARED)
		if err != nil {
			return nil, "", err
		}
		return c.next()
	case wire.Batch:
		slot, err := unix.Mmap(c.ring, int64(number+1)<<32, int(size), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return nil, "", err
		}
		tensors, c.last = batchtest.Read(slot), append(c.last[:0], slot[:binary.LittleEndian.Uint64(slot)]...)
		c.count().Batches.Add(1)
		c.count().Rows.Add(uint64(binary.LittleEndian.Uint32(slot[8:]) - binary.LittleEndian.Uint32(slot[12:])))
		return tensors, "", errors.Join(unix.Munmap(slot),
			wire.Write(c.conn, wire.Frame{Kind: wire.Release, Number: number}))
	default:
		payload := make([]byte, size)
		_, err := io.ReadFull(c.conn, payload)
		if kind != wire.End {
			err = fmt.Errorf("%s: %s", map[wire.Kind]string{wire.Error: "error", wire.DataError: "data error"}[kind],
				payload)
		}
		return nil, string(payload), err
	}
}

func iterate(service *Service, request spec) ([][][]any, error) {
	return connect(service, testKey, wire.Iterate, request).rest()
}

func (c *consumer) rest() (batches [][][]any, _ error) {
	defer c.close()
	for {
		tensors, _, err := c.next()
		if tensors == nil {
			return batches, err
		}
		batches = append(batches, tensors)
	}
}

func ask(service *Service, key string, frameKind wire.Kind, request spec) (string, error) {
	client := connect(service, key, frameKind, request)
	defer client.close()
	_, answer, err := client.next()
	return answer, err
}
