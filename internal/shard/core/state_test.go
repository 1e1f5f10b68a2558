package core

import (
	"strings"
	"testing"
)

func TestALongJobKeepsASmallState(t *testing.T) {
	for name, test := range map[string]struct{ start, pass string }{
		"an iteration for each epoch": {"feed train", "a joins train; b joins train; a acquires 4; a finishes; b finishes"},
		"results again and again":     {"feed score results", "a joins score; b joins score; filled; a finishes; b finishes"},
		"passes after a stop":         {"feed train; stop", "a joins train; b joins train; a finishes; b finishes"},
	} {
		s := &script{t: t, stored: &fakeStorage{}, feeds: map[string]Config{}}
		play := func(commands string) int {
			for command := range strings.SplitSeq(commands, ";") {
				s.play(strings.Fields(command))
			}
			return len(s.snapshot)
		}
		play("job a b;" + test.start)
		passes := strings.Repeat(test.pass+";", 19) + test.pass
		if early, late := play(passes), play(passes+";"+passes); late > early+early/10 {
			t.Errorf("%s: the snapshot grows from %d to %d bytes", name, early, late)
		}
	}
}
