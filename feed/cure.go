package feed

import (
	"fmt"
	"math"
)

// A Cure says where a limit can be lifted.
type Cure string

// These names are stored in jobs' histories.
const (
	// MoreOpenFiles and MoreCores are settings of the job.
	MoreOpenFiles Cure = "open_files"
	MoreCores     Cure = "cores"
	// InScript is an argument of the feed.
	InScript Cure = "script"
	// Elsewhere is the data, its storage, the machine or the number of workers.
	Elsewhere Cure = "elsewhere"
)

// A Verdict is why a feed has kept its consumer waiting. The zero value blames nothing.
type Verdict struct {
	// Limit is the stage to blame, and Remedy says for people what would speed it up.
	Limit, Remedy string
	Cure          Cure
	// Width is how many files were open, for MoreOpenFiles, and otherwise how many threads could run.
	Width int
}

// verdict prefers a setting to a change of the script, and that to one of the data.
func (a activity) verdict(s setup, limit Stage) Verdict {
	if open := a.perTurn(a.turnFiles); a.wantsOpenFiles(s, limit) {
		width := int(math.Round(open))
		remedy := fmt.Sprintf("each file is slow to start, so raise %s above the %d now open",
			s.openFilesSetting, width)
		return Verdict{limit.Name, remedy, MoreOpenFiles, width}
	}
	cure, remedy := a.remedy(s, limit)
	return Verdict{limit.Name, remedy, cure, int(s.parallelism())}
}

// hasSmallFiles says that most of the work on files is for their first blocks, which are all that is read ahead.
func (a activity) hasSmallFiles() bool { return a.opening >= a.lanes/2 }

func (a activity) wantsOpenFiles(s setup, limit Stage) bool {
	hasCoreToSpare := limit.Name != decodingStage && a.perTurn(a.turnFiles) <= s.parallelism()-0.5
	return s.openFilesSetting != "" && (limit.Name == readingStage || hasCoreToSpare) && a.hasSmallFiles() &&
		a.perTurn(a.roomyTurns) >= 0.5
}

func (a activity) remedy(s setup, limit Stage) (Cure, string) {
	const fasterStorage = "use faster or nearer storage, or compress the files"
	cure, moreThreads := s.moreThreads()
	switch {
	case limit.Name == decodingStage:
		return cure, moreThreads
	case s.byPieces:
		return Elsewhere,
			"with results, a ledger or a watch, a task reads one file at a time; use more workers, or fewer and larger files"
	case limit.Name == readingStage && a.hasSmallFiles() && s.openFilesSetting != "":
		return Elsewhere,
			"each file is slow to start and no more can be open, so write fewer and larger files, or use nearer storage"
	case s.threads == 1 && s.hasFileForThread:
		return cure, moreThreads
	case s.inFileOrder && a.perTurn(a.turnFiles) > 1:
		return InScript, "ordered=False lets as many files be read at once as there are threads"
	case a.perTurn(a.turnLanes) <= max(s.parallelism()-0.5, 1):
		return Elsewhere, "each file gets one thread for that, so write the data as more files" + s.andUnordered()
	case limit.Name == readingStage && s.hasFileForThread && cure != Elsewhere:
		return cure, moreThreads + ", to read more files at once; or " + fasterStorage
	case limit.Name == readingStage:
		return Elsewhere, fasterStorage
	case !s.hasFileForThread && s.cores >= s.machineCores: // no quota holds the files' threads back
		cure, moreThreads = Elsewhere, "use more workers"
	}
	if limit.Name == decompressingStage {
		moreThreads += "; or use a faster codec, such as zstd or LZ4"
	}
	return cure, moreThreads
}

func (s setup) andUnordered() string {
	if s.inFileOrder {
		return ", and give ordered=False"
	}
	return ""
}

func (s setup) moreThreads() (Cure, string) {
	moreCores := "give the feed more cores"
	if s.coresSetting != "" {
		moreCores = "raise " + s.coresSetting
	}
	switch {
	case int(s.parallelism()) >= s.machineCores:
		return Elsewhere, fmt.Sprintf(
			"the feed has all %d cores of this machine, so use more workers or a larger machine", s.machineCores)
	case s.hasOwnThreads && s.threads <= s.cores:
		return InScript, fmt.Sprintf("raise threads= (now %d), and %s to match", s.threads, moreCores)
	case s.coresSetting == "":
		return Elsewhere, moreCores
	default:
		return MoreCores, fmt.Sprintf("%s above the %.0f threads that can run now", moreCores, s.parallelism())
	}
}
