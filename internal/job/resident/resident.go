// Package resident lowers what YARN counts as this process's memory.
package resident

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ReleasePages unmaps the program's unchanged pages. YARN charges each container for every page that is mapped, and
// most have served only to start the process. Those that are needed again come back from the page cache.
func ReleasePages() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it, nothing is released
	var start, end uintptr
	var access string
	for line := range strings.Lines(string(mappings)) {
		switch {
		case strings.HasSuffix(line, " "+program+"\n"):
			_, _ = fmt.Sscanf(line, "%x-%x %s", &start, &end, &access) // access stays empty if it fails
		case strings.HasPrefix(line, "Anonymous:"):
			// Anonymous pages hold changes, such as a loader's relocations, which would be lost.
			if (access == "r-xp" || access == "r--p") && strings.HasSuffix(line, " 0 kB\n") {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
			}
			access = ""
		}
	}
}
