package qualify

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/job/history"
)

func TestIdleHours(t *testing.T) {
	// Two workers hold two cards each for a minute before they start, and then for an hour.
	const before = 4.0 / 60
	for name, each := range map[string]struct {
		usage         history.Usage
		points        []history.Point
		isLost        bool
		idle, unknown float64
	}{
		"sampled":         {usage: history.Usage{SampledGPUs: 2, GPUPercent: 25}, idle: before + 3},
		"never used":      {usage: history.Usage{SampledGPUs: 2}, idle: before + 4},
		"never sampled":   {idle: before, unknown: 4},
		"one card of two": {usage: history.Usage{SampledGPUs: 1, GPUPercent: 25}, idle: before + 1.5, unknown: 2},
		"a last point that lags": {
			usage:  history.Usage{SampledGPUs: 2, GPUPercent: 25},
			points: []history.Point{{Seconds: 3592, GPUSeconds: 898}}, idle: before + 3,
		},
		"a driver that stops answering": {
			usage:  history.Usage{SampledGPUs: 2, GPUPercent: 50},
			points: []history.Point{{Seconds: hour, GPUSeconds: 450}}, idle: before + 0.5, unknown: 3,
		},
		"a lost runner": {
			usage:   history.Usage{SampledGPUs: 2},
			points:  []history.Point{{Seconds: 1800}},
			isLost:  true,
			idle:    before + 2,
			unknown: 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testJob{id: "g", gpus: 2, runs: hour, usage: each.usage, result: history.Failed}.summary()
			for i := range s.Runs {
				s.Runs[i].Points = each.points
				if each.isLost {
					s.Runs[i].Exit = nil
				}
			}
			ranking, apps := rankSummaries(t, Options{Prices: Prices{GPU: 4, GPUDiscount: 50}}, s,
				anHour("cpu").summary())
			figureBasis := measured
			if each.unknown > 0 {
				figureBasis = atLeast
			}
			for _, got := range []idleFigures{apps["g"].idleFigures, ranking.Totals.idleFigures} {
				expect(t, got.GPUHours, 4+before, measured)
				expect(t, got.BeforeStartHours, before, measured)
				expect(t, got.UnknownHours, each.unknown, measured)
				expect(t, got.IdleHours, each.idle, figureBasis)
				expect(t, got.IdleCost, 2*each.idle, figureBasis)
			}
		})
	}
}

func TestGPUsOfATaskThatNeverStartedAreIdle(t *testing.T) {
	s := testJob{id: "g", workers: 1, gpus: 3, runs: hour - 60, result: history.Killed}.summary()
	s.Runs[0].Started = history.Run{}.Started
	_, apps := rankSummaries(t, Options{}, s)
	expect(t, apps["g"].IdleHours, 3, measured)
	expect(t, apps["g"].IdlePercent, 100, measured)
}
