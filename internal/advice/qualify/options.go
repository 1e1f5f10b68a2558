package qualify

import (
	"math"
	"slices"
	"strconv"
	"strings"

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// The filters of the ranking, as the RAPIDS tools name them.
const (
	bySavings  = "SAVINGS"
	bySpeedups = "SPEEDUPS"
	unfiltered = "ALL"
)

// Filters are the values of --filter_apps, from the narrowest to the widest.
var Filters = []string{bySavings, bySpeedups, unfiltered}

// Prices are for an hour, in any one currency, and zero if they are not known.
type Prices struct {
	VCore    float64 `json:"cpu_price"`
	Gigabyte float64 `json:"memory_price"`
	GPU      float64 `json:"gpu_price"`
	// The discounts are percentages of the whole cost of a run without GPUs, with them, or of both.
	CPUDiscount    float64 `json:"cpu_discount"`
	GPUDiscount    float64 `json:"gpu_discount"`
	GlobalDiscount float64 `json:"global_discount"`
}

// Options are the command's flags.
type Options struct {
	Prices
	GPUsPerWorker float64 `json:"gpus_per_worker"`
	// Speedups are each [ID=|NAME=]FACTOR, and Pairs each CPU_ID=GPU_ID.
	Speedups []string `json:"speedup,omitempty"`
	Pairs    []string `json:"pair,omitempty"`
	// Frequency is runs a month, or zero to take that from the histories.
	Frequency     float64 `json:"monthly_frequency"`
	StrongSavings float64 `json:"strong_savings"`
	// Filter is empty for the narrowest that leaves a job. It and Limit only affect what is shown.
	Filter string `json:"-"`
	Limit  int    `json:"-"`
}

func (p Prices) hasCPUPrices() bool       { return p.VCore > 0 || p.Gigabyte > 0 }
func (p Prices) hasCPUAndGPUPrices() bool { return p.hasCPUPrices() && p.GPU > 0 }

func (p Prices) onCPUs(h resourceHours) float64 {
	return p.listed(h) * (1 - (p.CPUDiscount+p.GlobalDiscount)/100)
}

func (p Prices) onGPUs(h resourceHours) float64 {
	return p.listed(h) * (1 - (p.GPUDiscount+p.GlobalDiscount)/100)
}

func (p Prices) listed(h resourceHours) float64 {
	return h.vcores*p.VCore + h.gigabytes*p.Gigabyte + h.gpus*p.GPU
}

// Check finds the mistakes that show without reading any job.
func (o Options) Check() error {
	const price, discount = "the price of an hour, such as 0.05", "a percentage from 0 to below 100"
	const huge = 1e12
	for _, each := range []struct {
		flag                string
		value, least, below float64
		wanted              string
	}{
		{"cpu_price", o.VCore, 0, huge, price}, {"memory_price", o.Gigabyte, 0, huge, price},
		{"gpu_price", o.GPU, 0, huge, price},
		{"cpu_discount", o.CPUDiscount, 0, 100, discount}, {"gpu_discount", o.GPUDiscount, 0, 100, discount},
		{"global_discount", o.GlobalDiscount, 0, 100, discount},
		{"gpus_per_worker", o.GPUsPerWorker, math.SmallestNonzeroFloat64, huge, "a number above 0"},
		{"monthly_frequency", o.Frequency, 0, huge, "the runs in a month, such as 30"},
		{"strong_savings", o.StrongSavings, recommendedSavings, 100, "a percentage from 1 to below 100"},
		{"limit", float64(o.Limit), 0, math.Inf(1), "a number of rows, or 0 for all"},
	} {
		if isWithin := each.value >= each.least && each.value < each.below; !isWithin {
			return jobspec.Usagef("--%s takes %s, not %v", each.flag, each.wanted, each.value)
		}
	}
	switch {
	case o.GlobalDiscount > 0 && o.CPUDiscount+o.GPUDiscount > 0:
		return jobspec.Usagef(
			"--global_discount does not go with --cpu_discount or --gpu_discount; give it alone, or those two")
	case o.GlobalDiscount+o.CPUDiscount+o.GPUDiscount > 0 && !o.hasCPUPrices() && o.GPU == 0:
		return jobspec.Usagef("a discount needs prices, and none are built in; give --cpu_price and --gpu_price")
	case o.Filter != "" && !slices.Contains(Filters, strings.ToUpper(o.Filter)):
		return jobspec.Usagef("--filter_apps takes SAVINGS, SPEEDUPS or ALL, not %q", o.Filter)
	}
	if _, err := o.statedSpeedups(); err != nil {
		return err
	}
	_, err := o.statedPairs()
	return err
}

// statedSpeedups returns the speed-ups by job id or name. The one for all other jobs is under "".
func (o Options) statedSpeedups() (map[string]float64, error) {
	speedups := map[string]float64{}
	for _, stated := range o.Speedups {
		at := strings.LastIndex(stated, "=")
		factor, err := strconv.ParseFloat(strings.TrimRight(stated[at+1:], "x×"), 64)
		if isSane := factor >= 1e-3 && factor <= 1e6; err != nil || !isSane || at == 0 {
			return nil, jobspec.Usagef(
				"--speedup takes how many times as fast a model is on GPUs, as in 4, NAME=4 or ID=4, not %q", stated)
		}
		job := stated[:max(at, 0)]
		if before, isGiven := speedups[job]; isGiven && before != factor {
			return nil, jobspec.Usagef(
				"--speedup %q contradicts an earlier one; give one for each job, and one for all others", stated)
		}
		speedups[job] = factor
	}
	return speedups, nil
}

// statedPairs map the id of a run on CPUs to that of one on GPUs.
func (o Options) statedPairs() (map[string]string, error) {
	pairs := map[string]string{}
	for _, stated := range o.Pairs {
		cpu, gpu, _ := strings.Cut(stated, "=")
		if cpu == "" || gpu == "" {
			return nil, jobspec.Usagef("--pair takes two jobs' ids as CPU_ID=GPU_ID, not %q", stated)
		}
		if before, isGiven := pairs[cpu]; isGiven && before != gpu {
			return nil, jobspec.Usagef("--pair gives %q two runs on GPUs; choose one", cpu)
		}
		pairs[cpu] = gpu
	}
	return pairs, nil
}
