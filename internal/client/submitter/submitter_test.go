package submitter

import "testing"

func TestALocalFileMayBeAURLInAnySpelling(t *testing.T) {
	for name, want := range map[string]string{
		"": "", "a.xml": "a.xml", "file:/a": "/a", "file:///a": "/a", "file://localhost/a": "/a",
	} {
		if got := LocalPath(name); got != want {
			t.Errorf("%q gives %q", name, got)
		}
	}
}
