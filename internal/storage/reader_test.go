package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// A changingFile has the next of its contents each time that it is opened.
type changingFile struct {
	Tree
	contents []string
}

func (f *changingFile) Open(_ context.Context, _ string, offset, _ int64, _ Pin) (Section, error) {
	content := f.contents[0]
	f.contents = f.contents[1:]
	return Section{
		ReadCloser: io.NopCloser(strings.NewReader(content[min(int(offset), len(content)):])),
		FileEnd:    int64(len(content)),
	}, nil
}

func (*changingFile) IsTransient(error) bool { return true }

func TestAResumedReadDoesNotEndBeforeTheEndThatItHasKnown(t *testing.T) {
	const whole, offset = "0123456789", 4
	for _, known := range []int{0, offset, offset + 1} {
		system := &changingFile{contents: []string{whole[:known], whole}}
		resumed := &resumingReader{
			ctx: t.Context(), file: New(nil, nil, nil).File("", Pin{}), system: system, offset: offset,
			fileEnd: int64(len(whole)),
		}
		if got, err := io.ReadAll(resumed); string(got) != whole[offset:] || err != nil {
			t.Errorf("with %d bytes known: got %q, %v", known, got, err)
		}
	}
}

// A flakyBackend's reads break after a few bytes, and hand out rubbish as they do.
type flakyBackend struct {
	Backend
	content   string
	goodBytes int64
}

func (flakyBackend) IsTransient(error) bool { return true }

func (b flakyBackend) Open(_ context.Context, _ string, offset, _ int64, _ Pin) (Section, error) {
	if rest := b.content[offset:]; int64(len(rest)) > b.goodBytes {
		return Section{ReadCloser: io.NopCloser(io.MultiReader(strings.NewReader(rest[:b.goodBytes]), garbage{}))}, nil
	}
	return Section{ReadCloser: io.NopCloser(strings.NewReader(b.content[offset:]))}, nil
}

type garbage struct{}

func (garbage) Read(buffer []byte) (int, error) {
	return copy(buffer, "??"), fmt.Errorf("the connection broke: %w", io.EOF)
}

func TestAReadResumesAfterAFaultAndNeverTakesOneForTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		content := strings.Repeat("0123456789", 5)
		systems := map[string]Backend{
			"flaky": flakyBackend{content: content, goodBytes: 3},
			"dead":  flakyBackend{content: "0123456789"},
		}
		connect := func(_ context.Context, to Endpoint) (Backend, error) { return systems[to.Authority], nil }
		store := New(nil, []Driver{{Schemes: []string{"test"}, Connect: connect}}, nil)
		if got, err := store.ReadFile(t.Context(), "test://flaky/file"); string(got) != content || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		if _, err := store.ReadFile(t.Context(), "test://dead/file"); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}
