package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// CheckRange reads a range through a file's ReaderAt, and compares it with that part of the content. It may be called
// from any goroutine.
func CheckRange(t *testing.T, file *storage.File, content []byte, offset, length int) {
	t.Helper()
	got, want := make([]byte, length), content[min(offset, len(content)):min(offset+length, len(content))]
	n, err := file.ReaderAt(t.Context()).ReadAt(got, int64(offset))
	if !bytes.Equal(got[:n], want) || n == length && err != nil || n < length && !errors.Is(err, io.EOF) {
		t.Errorf("%d bytes from %d, of %d: got %d, %v", length, offset, len(content), n, err)
	}
}

// CountTraffic counts the bytes that a new store receives. On HDFS, it counts only those from DataNodes.
func CountTraffic(store *storage.Store) *atomic.Int64 {
	traffic, dial := new(atomic.Int64), store.Network.Dial
	store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return countedConn{conn, traffic}, nil
	}
	return traffic
}

type countedConn struct {
	net.Conn
	traffic *atomic.Int64
}

func (c countedConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	c.traffic.Add(int64(n))
	return n, err
}

func checkRanges(t *testing.T, store *storage.Store, name string) {
	const size = 1<<20 + 77
	content := RandomBytes(40, size)

	t.Run("a File does nothing until it is read", func(t *testing.T) {
		file := store.File(name, storage.Pin{})
		if _, err := file.OpenAt(t.Context(), 0, 0); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
		Must(t, store.WriteFile(t.Context(), name, content))
		CheckRange(t, file, content, 5, 10)
		if _, err := file.ReaderAt(t.Context()).ReadAt(make([]byte, 1), -1); err == nil {
			t.Error("a negative offset was taken")
		}
	})

	t.Run("a File gives any ranges at once", func(t *testing.T) {
		for _, pin := range []storage.Pin{{}, PinOf(t, store, name)} {
			file := store.File(name, pin)
			var readers sync.WaitGroup
			// HDFS has a checksum for every 512 bytes, and sends 64 KiB in a packet.
			for _, offset := range []int{size + 1, size, size - 1, 0, 511, 512, 64<<10 - 1} {
				readers.Go(func() {
					for _, length := range []int{0, 1, 513, 400 << 10, size} {
						CheckRange(t, file, content, offset, length)
					}
				})
			}
			readers.Wait()
		}
	})

	t.Run("a File outlives the context of a read", func(t *testing.T) {
		file := store.File(name, storage.Pin{})
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := file.OpenAt(ctx, 0, 100)
		Must(t, err)
		cancel()
		if _, err := io.ReadAll(stream); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		Must(t, stream.Close())
		CheckRange(t, file, content, 100, 1000)
	})

	t.Run("a File keeps to its version, and a new File sees another at once", func(t *testing.T) {
		for _, replacement := range [][]byte{RandomBytes(41, size), RandomBytes(41, size+1), content[:100], nil} {
			Must(t, store.WriteFile(t.Context(), name, content))
			pin := PinOf(t, store, name)
			files := []*storage.File{store.File(name, storage.Pin{}), store.File(name, pin)}
			for _, file := range files {
				CheckRange(t, file, content, 0, 100)
			}
			Must(t, store.WriteFile(t.Context(), name, replacement))
			for _, file := range files {
				got := make([]byte, 1000)
				n, err := file.ReaderAt(t.Context()).ReadAt(got, 500)
				if !bytes.Equal(got[:n], content[500:500+n]) || n < len(got) && !errors.Is(err, storage.ErrChanged) {
					t.Errorf("replaced by %d bytes: got %d, %v", len(replacement), n, err)
				}
			}
			_, err := store.File(name, pin).OpenAt(t.Context(), 500, 1000)
			if _, isChange := errors.AsType[*storage.ChangeError](err); !isChange {
				t.Errorf("replaced by %d bytes: got %v", len(replacement), err)
			}
			CheckRange(t, store.File(name, storage.Pin{}), replacement, 50, 1000)
		}
	})
	Must(t, store.Remove(t.Context(), name))
}

// checkRangeTraffic watches a remote back end's connections. The other store reaches the server directly.
func checkRangeTraffic(t *testing.T, direct *storage.Store, newStore func() *storage.Store, name string) {
	const length = 400 << 10
	content := RandomBytes(42, 8*length)
	Must(t, direct.WriteFile(t.Context(), name, content))

	t.Run("a range fetches only its bytes", func(t *testing.T) {
		store := OnLoopback(t, newStore())
		traffic, file := CountTraffic(store), store.File(name, storage.Pin{})
		for _, length := range []int{1000, length, 1000} {
			traffic.Store(0)
			CheckRange(t, file, content, 12345, length)
			if got := int(traffic.Load()); got > length+length/50+4096 {
				t.Errorf("%d bytes came for %d", got, length)
			}
		}
	})

	t.Run("a range resumes after a cut", func(t *testing.T) {
		store, proxy := OnLoopback(t, newStore()), startFaultyProxy(t, cut, 2)
		store.Network.Dial = proxy.dial
		file := store.File(name, storage.Pin{})
		CheckRange(t, file, content, 0, 1)
		CheckRange(t, file, content, 7, 3*faultBytes)
		if len(proxy.injected) != 2 {
			t.Errorf("there were %d faults", len(proxy.injected))
		}
	})

	t.Run("a stalled range holds up no other", func(t *testing.T) {
		store, proxy := OnLoopback(t, newStore()), startFaultyProxy(t, stall, 1)
		store.Network = storage.Network{Dial: proxy.dial, IdleTimeout: time.Hour}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reader, stalled := store.File(name, storage.Pin{}).ReaderAt(ctx), make(chan error, 1)
		go func() {
			_, err := reader.ReadAt(make([]byte, length), 0)
			stalled <- err
		}()
		select {
		case <-proxy.injected:
		case err := <-stalled:
			t.Fatalf("it did not stall: %v", err)
		}
		got := make([]byte, length)
		if _, err := reader.ReadAt(got, length); !bytes.Equal(got, content[length:2*length]) || err != nil {
			t.Errorf("got other bytes, %v", err)
		}
		cancel()
		if err := <-stalled; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	Must(t, direct.Remove(t.Context(), name))
}
