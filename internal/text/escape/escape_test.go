package escape

import "testing"

func TestControlsAreEscapedAndLettersAreNot(t *testing.T) {
	const text, want = "Plzeň\x1b[2J\n\u202e\u2028", `Plzeň\x1b[2J\n\u202e\u2028`
	if got := Controls(text); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
