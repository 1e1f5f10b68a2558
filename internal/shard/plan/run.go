package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/treadle-ml/treadle/internal/data/unit"
)

// A Run is rows that are still to come: those of the splits from First on and before End.
//
// A run that has been begun or striped is partial. It is one sequence of rows, and has those from number Skip on that
// its stripe keeps. Only a stream's pieces make such a sequence of several.
type Run struct {
	First, End int
	Skip       int64
	Stripe     unit.Stripe
}

// IsPartial says that the run is not simply all the rows of its splits.
func (r Run) IsPartial() bool { return r.Skip > 0 || !r.Stripe.IsWhole() }

// After returns the run without its first rows.
func (r Run) After(rows int64) Run {
	r.Skip = r.Stripe.After(r.Skip, rows)
	return r
}

// MarshalJSON gives a list of two or five numbers, which keeps positions small.
func (r Run) MarshalJSON() ([]byte, error) {
	numbers := []int64{int64(r.First), int64(r.End)}
	if r.IsPartial() {
		numbers = append(numbers, r.Skip, int64(r.Stripe.From), int64(r.Stripe.To))
	}
	return json.Marshal(numbers)
}

// UnmarshalJSON reads what [Run.MarshalJSON] writes.
func (r *Run) UnmarshalJSON(text []byte) error {
	var n []int64
	if err := json.Unmarshal(text, &n); err != nil {
		return err
	}
	if len(n) == 2 {
		n = append(n, 0, 0, 0)
	}
	if len(n) != 5 || slices.Min(n) < 0 || n[0] > n[1] || n[4] > unit.Period || n[3] >= n[4] && n[3]+n[4] > 0 {
		return errors.New("a run of rows is out of range")
	}
	*r = Run{int(n[0]), int(n[1]), n[2], unit.Stripe{From: int(n[3]), To: int(n[4])}}
	return nil
}

// Append adds a run to a list, and joins it to the last one if it carries that on.
func Append(runs []Run, next Run) []Run {
	last := len(runs) - 1
	if last >= 0 && runs[last].End == next.First && !runs[last].IsPartial() && !next.IsPartial() {
		runs[last].End = next.End
		return runs
	}
	return append(runs, next)
}

// Merge puts runs in order, and makes one of any that overlap. It loses no row.
func Merge(runs []Run) (merged []Run) {
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(a.First-b.First, a.Stripe.From-b.Stripe.From, cmp.Compare(a.Skip, b.Skip))
	})
	for _, next := range runs {
		if len(merged) > 0 {
			last := merged[len(merged)-1]
			isWithin := !last.IsPartial() && next.End <= last.End
			if isWithin || last.First == next.First && last.End == next.End && last.Stripe == next.Stripe {
				continue
			}
			if !last.IsPartial() && !next.IsPartial() {
				next.First = max(next.First, last.End)
			}
		}
		merged = Append(merged, next)
	}
	return merged
}

// maxLooseRuns keeps a position under 64 KiB.
const maxLooseRuns = 2000

// Coarsen bounds the number of merged runs, by joining those that lie closest. The splits between them come again. Runs
// get so many only where one member says what it has consumed, and its peers never do.
func Coarsen(runs []Run) []Run {
	for gap := 1; len(runs) > maxLooseRuns && gap < runs[len(runs)-1].End; gap *= 2 {
		fewer := runs[:1]
		for i, run := range runs[1:] {
			last := &fewer[len(fewer)-1]
			isNeeded := len(fewer)+len(runs)-1-i > maxLooseRuns
			if isNeeded && run.First-last.End <= gap && !last.IsPartial() && !run.IsPartial() {
				last.End = run.End
			} else {
				fewer = append(fewer, run)
			}
		}
		runs = fewer
	}
	return runs
}

// Fresh returns the shares of a whole epoch.
func Fresh(layout Layout, shares int) [][]Run {
	dealt := make([][]Run, shares)
	for i := range dealt {
		dealt[i] = []Run{{First: i * layout.Splits / shares, End: (i + 1) * layout.Splits / shares}}
	}
	return dealt
}

// DealtFor returns the same rows, in the shares that a demand needs. Members in lock-step that are as many as before
// keep their shares, and so get the same steps. It asks for the epoch's plan only if it needs that.
func (r Remainder) DealtFor(demand Demand, planned func() *Plan) Remainder {
	switch runs := slices.Concat(r.Shares...); {
	case !demand.IsInStep && demand.Members > 1:
		r.Shares = [][]Run{planned().Loosen(runs, demand.Members, demand.Sample.RowBytes)}
	case len(r.Shares) != demand.Members:
		r.Shares = planned().Deal(runs, demand.Members, demand.Sample.RowBytes)
	}
	return r
}

// maxStripedRuns bounds the runs that Deal makes by striping each for every share.
const maxStripedRuns = 1024

// Deal divides runs into shares of about the same number of rows. rowBytes is the size of a row.
func (p *Plan) Deal(runs []Run, shares int, rowBytes float64) [][]Run {
	var partial, whole []Run
	var rereadRows float64
	for _, run := range Merge(runs) {
		for first, end := run.First, run.End; first < end; first++ {
			run.First, run.End = first, first+1
			rereadRows += p.rowsReadFor(first)
			if run.IsPartial() {
				partial = append(partial, run)
			} else {
				whole = append(whole, run)
			}
		}
	}
	dealt := make([][]Run, shares)
	if rereadRows*rowBytes <= rereadBytes && (len(partial)+len(whole))*shares <= maxStripedRuns {
		for _, run := range slices.Concat(partial, whole) { // a stripe of every run is an exact share
			p.dealByWeight(dealt, []Run{run})
		}
		return dealt
	}
	// How much is left of a partial run is only an estimate. Its errors cancel if those runs are dealt by themselves.
	p.dealByWeight(dealt, partial)
	p.dealByWeight(dealt, whole)
	return dealt
}

// Loosen prepares runs for members that pull them. If they are too few to go round, it stripes them.
func (p *Plan) Loosen(runs []Run, members int, rowBytes float64) []Run {
	runs = Merge(runs)
	splits := 0
	for _, run := range runs {
		splits += run.End - run.First
	}
	if splits >= members {
		return runs
	}
	return Merge(slices.Concat(p.Deal(runs, members, rowBytes)...))
}

// rowsReadFor estimates how many rows the reader of a split has to frame.
func (p *Plan) rowsReadFor(split int) float64 {
	if p.layout.Method == Sampled {
		return float64(p.layout.Rows)
	}
	return float64(p.layout.Rows) * p.weight(split)
}

// dealByWeight gives each share the same weight of runs, which have one split each. At most two are striped for it.
func (p *Plan) dealByWeight(shares [][]Run, runs []Run) {
	weights, total := make([]float64, len(runs)), 0.0
	for i, run := range runs {
		const least, leastLeft = 1e-12, 0.05
		weight := max(p.weight(run.First), least)
		left := 1 - float64(run.Skip)/max(weight*float64(p.layout.Rows), 1)
		weights[i] = weight * run.Stripe.Fraction() * max(left, leastLeft)
		total += weights[i]
	}
	size, share, laid := total/float64(len(shares)), 0, 0.0
	give := func(run Run, from, to float64) {
		var hasRows bool
		run.Stripe, hasRows = run.Stripe.Part(from, to)
		if hasRows {
			shares[share] = Append(shares[share], run)
		}
	}
	for i, run := range runs {
		from := 0.0
		for ; share < len(shares)-1; share++ {
			edge, sliver := float64(share+1)*size-laid, size/200
			if edge >= weights[i]-sliver {
				break
			}
			if edge > sliver {
				give(run, from, edge/weights[i])
				from = edge / weights[i]
			}
		}
		give(run, from, 1)
		laid += weights[i]
	}
}
