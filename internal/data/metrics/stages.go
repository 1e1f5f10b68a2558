package metrics

import (
	"cmp"
	"slices"
)

// Totals is what a feed did over some time. Times are in seconds, added up over threads.
type Totals struct {
	Elapsed, ConsumerWait, PeerWait            float64
	Scanning, Reading, Decompressing, Decoding float64
	StoredBytes, Rows, Turns, ActiveFiles      float64
	Opening, OpenFiles, TurnsWithRoom          float64
}

// plus adds b so many times.
func (a Totals) plus(times float64, b Totals) Totals {
	return Totals{
		a.Elapsed + times*b.Elapsed, a.ConsumerWait + times*b.ConsumerWait, a.PeerWait + times*b.PeerWait,
		a.Scanning + times*b.Scanning, a.Reading + times*b.Reading, a.Decompressing + times*b.Decompressing,
		a.Decoding + times*b.Decoding,
		a.StoredBytes + times*b.StoredBytes, a.Rows + times*b.Rows, a.Turns + times*b.Turns,
		a.ActiveFiles + times*b.ActiveFiles,
		a.Opening + times*b.Opening, a.OpenFiles + times*b.OpenFiles, a.TurnsWithRoom + times*b.TurnsWithRoom,
	}
}

func (a Totals) Since(earlier Totals) Totals { return a.plus(-1, earlier) }

const (
	readingStage       = "reading"
	decompressingStage = "decompressing"
	framingStage       = "finding rows"
	decodingStage      = "decoding"
)

// A Stage is one of the steps from a file to a batch.
type Stage struct {
	Name string `json:"name"`
	// Busy is how many threads were at work in it, on average.
	Busy float64 `json:"busy_threads"`
	// Available is how many could have been. All stages but decoding share one for each open file.
	Available float64 `json:"available_threads"`
}

// A Setup is what the user has chosen, and could choose otherwise.
type Setup struct {
	// Threads were asked for, and cores is how many of them can run at once. The machine has machineCores.
	Threads, Cores, MachineCores int
	HasOwnThreads, InFileOrder   bool
	// HasFilePerThread says that as many files are read side by side as there are threads.
	HasFilePerThread bool
	// ByPieces says that one file is read at a time, whatever is asked for.
	ByPieces                       bool
	CoresSetting, OpenFilesSetting string
}

// PerTurn gives the mean of a count that has been added up over turns.
func (a Totals) PerTurn(sum float64) float64 { return sum / max(a.Turns, 1) }

func (s Setup) parallelism() float64 { return float64(min(s.Threads, s.Cores)) }

// Stages ends with decoding.
func (a Totals) Stages(s Setup) []Stage {
	files := min(max(a.PerTurn(a.ActiveFiles), 1), s.parallelism())
	return []Stage{
		{readingStage, a.Reading / a.Elapsed, files},
		{decompressingStage, a.Decompressing / a.Elapsed, files},
		{framingStage, max(a.Scanning-a.Reading-a.Decompressing, 0) / a.Elapsed, files},
		{decodingStage, a.Decoding / a.Elapsed, s.parallelism()},
	}
}

// BusiestStage finds whether the files' threads or the decoders are the fuller, and how full. Among the
// stages that share the former, it blames the costliest.
func (a Totals) BusiestStage(s Setup) (_ Stage, load float64) {
	stages := a.Stages(s)
	perFile, decoding := stages[:len(stages)-1], stages[len(stages)-1]
	for _, each := range perFile {
		load += each.Busy / each.Available
	}
	costliest := slices.MaxFunc(perFile, func(a, b Stage) int { return cmp.Compare(a.Busy, b.Busy) })
	// Where every thread has a file, the stages compete for the same cores and only their costs matter.
	isDecodingCostlier := costliest.Available == decoding.Available && decoding.Busy >= costliest.Busy
	if decoders := decoding.Busy / decoding.Available; decoders >= load || isDecodingCostlier {
		return decoding, max(decoders, load)
	}
	return costliest, load
}

const (
	notableWait = 0.2
	// A stage that has time to spare holds nobody back.
	notableLoad = 0.4
)

// stallingStage names the stage that has kept the consumer waiting, if one has.
func (a Totals) stallingStage(s Setup) (_ Stage, found bool) {
	stage, load := a.BusiestStage(s)
	return stage, a.ConsumerWait-a.PeerWait >= notableWait*a.Elapsed && load >= notableLoad
}
