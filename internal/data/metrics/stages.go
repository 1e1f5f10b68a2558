package metrics

import (
	"cmp"
	"slices"
)

// Totals are what a feed has done. Only the difference between two readings of its counters has a meaning.
// Times are in seconds, added up over threads.
type Totals struct {
	Elapsed, ConsumerWait, PeerWait float64
	// Scanning is all that is done to a file before its rows are batched, Reading and Decompressing included.
	Scanning, Reading, Decompressing float64
	// Opening is the part of Scanning before each split's first block, which reading ahead can hide.
	Opening  float64
	Decoding float64
	// StoredBytes have been read from storage, and Rows have been decoded.
	StoredBytes, Rows float64
	// TableChunks have been read from files that are stored by column, whose pages are unpacked in one step.
	TableChunks float64
	// Turns counts the times that a block was taken from one of the open files. ActiveFiles adds up, over the
	// turns, how many files were read side by side, and OpenFiles also includes those that were read ahead.
	Turns, ActiveFiles, OpenFiles float64
	// TurnsWithRoom counts the turns at which more files could have been open.
	TurnsWithRoom float64
}

// plus returns the sum of a and a multiple of b.
func (a Totals) plus(times float64, b Totals) Totals {
	return Totals{
		Elapsed:       a.Elapsed + times*b.Elapsed,
		ConsumerWait:  a.ConsumerWait + times*b.ConsumerWait,
		PeerWait:      a.PeerWait + times*b.PeerWait,
		Scanning:      a.Scanning + times*b.Scanning,
		Reading:       a.Reading + times*b.Reading,
		Decompressing: a.Decompressing + times*b.Decompressing,
		Opening:       a.Opening + times*b.Opening,
		Decoding:      a.Decoding + times*b.Decoding,
		StoredBytes:   a.StoredBytes + times*b.StoredBytes,
		Rows:          a.Rows + times*b.Rows,
		TableChunks:   a.TableChunks + times*b.TableChunks,
		Turns:         a.Turns + times*b.Turns,
		ActiveFiles:   a.ActiveFiles + times*b.ActiveFiles,
		OpenFiles:     a.OpenFiles + times*b.OpenFiles,
		TurnsWithRoom: a.TurnsWithRoom + times*b.TurnsWithRoom,
	}
}

// Since returns what has been done after an earlier reading.
func (a Totals) Since(earlier Totals) Totals { return a.plus(-1, earlier) }

// ReadingStage names the stage that waits for storage.
const ReadingStage = "reading"

const (
	decompressingStage = "decompressing"
	framingStage       = "finding rows"
	unpackingStage     = "unpacking pages"
	decodingStage      = "decoding"
)

// A Stage is one of the steps from a file to a batch.
type Stage struct {
	Name string `json:"name"`
	// Busy is how many threads were at work in it, on average.
	Busy float64 `json:"busy_threads"`
	// Available is how many threads could have been. All stages but decoding share one thread for each open file.
	Available float64 `json:"available_threads"`
}

// A Setup is what the user has chosen for a feed, and so what a recommendation can change.
type Setup struct {
	// Threads were asked for, Cores is how many of them can run at once, and the machine has MachineCores.
	Threads, Cores, MachineCores int
	// HasOwnThreads says that the script has set threads=.
	HasOwnThreads bool
	// InFileOrder says that the feed is ordered and not shuffled.
	InFileOrder bool
	// HasFilePerThread says that as many files are read side by side as there are threads.
	HasFilePerThread bool
	// ByPieces says that the feed reads pieces, and so in the order of the files whatever is asked for.
	ByPieces bool
	// CoresSetting and OpenFilesSetting are the job's keys for more cores and more open files, if there are any.
	CoresSetting, OpenFilesSetting string
}

// PerTurn gives the mean of a count that has been added up over turns.
func (a Totals) PerTurn(sum float64) float64 { return sum / max(a.Turns, 1) }

func (s Setup) parallelism() float64 { return float64(min(s.Threads, s.Cores)) }

// Stages returns the load on each stage, in the order of the data path. The last one is decoding.
func (a Totals) Stages(s Setup) []Stage {
	files := min(max(a.PerTurn(a.ActiveFiles), 1), s.parallelism())
	reading := Stage{ReadingStage, a.Reading / a.Elapsed, files}
	decoding := Stage{decodingStage, a.Decoding / a.Elapsed, s.parallelism()}
	if a.TableChunks > 0 {
		return []Stage{reading, {unpackingStage, max(a.Scanning-a.Reading, 0) / a.Elapsed, files}, decoding}
	}
	return []Stage{
		reading,
		{decompressingStage, a.Decompressing / a.Elapsed, files},
		{framingStage, max(a.Scanning-a.Reading-a.Decompressing, 0) / a.Elapsed, files},
		decoding,
	}
}

// BusiestStage finds whether the files' threads or the decoders have the higher load, and returns that load. Among
// the stages that share the files' threads, it picks the costliest.
func (a Totals) BusiestStage(s Setup) (_ Stage, load float64) {
	stages := a.Stages(s)
	perFile, decoding := stages[:len(stages)-1], stages[len(stages)-1]
	for _, each := range perFile {
		load += each.Busy / each.Available
	}
	costliest := slices.MaxFunc(perFile, func(x, y Stage) int { return cmp.Compare(x.Busy, y.Busy) })
	// Where every thread has a file, the stages compete for the same cores and only their costs matter.
	isDecodingCostlier := costliest.Available == decoding.Available && decoding.Busy >= costliest.Busy
	if decoders := decoding.Busy / decoding.Available; decoders >= load || isDecodingCostlier {
		return decoding, max(decoders, load)
	}
	return costliest, load
}

const (
	// notableWait is the fraction of its time that a consumer must wait before the user is warned.
	notableWait = 0.2
	// A stage with less than notableLoad has idle time, so it keeps nobody waiting.
	notableLoad = 0.4
)

// stallingStage names the stage that has kept the consumer waiting, if one has.
func (a Totals) stallingStage(s Setup) (_ Stage, found bool) {
	stage, load := a.BusiestStage(s)
	return stage, a.ConsumerWait-a.PeerWait >= notableWait*a.Elapsed && load >= notableLoad
}
