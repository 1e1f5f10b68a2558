package feed

import (
	"slices"
	"strings"
	"testing"
)

// A second is one second of a feed's work. Its stages are in busy threads.
type second struct{ wait, peers, reading, decompressing, framing, decoding, files, ahead, opening, room float64 }

func (s second) times(seconds float64) activity {
	return activity{}.plus(seconds, activity{
		elapsed: 1, consumerWait: s.wait, peerWait: s.peers, lanes: s.reading + s.decompressing + s.framing,
		reading: s.reading, decompressing: s.decompressing, decoding: s.decoding, turns: 1, turnLanes: s.files,
		turnFiles: s.files + s.ahead,
		opening:   s.opening, roomyTurns: s.room,
	})
}

func (s second) repeated(count int) []activity { return slices.Repeat([]activity{s.times(1)}, count) }

func TestAFeedSaysWhatHoldsTrainingBack(t *testing.T) {
	inJob := setup{threads: 2, cores: 2, machineCores: 8, inFileOrder: true, coresSetting: "tony.worker.vcores"}
	wide, wideInOrder := setup{threads: 8, cores: 8}, setup{threads: 8, cores: 8, inFileOrder: true}
	decoding := second{wait: 0.5, reading: 0.1, framing: 0.1, decoding: 1.8, files: 1}
	unzipping := second{wait: 0.7, reading: 0.02, decompressing: 0.9, framing: 0.05, decoding: 2, files: 1}
	unzippingMany := unzipping
	unzippingMany.ahead = 1
	keepingUp := second{wait: 0.05, reading: 0.1, decoding: 1.8, files: 1}
	stall := second{wait: 1, reading: 1, files: 1}.times(60)

	for name, test := range map[string]struct {
		setup   setup
		history []activity
		want    []string // nothing for no warning
	}{
		"decoding in a job": {
			inJob, decoding.repeated(60), []string{"50%", "decoding is", "tony.worker.vcores above the 2 threads"},
		},
		"decoding on too few threads": {
			setup{
				threads: 1, cores: 8, machineCores: 8, hasOwnThreads: true,
			}, second{wait: 0.5, framing: 0.1, decoding: 1, files: 1}.repeated(9),
			[]string{"decoding is", "raise threads= (now 1), and"},
		},
		"more threads than cores": {
			setup{threads: 16, cores: 2, machineCores: 8, hasOwnThreads: true}, decoding.repeated(9),
			[]string{"decoding is", "limit: give the feed more cores"},
		},
		"decoding that shares its cores with the other stages": {
			setup{threads: 2, cores: 2}, second{
				wait: 0.9, reading: 0.5, framing: 0.6, decoding: 0.9, files: 2,
			}.repeated(9), []string{"decoding is"},
		},
		"gzip in file order, though decoding costs more": {
			wideInOrder, unzippingMany.repeated(9), []string{"decompressing is", "ordered=False"},
		},
		"one gzip file": {wide, unzipping.repeated(9), []string{"decompressing is", "more files"}},
		"slow storage": {
			wide, second{wait: 0.9, reading: 7.5, decoding: 0.5, files: 8}.repeated(9),
			[]string{"reading is", "storage"},
		},

		"a feed that keeps up": {inJob, keepingUp.repeated(60), nil},
		"a slow start":         {inJob, slices.Concat(decoding.repeated(6), keepingUp.repeated(60)), nil},
		"hiccups": {
			inJob, slices.Repeat(slices.Concat(decoding.repeated(6), keepingUp.repeated(3)), 10), nil,
		},
		"a slower peer": {
			inJob, second{wait: 0.45, peers: 0.45, decoding: 1, files: 1}.repeated(60), nil,
		},
		"a wait with every stage idle": {inJob, second{wait: 0.9, decoding: 0.1, files: 1}.repeated(60), nil},
		"one stall": {
			inJob, slices.Concat(decoding.repeated(6), []activity{stall}, decoding.repeated(6)), nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var judge pace
			var warnings []string
			for _, recent := range test.history {
				if warning := judge.observe(recent, test.setup); warning != "" {
					warnings = append(warnings, warning)
				}
			}
			if len(warnings) != min(len(test.want), 1) {
				t.Fatalf("the warnings are %q", warnings)
			}
			for _, part := range test.want {
				if !strings.Contains(warnings[0], part) {
					t.Errorf("%q lacks %q", warnings[0], part)
				}
			}
		})
	}
}

func TestEveryStageIsGauged(t *testing.T) {
	for name, rowCounts := range map[string][]int{"plain": {5000}, "gzip": {0, 5000}} {
		service, wanted := startServices(t, 1)[0], writeParts(t, rowCounts...)
		wanted.Object = name
		if _, err := iterate(service, wanted); err != nil {
			t.Fatal(err)
		}
		done := service.stateOf(&wanted).activity()
		if done.rows != 5000 || min(done.storedBytes, done.reading, done.lanes, done.decoding, done.peerWait) <= 0 ||
			(done.decompressing > 0) != (name == "gzip") || done.turnLanes != done.turns {
			t.Errorf("%s: %+v", name, done)
		}
	}
}
