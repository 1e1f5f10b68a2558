package bucket

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Package storagetest imports this one, so its helpers cannot be used here.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q in it", err, want)
	}
}

// A cannedBucket answers every request for a range alike.
type cannedBucket struct {
	Bucket
	answer Download
}

func (b cannedBucket) Get(context.Context, string, string) (Download, error) { return b.answer, nil }

func TestABodyThatIsNotTheRangeIsAnError(t *testing.T) {
	for contentRange, want := range map[string]string{
		"bytes 2-9/10": "unexpected EOF",
		"bytes 3-6/10": "when asked for",
		"bytes 0-1/10": "when asked for",
		"bytes 2-5/*":  "malformed range",
		"":             "does not say how long",
	} {
		opened, err := openRange(t.Context(), cannedBucket{
			answer: Download{io.NopCloser(strings.NewReader("2345")), contentRange, -1, storage.Version{}},
		}, "x", 2, 0)
		if err == nil {
			_, err = io.ReadAll(opened)
			must(t, opened.Close())
		}
		wantError(t, err, want)
	}
}

func TestTheIdleTimeoutCountsOnlyTheServersSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The server takes an upload slowly, sends "ab", and falls silent.
		client := IdleTransport{Timeout: time.Minute, Send: func(request *http.Request) (*http.Response, error) {
			for err := error(nil); err == nil; _, err = request.Body.Read(make([]byte, 1)) {
				<-time.After(50 * time.Second)
			}
			body, server := io.Pipe()
			context.AfterFunc(request.Context(), func() { server.CloseWithError(context.Cause(request.Context())) })
			go func() { _, _ = io.WriteString(server, "ab") }()
			return &http.Response{Body: body}, nil
		}}
		response, err := client.Do(httptest.NewRequestWithContext(t.Context(), http.MethodPut, "http://localhost/",
			strings.NewReader("slow")))
		must(t, err)
		for range 2 {
			<-time.After(time.Hour)
			_, err := response.Body.Read(make([]byte, 1))
			must(t, err)
		}
		_, err = response.Body.Read(make([]byte, 1))
		wantError(t, err, "localhost sent nothing for 1m0s")
		must(t, response.Body.Close())
	})
}
