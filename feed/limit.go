package feed

import (
	"cmp"
	"slices"
)

// activity is what a feed did over some time. Times are in seconds, added up over threads.
type activity struct {
	elapsed, consumerWait, peerWait         float64
	lanes, reading, decompressing, decoding float64
	storedBytes, rows, turns, turnLanes     float64
	opening, turnFiles, roomyTurns          float64
}

// plus adds b so many times.
func (a activity) plus(times float64, b activity) activity {
	return activity{
		a.elapsed + times*b.elapsed, a.consumerWait + times*b.consumerWait, a.peerWait + times*b.peerWait,
		a.lanes + times*b.lanes, a.reading + times*b.reading, a.decompressing + times*b.decompressing,
		a.decoding + times*b.decoding,
		a.storedBytes + times*b.storedBytes, a.rows + times*b.rows, a.turns + times*b.turns,
		a.turnLanes + times*b.turnLanes,
		a.opening + times*b.opening, a.turnFiles + times*b.turnFiles, a.roomyTurns + times*b.roomyTurns,
	}
}

func (a activity) since(earlier activity) activity { return a.plus(-1, earlier) }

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

// A setup is what the user has chosen, and could choose otherwise.
type setup struct {
	// threads were asked for, and cores is how many of them can run at once. The machine has machineCores.
	threads, cores, machineCores int
	hasOwnThreads, inFileOrder   bool
	// hasFileForThread says that as many files are read side by side as there are threads.
	hasFileForThread bool
	// byPieces says that one file is read at a time, whatever is asked for.
	byPieces                       bool
	coresSetting, openFilesSetting string
}

// perTurn gives the mean of a count that has been added up over turns.
func (a activity) perTurn(sum float64) float64 { return sum / max(a.turns, 1) }

func (s setup) parallelism() float64 { return float64(min(s.threads, s.cores)) }

// stages ends with decoding.
func (a activity) stages(s setup) []Stage {
	files := min(max(a.perTurn(a.turnLanes), 1), s.parallelism())
	return []Stage{
		{readingStage, a.reading / a.elapsed, files},
		{decompressingStage, a.decompressing / a.elapsed, files},
		{framingStage, max(a.lanes-a.reading-a.decompressing, 0) / a.elapsed, files},
		{decodingStage, a.decoding / a.elapsed, s.parallelism()},
	}
}

// limit finds whether the files' threads or the decoders are the fuller, and how full. Among the
// stages that share the former, it blames the costliest.
func (a activity) limit(s setup) (_ Stage, load float64) {
	stages := a.stages(s)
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

// holdUp names the stage that has kept the consumer waiting, if one has.
func (a activity) holdUp(s setup) (_ Stage, found bool) {
	stage, load := a.limit(s)
	return stage, a.consumerWait-a.peerWait >= notableWait*a.elapsed && load >= notableLoad
}
