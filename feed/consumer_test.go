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

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/batch/batchtest"
	"github.com/treadle-ml/treadle/internal/split"
	"github.com/treadle-ml/treadle/internal/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testKey = "the key"

// startServices starts one service for each task of a job.
func startServices(t *testing.T, tasks int) []*Service {
	return startTunedServices(t, tasks, defaultSizes)
}

func startTunedServices(t *testing.T, tasks int, tuning sizes) []*Service {
	t.Helper()
	store := storage.New(nil)
	names := make([]string, tasks)
	for i := range names {
		names[i] = fmt.Sprint("worker:", i)
	}
	coordinator := split.NewCoordinator(names, 1, split.ListFrom(store), func(string) {})
	services := make([]*Service, tasks)
	for i := range services {
		service, err := Listen(Config{Key: testKey, Store: store, Peers: coordinator.Member(i), Threads: 2, Warn: func(string) {}})
		if err != nil {
			t.Fatal(err)
		}
		service.sizes = tuning
		ctx, cancel := context.WithCancel(context.Background())
		stopped := make(chan error)
		go func() { stopped <- service.Serve(ctx) }()
		t.Cleanup(func() {
			cancel()
			if err := <-stopped; err != nil {
				t.Error(err)
			}
		})
		services[i] = service
	}
	return services
}

// A consumer does what python/native/client.c does, so that the race detector sees the service.
type consumer struct {
	conn *net.UnixConn
	ring int
}

func connect(service *Service, key string, request wire.Kind, wanted spec) *consumer {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: service.Address(), Net: "unix"})
	if err != nil {
		panic(err)
	}
	if wanted.Object == "" {
		wanted.Object = rand.Text()
	}
	payload, _ := json.Marshal(wanted)
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_ = wire.Write(conn, wire.Frame{Kind: wire.Hello, Number: wire.Version, Payload: []byte(key)})
	_ = wire.Write(conn, wire.Frame{Kind: request, Payload: payload})
	return &consumer{conn, -1}
}

func (c *consumer) close() {
	_, _ = c.conn.Close(), unix.Close(c.ring)
}

// next returns a batch's tensors or, at the end, nil and the service's answer.
func (c *consumer) next() (tensors [][]any, answer string, _ error) {
	header, rights := make([]byte, 16), make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := c.conn.ReadMsgUnix(header, rights); err != nil {
		return nil, "", err
	}
	number, size := binary.LittleEndian.Uint32(header[4:]), binary.LittleEndian.Uint64(header[8:])
	switch kind := wire.Kind(binary.LittleEndian.Uint32(header)); kind {
	case wire.Ring:
		c.ring = int(binary.LittleEndian.Uint32(rights[unix.CmsgLen(0):]))
		return c.next()
	case wire.Batch:
		slot, err := unix.Mmap(c.ring, int64(number+1)<<32, int(size), unix.PROT_READ, unix.MAP_SHARED)
		if err != nil {
			return nil, "", err
		}
		tensors = batchtest.Read(slot)
		return tensors, "", errors.Join(unix.Munmap(slot), wire.Write(c.conn, wire.Frame{Kind: wire.Release, Number: number}))
	default:
		payload := make([]byte, size)
		_, err := io.ReadFull(c.conn, payload)
		if kind != wire.End {
			err = fmt.Errorf("%s: %s", map[wire.Kind]string{wire.Error: "error", wire.DataError: "data error"}[kind], payload)
		}
		return nil, string(payload), err
	}
}

func iterate(service *Service, wanted spec) ([][][]any, error) {
	return connect(service, testKey, wire.Iterate, wanted).rest()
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

func ask(service *Service, key string, request wire.Kind, wanted spec) (string, error) {
	client := connect(service, key, request, wanted)
	defer client.close()
	_, answer, err := client.next()
	return answer, err
}
