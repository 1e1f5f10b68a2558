package profile

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/treadle-ml/treadle/internal/advice/report"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// A setting is advised for the job's next run. Its key and value need no quoting in a shell.
type setting struct {
	Key         string `json:"key"`
	Value       string `json:"value"`
	Was         string `json:"was"`
	Measurement string `json:"measurement"`
}

// adviseSizes turns each advised size that differs from the granted one into settings.
func (a *analysis) adviseSizes() {
	for _, g := range a.Types {
		if g.Advised == g.Granted {
			continue
		}
		if !jobspec.IsTypeName(g.Name) { // a history is only a file, which anybody may have written
			a.addCaveat("No setting is given for %q, which is not the name of a task type.", g.Name)
			continue
		}
		advise := func(differs bool, key, value, was, reason string) {
			if differs {
				a.Settings = append(a.Settings, setting{"tony." + g.Name + "." + key, value, was, reason})
			}
		}
		advise(g.Advised.MemoryMB != g.Granted.MemoryMB, "memory", memoryValue(g.Advised.MemoryMB),
			memoryValue(g.Asked.MemoryMB), g.memoryReason)
		advise(g.Advised.VCores != g.Granted.VCores, "vcores", strconv.Itoa(g.Advised.VCores),
			strconv.Itoa(g.Asked.VCores), g.coresReason)
		advise(g.Advised.GPUs != g.Granted.GPUs, "gpus", strconv.Itoa(g.Advised.GPUs), strconv.Itoa(g.Asked.GPUs),
			g.gpusReason)
	}
}

func memoryValue(megabytes int64) string {
	if megabytes%1024 == 0 {
		return fmt.Sprintf("%dg", megabytes/1024)
	}
	return fmt.Sprintf("%dm", megabytes)
}

var unsafeInComment = regexp.MustCompile(`[^A-Za-z0-9 ,.:%_-]`)

// confLines formats settings as lines that continue a shell command. A plain comment would end the command, so each is
// in backquotes, which expand to nothing.
func confLines(settings []setting) (lines report.Lines) {
	width := 0
	for _, each := range settings {
		width = max(width, len(each.Key)+1+len(each.Value))
	}
	for i, each := range settings {
		line := fmt.Sprintf("--conf %-*s `# %s`",
			width, each.Key+"="+each.Value, unsafeInComment.ReplaceAllString(each.Measurement, "_"))
		if i < len(settings)-1 {
			line += ` \`
		}
		lines = append(lines, line)
	}
	return lines
}

func duration(seconds float64) string { return report.Seconds(seconds).String() }

func size(megabytes float64) string {
	if megabytes < 1024 {
		return fmt.Sprintf("%.0f MB", megabytes)
	}
	return strconv.FormatFloat(float64(int64(megabytes/102.4+0.5))/10, 'f', -1, 64) + " GB"
}

// amount formats a value with at least two significant digits.
func amount(value float64) string {
	decimals := 0
	for scaled := value; scaled > 0 && scaled < 10 && decimals < 4; scaled *= 10 {
		decimals++
	}
	return report.Number(value, decimals).String()
}
