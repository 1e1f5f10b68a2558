package metrics

import (
	"slices"
	"strings"
	"testing"
)

// A second is one second of a feed's work. Its stages are in busy threads.
type second struct{ wait, peers, reading, decompressing, framing, decoding, files, ahead, opening, room float64 }

func (s second) times(seconds float64) Totals {
	return Totals{}.plus(seconds, Totals{
		Elapsed: 1, ConsumerWait: s.wait, PeerWait: s.peers, Scanning: s.reading + s.decompressing + s.framing,
		Reading: s.reading, Decompressing: s.decompressing, Decoding: s.decoding, Turns: 1,
		ActiveFiles: s.files, OpenFiles: s.files + s.ahead,
		Opening: s.opening, TurnsWithRoom: s.room,
	})
}

func (s second) repeated(count int) []Totals { return slices.Repeat([]Totals{s.times(1)}, count) }

func TestAFeedSaysWhatHoldsTrainingBack(t *testing.T) {
	inJob := Setup{Threads: 2, Cores: 2, MachineCores: 8, InFileOrder: true, CoresSetting: "tony.worker.vcores"}
	wide, wideInOrder := Setup{Threads: 8, Cores: 8}, Setup{Threads: 8, Cores: 8, InFileOrder: true}
	decoding := second{wait: 0.5, reading: 0.1, framing: 0.1, decoding: 1.8, files: 1}
	unzipping := second{wait: 0.7, reading: 0.02, decompressing: 0.9, framing: 0.05, decoding: 2, files: 1}
	unzippingMany := unzipping
	unzippingMany.ahead = 1
	keepingUp := second{wait: 0.05, reading: 0.1, decoding: 1.8, files: 1}
	stall := second{wait: 1, reading: 1, files: 1}.times(60)

	for name, test := range map[string]struct {
		setup   Setup
		history []Totals
		want    []string // nothing for no warning
	}{
		"decoding in a job": {
			inJob, decoding.repeated(60), []string{"50%", "decoding is", "tony.worker.vcores above the 2 threads"},
		},
		"decoding on too few threads": {
			Setup{Threads: 1, Cores: 8, MachineCores: 8, HasOwnThreads: true},
			second{wait: 0.5, framing: 0.1, decoding: 1, files: 1}.repeated(9),
			[]string{"decoding is", "raise threads= (now 1), and"},
		},
		"more threads than cores": {
			Setup{Threads: 16, Cores: 2, MachineCores: 8, HasOwnThreads: true}, decoding.repeated(9),
			[]string{"decoding is", "limit: give the feed more cores"},
		},
		"decoding that shares its cores with the other stages": {
			Setup{Threads: 2, Cores: 2},
			second{wait: 0.9, reading: 0.5, framing: 0.6, decoding: 0.9, files: 2}.repeated(9),
			[]string{"decoding is"},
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
			inJob, slices.Concat(decoding.repeated(6), []Totals{stall}, decoding.repeated(6)), nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var detector StallDetector
			var warnings []string
			for _, recent := range test.history {
				if warning := detector.Observe(recent, test.setup); warning != "" {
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
