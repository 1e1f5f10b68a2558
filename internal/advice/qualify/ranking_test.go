package qualify

import (
	"bytes"
	"encoding/csv"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

func mixedJobs() []testJob {
	starved, failed, small := anHour("starved"), anHour("failed"), testJob{id: "small", runs: 1000}
	starved.usage.InputWaitSeconds, failed.result = 2880, history.Failed
	return []testJob{failed, starved, small, anHour("unknown"), anHour("dear"), anHour("good"), anHour("best")}
}

func TestOrderAndFilters(t *testing.T) {
	stated := []string{"best=18", "good=6", "dear=2"}
	for _, each := range []struct {
		options      Options
		filter, want string
	}{
		{
			Options{Prices: priced.Prices, Speedups: stated, Filter: "all"}, unfiltered,
			"best good unknown small dear starved failed",
		},
		{Options{Prices: priced.Prices, Speedups: stated, Filter: bySpeedups}, bySpeedups, "best good dear"},
		{Options{Prices: priced.Prices, Speedups: stated}, bySavings, "best good"},
		{Options{Speedups: stated}, bySpeedups, "best good dear"},
		{Options{Speedups: stated, Filter: bySavings}, bySavings, ""},
		{Options{}, unfiltered, "unknown good dear best small starved failed"},
	} {
		ranking, _ := rank(t, each.options, mixedJobs()...)
		filter, apps := ranking.filtered()
		var ids []string
		for _, a := range apps {
			ids = append(ids, a.ID)
		}
		if got := strings.Join(ids, " "); filter != each.filter || got != each.want {
			t.Errorf("%+v: %s leaves %q", each.options, filter, got)
		}
		isExplained := strings.Contains(ranking.Document().Text(), "Savings need prices")
		if isExplained == each.options.hasCPUAndGPUPrices() {
			t.Errorf("%+v: the lack of prices is explained: %v", each.options, isExplained)
		}
	}
}

func TestCSVHasEveryRunAndEachFiguresBasis(t *testing.T) {
	ranking, _ := rank(t, Options{Prices: priced.Prices, Speedups: []string{"dear=2"}, Filter: bySavings},
		mixedJobs()...)
	rows, err := csv.NewReader(bytes.NewReader(ranking.CSV())).ReadAll()
	if err != nil || len(rows) != 1+len(mixedJobs()) {
		t.Fatal(len(rows), err)
	}
	const rapids = "App ID,App Name,Speedup Based Recommendation,Savings Based Recommendation,App Duration," +
		"Estimated GPU Duration,Estimated GPU Speedup,Estimated GPU Savings(%),Estimated App Cost," +
		"Estimated GPU Cost,Estimated Job Frequency (monthly),Annual Cost Savings"
	dear := rows[slices.IndexFunc(rows, func(row []string) bool { return row[0] == "dear" })]
	if got := strings.Join(rows[0][:12], ","); got != rapids {
		t.Error(got)
	}
	got := strings.Join(dear[:12], ",")
	if got != "dear,dear,Recommended,Not Recommended,3600000,1980000,1.82,-65.00,0.800000,1.320000,," {
		t.Error(got)
	}
	for title, want := range map[string]string{
		"App Duration": "measured", "Speedup Ceiling": "bounded", "Estimated GPU Speedup": "assumed", "GPU Hours": "",
	} {
		if got := dear[slices.Index(rows[0], title+" Basis")]; got != want {
			t.Errorf("%s is %q", title, got)
		}
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	failed := onGPUs("failed", "a")
	failed.result = history.Failed
	for want, options := range map[string]Options{
		"--cpu_price takes the price":  {Prices: Prices{VCore: -1}},
		"--gpu_price takes the price":  {Prices: Prices{GPU: math.NaN()}},
		"--gpu_discount takes":         {Prices: Prices{GPU: 1, GPUDiscount: 100}},
		"give it alone":                {Prices: Prices{GPU: 1, GPUDiscount: 1, GlobalDiscount: 1}},
		"a discount needs prices":      {Prices: Prices{CPUDiscount: 5}},
		"--gpus_per_worker takes":      {GPUsPerWorker: -1},
		"--monthly_frequency takes":    {Frequency: math.Inf(1)},
		"--limit takes":                {Limit: -1},
		"SAVINGS, SPEEDUPS or ALL":     {Filter: "NONE"},
		`not "0"`:                      {Speedups: []string{"0"}},
		`not "a=nan"`:                  {Speedups: []string{"a=nan"}},
		`not "=2"`:                     {Speedups: []string{"=2"}},
		"contradicts":                  {Speedups: []string{"2", "3"}},
		"neither the id nor the name":  {Speedups: []string{"b=2"}},
		`as CPU_ID=GPU_ID, not "a"`:    {Pairs: []string{"a"}},
		"choose one":                   {Pairs: []string{"a=g", "a=failed"}},
		"not among the jobs":           {Pairs: []string{"a=b"}},
		`"g" had GPUs`:                 {Pairs: []string{"g=a"}},
		`"a" had no GPUs`:              {Pairs: []string{"a=a"}},
		`cannot use "failed". It fail`: {Pairs: []string{"a=failed"}},
	} {
		_, err := tryRanking(options, anHour("a").summary(), onGPUs("g", "a").summary(), failed.summary())
		if _, isUsage := errors.AsType[jobspec.UsageError](err); !isUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
