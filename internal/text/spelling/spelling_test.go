package spelling

import "testing"

func TestNearest(t *testing.T) {
	names := []string{"x", "id", "label", "labels", "country"}
	for word, want := range map[string]string{
		"lable": "label", "LABELS": "labels", "contry": "country", "ids": "id", "y": "", "price": "",
	} {
		if got := Nearest(word, names); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
