package hdfsfile

import (
	"bytes"
	"errors"
	"io"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// times multiplies in Hadoop's field, modulo x⁸ + x⁴ + x³ + x² + 1.
func times(a, b byte) (product byte) {
	for ; b != 0; b >>= 1 {
		product ^= a * (b & 1)
		a = a<<1 ^ 0x1d*(a>>7)
	}
	return product
}

// encode spreads a group's content over its units. It computes the parity from the codecs' definitions, without the
// library.
func encode(coding namenode.Coding, content []byte) [][]byte {
	units := make([][]byte, coding.DataUnits+coding.ParityUnits)
	for i, value := range content {
		index := i / int(coding.CellBytes) % coding.DataUnits
		units[index] = append(units[index], value)
	}
	for parity := coding.DataUnits; parity < len(units); parity++ {
		units[parity] = make([]byte, len(units[0]))
		for data, unit := range units[:coding.DataUnits] {
			weight := byte(1)
			for coding.Codec == "rs" && times(weight, byte(parity^data)) != 1 {
				weight++
			}
			for i, value := range unit {
				units[parity][i] ^= times(weight, value)
			}
		}
	}
	return units
}

const cell = 16

var (
	rs63      = namenode.Coding{Codec: "rs", DataUnits: 6, ParityUnits: 3, CellBytes: cell}
	errBroken = errors.New("the DataNode is down")
)

// A fakeGroup serves its units from memory, and notes what is asked of them.
type fakeGroup struct {
	coding  namenode.Coding
	content []byte
	units   [][]byte
	// breaksAt is the offset from which a unit cannot be read.
	breaksAt map[int]int64
	avoided  []int
	onOpen   func()

	mu       sync.Mutex
	requests [][]span
	// served counts how often each byte of each unit has been read.
	served [][]int
}

func newFakeGroup(coding namenode.Coding, size int) *fakeGroup {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return &fakeGroup{
		coding: coding, content: content, units: encode(coding, content), breaksAt: map[int]int64{}, onOpen: func() {},
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func (g *fakeGroup) open(index int, from, to int64) io.ReadCloser {
	g.onOpen()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests[index] = append(g.requests[index], span{from, to})
	return io.NopCloser(readerFunc(func(into []byte) (int, error) {
		if at, breaks := g.breaksAt[index]; breaks && from+int64(len(into)) > at {
			return 0, errBroken
		}
		n, err := bytes.NewReader(g.units[index][from:to]).Read(into)
		for range n {
			g.served[index][from]++
			from++
		}
		return n, err
	}))
}

func (g *fakeGroup) read(t *testing.T, from, to int) error {
	t.Helper()
	g.requests, g.served = make([][]span, len(g.units)), nil
	for _, unit := range g.units {
		g.served = append(g.served, make([]int, len(unit)))
	}
	reader := newGroupReader(t.Context(), g.coding, int64(len(g.content)), int64(from), int64(to))
	reader.open = g.open
	for _, index := range g.avoided {
		reader.units[index].isAvoided = true
	}
	got, err := io.ReadAll(iotest.HalfReader(reader))
	if want := g.content[from:to]; !bytes.HasPrefix(want, got) || err == nil && len(got) < len(want) {
		t.Fatalf("%v from %d to %d of %d, breaking at %v: got wrong bytes", g.coding, from, to, len(g.content), g.breaksAt)
	}
	if slices.Max(slices.Concat(g.served...)) > 1 {
		t.Fatalf("%v from %d to %d, breaking at %v: bytes came twice: %v", g.coding, from, to, g.breaksAt, g.served)
	}
	return errors.Join(err, reader.Close())
}

func (g *fakeGroup) wantCost(t *testing.T, from, to, requests, bytes int) {
	t.Helper()
	if err := g.read(t, from, to); err != nil {
		t.Fatal(err)
	}
	made, asked := slices.Concat(g.requests...), 0
	for _, each := range made {
		asked += int(each.to - each.from)
	}
	if len(made) != requests || asked != bytes {
		t.Errorf("from %d to %d: asked for %v, want %d bytes in %d requests", from, to, g.requests, bytes, requests)
	}
}

func TestAnyRangeIsReadWhateverIsLostUpToTheParity(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, coding := range []namenode.Coding{
		rs63,
		{Codec: "rs", DataUnits: 3, ParityUnits: 2, CellBytes: 1},
		{Codec: "rs", DataUnits: 2, ParityUnits: 1, CellBytes: 77},
		{Codec: "xor", DataUnits: 2, ParityUnits: 1, CellBytes: 77},
	} {
		units := coding.DataUnits + coding.ParityUnits
		for lost := range uint(1) << units {
			for try := 0; try < 30 && bits.OnesCount(lost) <= coding.ParityUnits; try++ {
				group := newFakeGroup(coding, 1+random.IntN(4*coding.DataUnits*int(coding.CellBytes)))
				for index := range units {
					if lost>>index&1 == 1 {
						group.breaksAt[index] = random.Int64N(2) * random.Int64N(4*coding.CellBytes)
					}
					if random.IntN(6) == 0 {
						group.avoided = append(group.avoided, index)
					}
				}
				from := random.IntN(len(group.content))
				if err := group.read(t, from, from+1+random.IntN(len(group.content)-from)); err != nil {
					t.Fatalf("%v, breaking at %v: %v", coding, group.breaksAt, err)
				}
			}
		}
	}
}

func TestOnlyWhatIsNeededIsAskedFor(t *testing.T) {
	const stripe = 6 * cell
	group := newFakeGroup(rs63, 5*stripe)
	group.wantCost(t, 0, 5*stripe, 6, 5*stripe)
	group.wantCost(t, cell+3, cell+8, 1, 5)
	group.wantCost(t, stripe-2, stripe+3, 2, 5)
	group.wantCost(t, 5, 3*stripe+7, 6, 3*stripe+2)

	group.avoided = []int{1}
	group.wantCost(t, 0, 5*stripe, 6, 5*stripe)
	group.wantCost(t, 3, 8, 1, 5)
	group.wantCost(t, cell+3, cell+8, 6, 6*5)
	// The first unit gives three bytes for the rebuilding, and two of its own.
	group.wantCost(t, cell-2, cell+3, 7, 2+6*3)
}

func TestAStripesUnitsAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it fails if a request waits for another that never comes
		group := newFakeGroup(rs63, 12*cell)
		var opened sync.WaitGroup
		opened.Add(6)
		group.onOpen = func() {
			opened.Done()
			opened.Wait()
		}
		group.wantCost(t, 0, 12*cell, 6, 12*cell)
	})
}

func TestAnAvoidedUnitIsTriedWhenNothingElseIsLeft(t *testing.T) {
	group := newFakeGroup(rs63, 12*cell)
	group.avoided = []int{0, 1, 2, 3}
	group.wantCost(t, 0, 12*cell, 6, 12*cell)

	group.avoided, group.coding.Codec = []int{0}, "rs-legacy"
	group.wantCost(t, 0, 12*cell, 6, 12*cell)
}

func TestALossThatCannotBeMendedIsExplained(t *testing.T) {
	group := newFakeGroup(rs63, 12*cell)
	group.breaksAt = map[int]int64{0: cell, 2: 0, 6: 0, 8: 0}
	if err := group.read(t, 0, 12*cell); !errors.Is(err, errBroken) || !strings.Contains(err.Error(), "more than 3") {
		t.Errorf("got %v", err)
	}
	group.breaksAt, group.coding.Codec = map[int]int64{0: 0}, "rs-legacy"
	if err := group.read(t, 0, 12*cell); !errors.Is(err, errBroken) || !strings.Contains(err.Error(), "rs-legacy") {
		t.Errorf("got %v", err)
	}
}
