package feed

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/treadle-ml/treadle/feed/internal/wire"
	"github.com/treadle-ml/treadle/internal/data/metrics"
	"github.com/treadle-ml/treadle/internal/shard/core"
)

// startForgetfulService returns a task's service whose limits a few Feeds reach.
func startForgetfulService(t *testing.T, states, records int) *Service {
	service := startServices(t, 1)[0]
	service.feeds = newFeedTable(func(string) {}, states, records)
	service.sharedNumbers[core.Rank{}], service.localNumbers = newNumbering(records), newNumbering(records)
	return service
}

// awaitIdle waits until the service has noticed that every consumer has hung up.
func awaitIdle(t *testing.T, table *feedTable) {
	t.Helper()
	waitUntil(t, "no Feed has a connection", func() bool {
		table.mu.Lock()
		defer table.mu.Unlock()
		return len(table.states) == len(table.idle)
	})
}

func rowsInStats(t *testing.T, service *Service, request spec) uint64 {
	t.Helper()
	var stats statistics
	answer, err := ask(service, testKey, wire.Stats, request)
	if err != nil || json.Unmarshal([]byte(answer), &stats) != nil {
		t.Fatalf("got %q, %v", answer, err)
	}
	return stats.Rows
}

func TestThousandsOfFeedsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	const feeds, rows, states, records = 2000, 3, 4, 16
	service, request := startForgetfulService(t, states, records), writeParts(t, rows)
	training := request
	training.Object = "training"
	mustIterate(t, service, training)
	mustIterate(t, service, training)
	for i := range feeds {
		request.Object, request.Name = fmt.Sprint("object ", i), fmt.Sprint("name ", i)
		request.Shard = i%2 == 0
		if ids := mustIterate(t, service, request); !isCounting(ids, rows, 1) {
			t.Fatalf("feed %d gave %v", i, ids)
		}
	}
	awaitIdle(t, service.feeds)

	table := service.feeds
	held := []int{
		len(table.states), len(table.retired[recordClass{}].entries),
		len(table.retired[recordClass{isShared: true}].entries),
		len(table.retired[recordClass{isShared: true, isReused: true}].entries),
		len(service.sharedNumbers[core.Rank{}].counts.entries), len(service.localNumbers.counts.entries),
	}
	if want := []int{states, records, records, 1, records, records}; !slices.Equal(held, want) {
		t.Errorf("the tables have %v entries, and not %v", held, want)
	}
	const all, shared = feeds + 2, feeds/2 + 2
	if got := service.Activity(); got.Rows != all*rows || got.Batches != all || got.SharedBatches != shared ||
		got.Ended != shared || got.Open != 0 {
		t.Errorf("the activity is %+v", got)
	}
	if got := rowsInStats(t, service, training); got != 2*rows {
		t.Errorf("the feed that was used again has %d rows in its statistics", got)
	}
}

func TestARetiredFeedCarriesOn(t *testing.T) {
	t.Parallel()
	const rows = 300
	request := writeParts(t, rows)
	request.Object, request.Shuffle = "training", true
	other := request
	other.Object, other.Name = "", "other"
	undisturbed, service := startServices(t, 1)[0], startForgetfulService(t, 1, 16)
	for epoch := range uint64(3) {
		if !slices.Equal(mustIterate(t, service, request), mustIterate(t, undisturbed, request)) {
			t.Errorf("epoch %d has another order", epoch)
		}
		awaitIdle(t, service.feeds)
		mustIterate(t, service, other)
		awaitIdle(t, service.feeds)
		if service.feeds.states[request.Object] != nil {
			t.Fatal("the feed has not been retired")
		}
		if got := rowsInStats(t, service, request); got != (epoch+1)*rows {
			t.Errorf("after epoch %d the statistics have %d rows", epoch, got)
		}
		if got := service.Activity().Rows; got != 2*(epoch+1)*rows {
			t.Errorf("after epoch %d the activity has %d rows", epoch, got)
		}
	}
}

func TestATasksOwnFeedsNeverPushOutASharedOne(t *testing.T) {
	t.Parallel()
	for iterations := 1; iterations <= 2; iterations++ {
		table := newFeedTable(nil, 0, 2)
		use := func(id string, isShared bool) {
			state := table.acquire(id)
			state.isShared, state.iterations = isShared, iterations
			table.release(id)
		}
		use("shared", true)
		for i := range 10 {
			use(fmt.Sprint(i), false)
		}
		if got := table.acquire("shared").iterations; got != iterations {
			t.Errorf("after %d iterations, the shared feed would go on from %d", iterations, got)
		}
	}
}

func TestARetiredFeedsBottleneckIsStillReported(t *testing.T) {
	t.Parallel()
	table := newFeedTable(nil, 0, 1)
	slow := table.acquire("slow")
	// These totals put the feed's start 100 s back, and make it wait for its decoders ever since.
	now := slow.measurements()
	began := metrics.Totals{Elapsed: now.Elapsed - 100, Decoding: -100}
	slow.stalls.BeginIteration(began, metrics.Setup{Threads: 1, Cores: 1})
	slow.stalls.NoteBatch(now)
	slow.totals.WaitSeconds = 100
	table.release("slow")
	table.acquire("fast")
	table.release("fast")
	if got := table.activity(); len(table.states) > 0 || got.Bottleneck.Stage != "decoding" {
		t.Errorf("%d feeds are left, and the activity is %+v", len(table.states), got)
	}
}

func TestNumbersInUseAreKeptAndOthersForgotten(t *testing.T) {
	t.Parallel()
	numbers := newNumbering(2)
	for i := range 5000 {
		numbers.advance(fmt.Sprint(i), 1)
		if got := numbers.advance("ledger", 1); got != i {
			t.Fatalf("iteration %d has the number %d", i, got)
		}
	}
	if got := numbers.advance("0", 1); got != 0 || len(numbers.counts.entries) != 2 {
		t.Errorf("an old name goes on from %d, with %d counts", got, len(numbers.counts.entries))
	}
}
