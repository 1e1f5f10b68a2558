package metrics

import (
	"fmt"
	"math"
)

// A RecommendationKind says where the user can remove a bottleneck.
type RecommendationKind string

// These names are stored in jobs' histories.
const (
	// MoreOpenFiles and MoreCores are settings of the job.
	MoreOpenFiles RecommendationKind = "open_files"
	MoreCores     RecommendationKind = "cores"
	// InScript is an argument of the feed.
	InScript RecommendationKind = "script"
	// Elsewhere is the data, its storage, the machine or the number of workers.
	Elsewhere RecommendationKind = "elsewhere"
)

// A Bottleneck is why a feed has kept its consumer waiting. The zero value means that nothing has.
type Bottleneck struct {
	// Stage is the name of the slowest stage, and Recommendation tells the user what would speed it up.
	Stage, Recommendation string
	Kind                  RecommendationKind
	// Width is how many files were open, for MoreOpenFiles, and otherwise how many threads could run.
	Width int
}

// Bottleneck recommends how to speed up the slowest stage. It prefers a setting of the job to a change of the
// script, and a change of the script to a change of the data.
func (a Totals) Bottleneck(s Setup, slowest Stage) Bottleneck {
	if open := a.PerTurn(a.OpenFiles); a.wantsOpenFiles(s, slowest) {
		width := int(math.Round(open))
		recommendation := fmt.Sprintf("each file is slow to start, so raise %s above the %d now open",
			s.OpenFilesSetting, width)
		return Bottleneck{slowest.Name, recommendation, MoreOpenFiles, width}
	}
	kind, recommendation := a.recommend(s, slowest)
	return Bottleneck{slowest.Name, recommendation, kind, int(s.parallelism())}
}

// hasSmallFiles says that most of the work on files goes into their first blocks. Only those are read ahead.
func (a Totals) hasSmallFiles() bool { return a.Opening >= a.Scanning/2 }

// hasRoom says that more files could have been read at once.
func (a Totals) hasRoom() bool { return a.PerTurn(a.TurnsWithRoom) >= 0.5 }

func (a Totals) wantsOpenFiles(s Setup, slowest Stage) bool {
	hasIdleCore := slowest.Name != decodingStage && a.PerTurn(a.OpenFiles) <= s.parallelism()-0.5
	return s.OpenFilesSetting != "" && (slowest.Name == ReadingStage || hasIdleCore) && a.hasSmallFiles() && a.hasRoom()
}

func (a Totals) recommend(s Setup, slowest Stage) (RecommendationKind, string) {
	const fewerColumns = "give features for only the columns that you need"
	fasterStorage := "use faster or nearer storage, or compress the files"
	if a.TableChunks > 0 {
		fasterStorage = "use faster or nearer storage, or " + fewerColumns
	}
	kind, moreThreads := s.moreThreads()
	switch {
	case slowest.Name == decodingStage:
		return kind, moreThreads
	case s.ByPieces:
		return Elsewhere, "with results, a ledger or a watch, a task keeps its rows in the order of the files; " +
			"use more workers"
	case slowest.Name == ReadingStage && a.hasSmallFiles() && !a.hasRoom():
		return Elsewhere, "each file is slow to start and no more can be open, " +
			"so write fewer and larger files, or use nearer storage"
	case s.Threads == 1 && s.HasFilePerThread:
		return kind, moreThreads
	case s.InFileOrder && a.PerTurn(a.OpenFiles) > 1:
		return InScript, "ordered=False lets as many files be read at once as there are threads"
	case a.PerTurn(a.ActiveFiles) <= max(s.parallelism()-0.5, 1):
		return Elsewhere, "each file gets one thread for that, so write the data as more files" + s.andUnordered()
	case slowest.Name == ReadingStage && s.HasFilePerThread && kind != Elsewhere:
		return kind, moreThreads + ", to read more files at once; or " + fasterStorage
	case slowest.Name == ReadingStage:
		return Elsewhere, fasterStorage
	case !s.HasFilePerThread && s.Cores >= s.MachineCores: // no quota holds the files' threads back
		kind, moreThreads = Elsewhere, "use more workers"
	}
	if slowest.Name == decompressingStage {
		moreThreads += "; or use a faster codec, such as zstd or LZ4"
	}
	if slowest.Name == unpackingStage {
		moreThreads += "; or " + fewerColumns
	}
	return kind, moreThreads
}

func (s Setup) andUnordered() string {
	if s.InFileOrder {
		return ", and give ordered=False"
	}
	return ""
}

// moreThreads recommends how to let more of the feed's threads run.
func (s Setup) moreThreads() (RecommendationKind, string) {
	moreCores := "give the feed more cores"
	if s.CoresSetting != "" {
		moreCores = "raise " + s.CoresSetting
	}
	switch {
	case int(s.parallelism()) >= s.MachineCores:
		return Elsewhere, fmt.Sprintf(
			"the feed has all %d cores of this machine, so use more workers or a larger machine", s.MachineCores)
	case s.HasOwnThreads && s.Threads <= s.Cores:
		return InScript, fmt.Sprintf("raise threads= (now %d), and %s to match", s.Threads, moreCores)
	case s.CoresSetting == "":
		return Elsewhere, moreCores
	default:
		return MoreCores, fmt.Sprintf("%s above the %.0f threads that can run now", moreCores, s.parallelism())
	}
}
