package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/backends"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
	"github.com/treadle-ml/treadle/internal/storage/storagetest/farbucket"
)

const mib = 1 << 20

var largeObject = sync.OnceValue(func() []byte { return storagetest.RandomBytes(1, 48*mib+123) })

type farStore struct {
	*storage.Store
	*farbucket.Server
	content     []byte
	file        *storage.File
	disconnects func()
}

// newFarStore has one large object. It checks in the end that nothing is held for it.
func newFarStore(t *testing.T, scheme string, intercept func(r *http.Request, from int64) (cuts bool)) farStore {
	far := farStore{Server: &farbucket.Server{}, content: largeObject()}
	if intercept != nil {
		far.Intercept = func(r *http.Request, _ string, from, _ int64) bool { return intercept(r, from) }
	}
	far.Put("large", far.content)
	far.disconnects = storagetest.ServeFarBucket(t, far.Server).CloseClientConnections
	far.Store = storagetest.OnLoopback(t, backends.NewStore(nil))
	listed, err := far.Stat(t.Context(), scheme+"://bucket/large")
	storagetest.Must(t, err)
	far.file = far.File(listed.Path, storage.Pin{Version: listed.Version()})
	far.TakeTraffic()
	t.Cleanup(func() {
		if held, parts := far.settle(t); held != 0 || parts != 0 {
			t.Errorf("%d bytes are still held, in %d parts", held, parts)
		}
	})
	return far
}

// settle waits until no request is under way.
func (f farStore) settle(t *testing.T) (held int64, parts int) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		held, parts, requests := f.Prefetched(context.Background())
		if requests == 0 {
			return held, parts
		} else if time.Now().After(deadline) {
			t.Fatalf("%d requests do not end", requests)
		}
	}
}

func (f farStore) open(t *testing.T, offset, expected int64) io.ReadCloser {
	stream, err := f.file.OpenAt(t.Context(), offset, expected)
	storagetest.Must(t, err)
	t.Cleanup(func() { storagetest.Must(t, stream.Close()) })
	return stream
}

func (f farStore) check(t *testing.T, stream io.Reader, from, to int64) {
	t.Helper()
	got := make([]byte, to-from)
	if _, err := io.ReadFull(stream, got); err != nil || !bytes.Equal(got, f.content[from:to]) {
		t.Errorf("the bytes from %d to %d are wrong: %v", from, to, err)
	}
}

func TestAnObjectComesInPartsSideBySideAndOnce(t *testing.T) {
	for _, scheme := range []string{"s3", "gs"} {
		var gate storagetest.Gate
		gate.Close(16)
		far := newFarStore(t, scheme, func(_ *http.Request, from int64) bool {
			if from >= 24*mib {
				gate.Pass(t)
			}
			return false
		})
		stream, err := far.Open(t.Context(), scheme+"://bucket/large")
		storagetest.Must(t, err)
		got, err := io.ReadAll(stream)
		if traffic := far.TakeTraffic(); errors.Join(err, stream.Close()) != nil || !bytes.Equal(got, far.content) ||
			traffic.Bytes != int64(len(got)) {
			t.Errorf("%s: got %d bytes with %+v, %v", scheme, len(got), traffic, err)
		}
	}
}

func TestFetchingAheadStopsWhereTheReaderDoes(t *testing.T) {
	for name, test := range map[string]struct{ expected, announced, read, most int64 }{
		"as expected":         {expected: 9*mib + 5, read: 9*mib + 5, most: 9*mib + 5},
		"one record more":     {expected: 9 * mib, read: 9*mib + 100, most: 9*mib + storage.FirstExtraRange},
		"as announced":        {announced: 12*mib + 7, read: 12*mib + 7, most: 12*mib + 7},
		"on into the next":    {expected: 3 * mib, announced: 20 * mib, read: 20 * mib, most: 20 * mib},
		"only a file's start": {read: 1000, most: mib},
	} {
		const from = 1234
		far := newFarStore(t, "s3", nil)
		release := far.file.Prefetch(t.Context(), storage.Extent{From: from, To: from + test.announced})
		stream := far.open(t, from, test.expected)
		far.check(t, stream, from, from+test.read)
		far.settle(t)
		if traffic := far.TakeTraffic(); traffic.Bytes > test.most {
			t.Errorf("%s: %+v", name, traffic)
		}
		storagetest.Must(t, stream.Close())
		release()
	}
}

func TestReadersThatPauseHoldBoundedMemoryAndStopNoOther(t *testing.T) {
	far := newFarStore(t, "gs", nil)
	size := int64(len(far.content))
	var paused []io.Reader
	for range 3 {
		paused = append(paused, far.open(t, 0, 0))
		far.check(t, paused[len(paused)-1], 0, 12*mib)
		if held, _ := far.settle(t); held > storage.PrefetchBytes || held < storage.PrefetchBytes/2 {
			t.Errorf("%d bytes are held", held)
		}
	}
	far.disconnects()
	for i := range paused {
		far.check(t, paused[len(paused)-1-i], 12*mib, size)
	}
}

func TestPartsResumeAfterFaults(t *testing.T) {
	var requests atomic.Int64
	far := newFarStore(t, "s3", func(*http.Request, int64) bool { return requests.Add(1)%3 == 0 })
	far.check(t, far.open(t, 5, 0), 5, 20*mib)
}

func TestPartsAreOfOneVersion(t *testing.T) {
	for _, isListed := range []bool{true, false} {
		far := newFarStore(t, "s3", nil)
		if !isListed {
			far.file = far.File("s3://bucket/large", storage.Pin{})
		}
		stream := far.open(t, 0, 0)
		far.check(t, stream, 0, 3*mib)
		far.Put("large", make([]byte, len(far.content)))
		if rest, err := io.ReadAll(stream); !bytes.HasPrefix(far.content[3*mib:], rest) ||
			!errors.Is(err, storage.ErrChanged) {
			t.Errorf("got %d bytes, %v", len(rest), err)
		}
	}
}

func TestAPartOfAnOldVersionDoesNotHideTheNew(t *testing.T) {
	far := newFarStore(t, "gs", nil)
	defer far.file.Prefetch(t.Context(), storage.Extent{To: 100, IsKept: true})()
	far.settle(t)
	far.content = []byte("new")
	far.Put("large", far.content)
	far.file = far.File("gs://bucket/large", storage.Pin{})
	far.check(t, far.open(t, 0, 0), 0, 3)
}

func TestCancellingEndsEveryRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var stalled atomic.Int64
	far := newFarStore(t, "s3", func(r *http.Request, from int64) bool {
		if from >= 8*mib {
			if stalled.Add(1) == 8 {
				cancel()
			}
			<-r.Context().Done() // or else the server could not be closed
		}
		return false
	})
	stream, err := far.file.OpenAt(ctx, 0, 0)
	storagetest.Must(t, err)
	if _, err := io.Copy(io.Discard, stream); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	storagetest.Must(t, stream.Close())
}

func TestAnyMixOfReadsAndAnnouncementsGivesTheRightBytes(t *testing.T) {
	far := newFarStore(t, "gs", nil)
	size := int64(len(far.content))
	var readers sync.WaitGroup
	for seed := range uint64(6) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			length := func() int64 { return random.Int64N(1 << (8 + random.IntN(16))) }
			for range 25 {
				from := random.Int64N(size)
				near := max(from-length(), 0)
				extent := storage.Extent{From: near, To: min(from+length(), size), IsKept: random.IntN(4) == 0}
				defer far.file.Prefetch(t.Context(), extent)()
				stream, err := far.file.OpenAt(t.Context(), from, length()*random.Int64N(2))
				if err == nil {
					far.check(t, stream, from, min(from+length(), size))
					err = stream.Close()
				}
				if err != nil {
					t.Error(fmt.Errorf("seed %d: %w", seed, err))
				}
			}
		})
	}
	readers.Wait()
}
