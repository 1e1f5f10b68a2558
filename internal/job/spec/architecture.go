package spec

import (
	"fmt"
	"runtime"
	"strings"
)

// AdviseOnArchitecture explains output in which a node's shell could not start a program that is for
// another processor, and gives "" for any other. Every process of a job runs the submitter's binary.
func AdviseOnArchitecture(output string) string {
	for line := range strings.SplitSeq(output, "\n") {
		switch {
		case !strings.Contains(line, ": cannot execute binary file"):
		case strings.Contains(line, "/bin/treadle: "):
			return fmt.Sprintf("The node's architecture is not %s, "+
				"which Treadle has from the machine that submitted the job. "+
				"Submit from a machine like the nodes, "+
				"or keep the job on %[1]s nodes with tony.application.node-label.", runtime.GOARCH)
		default:
			return fmt.Sprintf("That program is not for the node's architecture, linux/%s. "+
				"Build it, or pack the environment, on a machine like the nodes.", runtime.GOARCH)
		}
	}
	return ""
}
