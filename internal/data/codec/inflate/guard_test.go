//go:build unix

package inflate

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// guarded returns at least size bytes between two pages that cannot be touched.
func guarded(t *testing.T, size int) []byte {
	page := os.Getpagesize()
	size = (size + page - 1) / page * page
	mapped := must(unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE))
	t.Cleanup(func() { must(0, unix.Munmap(mapped)) })
	must(0, unix.Mprotect(mapped[page:][:size], unix.PROT_READ|unix.PROT_WRITE))
	return mapped[page:][:size]
}

var edges = map[string]func(region []byte, size int) []byte{
	"start": func(region []byte, size int) []byte { return region[:size:size] },
	"end":   func(region []byte, size int) []byte { return region[len(region)-size:] },
}

func TestBulkLoopsStayWithinTheirBuffers(t *testing.T) {
	// The most that one iteration writes is a few literals and the longest match.
	longest := new(writer).fixed().text(string(noise(40)))
	for i := range 200 {
		longest.text(strings.Repeat("a", i%literalsPerRound)).match(maxLength, 1+i%37)
	}
	streams := [][]byte{longest.endBlock().end(), widestMatches(), randomBlocks(3, 4, 500).end()}
	for _, each := range edgeCases() {
		streams = append(streams, each.padded())
	}
	const historySize = int(unsafe.Sizeof(history{}))
	inputs, outputs, histories := guarded(t, sharedSource.Size()), guarded(t, 4096), guarded(t, historySize)

	for i, stream := range streams {
		want := inflated(bytes.NewReader(stream), portableBulkLoop, sharedBuffer)
		for name, loop := range map[string]bulkLoop{"portable": portableBulkLoop, "fastest": fastestBulkLoop} {
			for edgeName, edge := range edges {
				calls := 0
				fencedPast := (*history)(unsafe.Pointer(&edge(histories, historySize)[0]))
				fencedLoop := func(block *codes, past *history, in []byte, position int, out []byte, n int) (int, int) {
					// Shortening both buffers puts their ends in ever different places.
					calls++
					fencedIn := edge(inputs, min(len(in), position/8+calls%97))
					fencedOut := edge(outputs, min(len(out), n+outputMargin+calls%3*(calls%149)))
					copy(fencedIn, in)
					copy(fencedOut, out[:n])
					if n == 0 || fencedPast.size != past.size {
						fencedPast.size = copy(fencedPast.bytes[:], past.bytes[:past.size])
					}
					position, end := loop(block, fencedPast, fencedIn, position, fencedOut, n)
					copy(out[n:], fencedOut[n:end])
					return position, end
				}
				if got := inflated(bytes.NewReader(stream), fencedLoop, sharedBuffer[:2048]); !got.equals(want) {
					t.Errorf("stream %d, %s, at a page's %s: got %v, want %v", i, name, edgeName, got, want)
				}
			}
		}
	}
}

func TestAMatchMayEndWithAFullHistory(t *testing.T) {
	const historySize = int(unsafe.Sizeof(history{}))
	past := (*history)(unsafe.Pointer(&edges["end"](guarded(t, historySize), historySize)[0]))
	past.size = historyBytes
	for length := 3; length <= maxLength; length++ {
		in := append(new(writer).fixed().match(length, length).endBlock().end(), make([]byte, 2*inputMargin)...)
		for _, loop := range []bulkLoop{portableBulkLoop, fastestBulkLoop} {
			if _, n := loop(must(fixedCodes()), past, in, 3, sharedBuffer, 0); n != length {
				t.Fatalf("got %d of %d bytes", n, length)
			}
		}
	}
}
