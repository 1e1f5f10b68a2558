// Package transcripttest runs the scenarios of a state machine that are kept as transcripts.
//
// A transcript has a command on each line, and the output that it must bring indented below it. Lines that begin with
// # are comments. With -rewrite, the output that came replaces what was expected.
package transcripttest

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const indent = "  "

var rewrite = flag.Bool("rewrite", false, "rewrite the transcripts' expected output")

// A Player carries out the command with these words, and returns its lines of output.
type Player func(words []string) []string

// Run plays each transcript in testdata on a new player.
func Run(t *testing.T, newPlayer func(*testing.T) Player) {
	names, _ := filepath.Glob("testdata/*.txt") // the pattern is valid
	if len(names) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			want, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			got := replay(string(want), newPlayer(t))
			if !*rewrite {
				if diff := cmp.Diff(string(want), got); diff != "" {
					t.Error(diff)
				}
			} else if err := os.WriteFile(name, []byte(got), 0o600); err != nil {
				t.Error(err)
			}
		})
	}
}

func replay(transcript string, play Player) string {
	var got strings.Builder
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, indent) {
			continue
		}
		got.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			for _, output := range play(words) {
				got.WriteString(indent + output + "\n")
			}
		}
	}
	return got.String()
}
