package storage

import (
	"context"
	"io"
	"strings"
	"testing"
)

// A forgetfulFile has the next of its contents each time that it is opened.
type forgetfulFile struct {
	treeBackend
	contents []string
}

func (f *forgetfulFile) open(_ context.Context, _ string, offset, _ int64, _ Pin) (section, error) {
	content := f.contents[0]
	f.contents = f.contents[1:]
	return section{
		ReadCloser: io.NopCloser(strings.NewReader(content[min(int(offset), len(content)):])),
		fileEnd:    int64(len(content)),
	}, nil
}

func (*forgetfulFile) isTransient(error) bool { return true }

func TestAResumedReadDoesNotEndBeforeTheEndThatItHasKnown(t *testing.T) {
	const whole, offset = "0123456789", 4
	for _, known := range []int{0, offset, offset + 1} {
		system := &forgetfulFile{contents: []string{whole[:known], whole}}
		resumed := &resumingReader{
			ctx: t.Context(), store: New(nil), system: system, offset: offset, fileEnd: int64(len(whole)),
		}
		if got, err := io.ReadAll(resumed); string(got) != whole[offset:] || err != nil {
			t.Errorf("with %d bytes known: got %q, %v", known, got, err)
		}
	}
}
