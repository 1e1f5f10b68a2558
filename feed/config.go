package feed

import (
	"fmt"
	"os"
)

// Config is what a service needs from the process that hosts it. Only Key is required. The service reads files as
// the Hadoop user of the process's environment, and gives each feed all of its rows. Only in a job does Treadle's
// runner, as the Host, change that.
type Config struct {
	// Key is what a consumer must present.
	Key string
	// Host is told what the user should know. If it is nil, warnings go to standard error.
	Host Host
	// Seed is for the feeds that set none.
	Seed uint64
	// Threads is how many threads decode, for the feeds that set no number. By default each core has one, and
	// there are at least two.
	Threads int
	// OpenFiles is how many files a feed reads at once. By default it adapts that to its storage.
	OpenFiles int
	// SpillFolder is where statistics and vocabularies keep what is not in memory. By default it is the temporary one.
	SpillFolder string
	// Cache is off by default.
	Cache CacheConfig

	// Job lets a retry recognise the results that it wrote before. If it is empty, there are no retries.
	Job string
	// IsBystander says that other tasks read the training rows. After a stop, this task's first feed is then taken
	// for its last evaluation, and is allowed to finish.
	IsBystander bool
	// CoresSetting and OpenFilesSetting are the job's keys that give this task more cores, and that set OpenFiles.
	// They are named in the recommendations for a slow feed.
	CoresSetting, OpenFilesSetting string
}

// A Host is the process in which a service runs. Its methods may be called from several goroutines at once.
type Host interface {
	// Warn tells the user something.
	Warn(message string)
}

// WarnFunc makes a Host of a function.
type WarnFunc func(message string)

// Warn calls f.
func (f WarnFunc) Warn(message string) { f(message) }

func warnOnStandardError(message string) { fmt.Fprintln(os.Stderr, "treadle: warning:", message) }
