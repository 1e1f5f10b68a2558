package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// version is set by scripts/build_bundle.py, to the version of the Python package.
var version = "unknown"

type build struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
	Go       string `json:"go"`
	// Commit is empty for a build from outside a Git checkout.
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
}

func thisBuild() build {
	b := build{Version: version, Platform: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
	if info, known := debug.ReadBuildInfo(); known {
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				b.Commit = setting.Value
			case "vcs.modified":
				b.Modified = setting.Value == "true"
			}
		}
	}
	return b
}

func (b build) String() string {
	details := []string{b.Platform, b.Go}
	if b.Commit != "" {
		details = append(details, fmt.Sprintf("commit %.12s", b.Commit))
	}
	if b.Modified {
		details = append(details, "modified")
	}
	return fmt.Sprintf("%s (%s)", b.Version, strings.Join(details, ", "))
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:               "version",
		Short:             "Print the release, and what it was built for and from",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			b := thisBuild()
			return printAs(command, asJSON, b, fmt.Sprintln("treadle", b))
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return command
}
