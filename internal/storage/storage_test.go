package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q in it", err, part)
		}
	}
}

func TestResolve(t *testing.T) {
	for _, test := range [][3]string{
		{"/home/me", "data/../x", "/home/me/x"},
		{"/home/me", "file:///x", "/x"},
		{"/home/me", "s3://bucket/line\nbreak/", "s3://bucket/line\nbreak"},
		{"/home/me", "hdfs:///x", "hdfs:///x"},
		{"/home/me", "12:30.csv", "/home/me/12:30.csv"},
		{"hdfs://nn:1/user/me", "x", "hdfs://nn:1/user/me/x"},
		{"hdfs://nn:1/user/me", "/x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs:///x", "hdfs://nn:1/x"},
		{"hdfs://nn:1/user/me", "hdfs://other/x", "hdfs://other/x"},
		{"hdfs://nn:1/user/me", "file:/x", "/x"},
	} {
		if got := Resolve(test[0], test[1]); got != test[2] {
			t.Errorf("%s from %s: got %s, want %s", test[1], test[0], got, test[2])
		}
	}
}

func TestBadPathsAreExplained(t *testing.T) {
	isolateFromClouds(t)
	for name, want := range map[string]string{
		"abfs://container/x":              "use a local, hdfs://, viewfs://, s3:// or gs:// path",
		"file://home/x":                   "three slashes",
		"s3:///x":                         "s3://BUCKET/PATH",
		"gs://logs-*/x":                   "with no pattern",
		"/no/such/folder/*":               "cannot find /no/such/folder",
		"/" + strings.Repeat("{0,1}", 64): "more than 10000 alternatives",
	} {
		_, err := New(nil).Find(t.Context(), []string{name})
		wantError(t, err, want)
	}
}

func TestALoopOfLinksIsAnError(t *testing.T) {
	folder := t.TempDir()
	must(t, os.Symlink(".", filepath.Join(folder, "again")))
	for _, name := range []string{folder, folder + "/**/x"} {
		_, err := New(nil).Find(t.Context(), []string{name})
		wantError(t, err, "does a link form a loop?")
	}
}

func TestALocalFileThatIsRewrittenInPlaceIsAnError(t *testing.T) {
	name := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(name, []byte("old rows"), 0o600))
	must(t, os.Chtimes(name, time.Time{}, time.Unix(1, 0)))
	file, err := New(nil).Open(t.Context(), name)
	must(t, err)
	_, err = io.ReadFull(file, make([]byte, 3))
	must(t, err)
	must(t, os.WriteFile(name, []byte("new ROWS"), 0o600))
	if rest, err := io.ReadAll(file); len(rest) > 0 || !errors.Is(err, ErrChanged) {
		t.Errorf("got %q, %v", rest, err)
	}
	must(t, file.Close())
}

func TestAFIFOWaitsForItsWriterUntilCancelled(t *testing.T) {
	open := func(ctx context.Context) (string, io.Reader) {
		name := filepath.Join(t.TempDir(), "fifo")
		must(t, unix.Mkfifo(name, 0o600))
		file, err := New(nil).Open(ctx, name)
		must(t, err)
		t.Cleanup(func() { must(t, file.Close()) })
		return name, file
	}
	name, file := open(t.Context())
	written := make(chan error)
	go func() { written <- os.WriteFile(name, []byte("rows"), 0) }()
	if got, err := io.ReadAll(file); string(got) != "rows" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	must(t, <-written)

	for _, hasWriter := range []bool{false, true} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		name, file := open(ctx)
		if hasWriter {
			writer, err := os.OpenFile(name, os.O_WRONLY, 0)
			must(t, err)
			t.Cleanup(func() { must(t, writer.Close()) })
			_, err = writer.WriteString("half a row")
			must(t, err)
		}
		if _, err := io.ReadAll(file); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a writer %v: got %v", hasWriter, err)
		}
		cancel()
	}
}

// A flakyBackend's reads break after a few bytes, and hand out rubbish as they do.
type flakyBackend struct {
	backend
	content   string
	goodBytes int64
}

func (flakyBackend) isTransient(error) bool { return true }

func (b flakyBackend) open(_ context.Context, _ string, offset, _ int64, _ Pin) (section, error) {
	if rest := b.content[offset:]; int64(len(rest)) > b.goodBytes {
		return section{ReadCloser: io.NopCloser(io.MultiReader(strings.NewReader(rest[:b.goodBytes]), rubbish{}))}, nil
	}
	return section{ReadCloser: io.NopCloser(strings.NewReader(b.content[offset:]))}, nil
}

type rubbish struct{}

func (rubbish) Read(buffer []byte) (int, error) {
	return copy(buffer, "??"), fmt.Errorf("the connection broke: %w", io.EOF)
}

func TestAReadResumesAfterAFaultAndNeverTakesOneForTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := New(nil)
		mount := func(authority string, system backend) {
			store.remotes[location{scheme: "hdfs", authority: authority}] = &remote{make(chan struct{}, 1), system}
		}
		mount("flaky", flakyBackend{content: strings.Repeat("0123456789", 5), goodBytes: 3})
		if got, err := store.ReadFile(t.Context(), "hdfs://flaky/file"); string(got) != strings.Repeat("0123456789",
			5) || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		mount("dead", flakyBackend{content: "0123456789"})
		if _, err := store.ReadFile(t.Context(), "hdfs://dead/file"); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	})
}
