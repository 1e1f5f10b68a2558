package tfplugin

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/s3"
)

// A fixture is a server on a local folder.
type fixture struct {
	*testing.T
	server   *Server
	root     string
	warnings chan string
}

func newFixture(t *testing.T, files ...string) *fixture {
	f := &fixture{T: t, root: t.TempDir() + "/", warnings: make(chan string, 10)}
	f.server = NewServer(storage.New(local.Backend(), []storage.Driver{s3.Driver}, nil), func(message string) {
		f.warnings <- message
	})
	for _, name := range files {
		f.put(name, "old")
	}
	return f
}

// A client is the plugin's end of a connection.
type client struct {
	net.Conn
	t *testing.T
}

// ask returns the data and the answer together.
func (c client) ask(request kind, payload string) (code, string) {
	c.t.Helper()
	if err := send(c, request, codeOK, []byte(payload)); err != nil {
		c.t.Fatal(err)
	}
	var received bytes.Buffer
	for {
		frame, err := readHeader(c)
		if err == nil {
			_, err = io.CopyN(&received, c, frame.size)
		}
		if err != nil {
			c.t.Fatal(err)
		} else if frame.kind == kindDone {
			return frame.code, received.String()
		}
	}
}

func (c client) do(request kind, payload string) string {
	c.t.Helper()
	outcome, answer := c.ask(request, payload)
	if outcome != codeOK {
		c.t.Fatal(answer)
	}
	return answer
}

func byteRange(offset, length int64) string { return string(numbers(offset, length)) }

func (f *fixture) connect() client {
	own, served := net.Pipe()
	go f.server.Serve(f.Context(), served)
	f.Cleanup(func() { _ = own.Close() })
	return client{own, f.T}
}

func (f *fixture) open(request kind, names ...string) client {
	f.Helper()
	file := f.connect()
	file.do(request, f.root+strings.Join(names, "\x00"+f.root))
	return file
}

func (f *fixture) put(name, content string) {
	file := f.open(kindOpenToWrite, name)
	file.do(kindWrite, content)
	file.do(kindClose, "")
}

func (f *fixture) kill(file client) {
	_ = file.Close()
	f.server.Finish()
}

// want compares all that is on the disk.
func (f *fixture) want(files string) {
	f.Helper()
	var found []string
	for _, pattern := range []string{"*", "*/*"} {
		names, _ := filepath.Glob(f.root + pattern)
		for _, name := range names {
			if content, err := os.ReadFile(name); err == nil {
				found = append(found, strings.TrimPrefix(name, f.root)+"="+string(content))
			}
		}
	}
	if got := strings.Join(found, " "); got != files {
		f.Errorf("got %q, want %q", got, files)
	}
}

func TestAKilledWriterLeavesOnlyWhatCannotHarm(t *testing.T) {
	for name, test := range map[string]struct {
		open    kind
		file    string
		flushes bool
		want    string
		warns   int
	}{
		"a replacement":         {kindOpenToWrite, "good", false, "good=old", 1},
		"a flushed replacement": {kindOpenToWrite, "good", true, "good=old", 1},
		"a new file":            {kindOpenToWrite, "new", false, "good=old", 1},
		"a flushed new file":    {kindOpenToWrite, "new", true, "good=old new=ab", 0},
		"an addition":           {kindOpenToAppend, "good", false, "good=oldab", 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "good")
			file := f.open(test.open, test.file)
			file.do(kindWrite, "a")
			if test.flushes {
				file.do(kindFlush, "")
			}
			file.do(kindWrite, "b")
			f.kill(file)
			f.want(test.want)
			if len(f.warnings) != test.warns {
				t.Errorf("got %d warnings", len(f.warnings))
			}
		})
	}
}

func TestACheckpointIsReplacedOnlyWithItsIndex(t *testing.T) {
	const shard = ".data-00000-of-00001"
	for _, temporary := range []string{"c_temp/part-00000-of-00001", "c.part-00000-of-00001"} {
		f := newFixture(t, "c.index", "c"+shard)
		save := func() client {
			f.put(temporary+shard, "new")
			f.open(kindRename, temporary+shard, "c"+shard)
			index := f.open(kindOpenToWrite, "c.index")
			index.do(kindWrite, "new")
			return index
		}
		f.kill(save())
		f.want("c" + shard + "=old c.index=old " + temporary + shard + "=new")
		save().do(kindClose, "")
		f.want("c" + shard + "=new c.index=new")

		f.put("mine"+shard, "mine")
		f.open(kindRename, "mine"+shard, "c"+shard)
		f.want("c" + shard + "=mine c.index=new")
	}
}

// A fullDisk takes a moment to refuse the bytes of a file.
type fullDisk struct{ storage.Backend }

func (d fullDisk) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return d.Backend.Write(ctx, name, func(io.Writer) error {
		disk, file := io.Pipe()
		time.AfterFunc(time.Second, func() { disk.CloseWithError(syscall.ENOSPC) })
		return content(file)
	})
}

func TestACheckpointIsKeptIfItsNewIndexCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shard, temporary = "c.data-00000-of-00001", "c_temp/part-00000-of-00001.data-00000-of-00001"
		f := newFixture(t, "c.index", shard)
		f.put(temporary, "new")
		f.server = NewServer(storage.New(fullDisk{local.Backend()}, nil, nil), func(string) {})
		f.open(kindRename, temporary, shard)
		index := f.open(kindOpenToWrite, "c.index")
		index.ask(kindWrite, "new")
		if outcome, _ := index.ask(kindClose, ""); outcome == codeOK {
			t.Error("the index was closed")
		}
		f.want(shard + "=old c.index=old " + temporary + "=new")
	})
}

func TestCostlyFlushesArePutOffButNeverMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "log")
		file, _, err := f.server.openWriter(t.Context(), f.root+"log", true)
		if err != nil {
			t.Fatal(err)
		}
		flushSlowly := func(text string) {
			file.write([]byte(text))
			file.countFlushTime(time.Now().Add(-time.Hour))
			if err := file.flush(false); err != nil || !file.flushIsDeferred.Load() {
				t.Errorf("the flush was not put off: %v", err)
			}
		}
		flushSlowly("a")
		<-time.After(maxFlushDelay)
		synctest.Wait()
		if file.flushIsDeferred.Load() {
			t.Error("time does not make the flush")
		}
		flushSlowly("b")
		f.open(kindList, "")
		if file.flushIsDeferred.Load() {
			t.Error("a listing does not make the flush")
		}
		f.want("log=oldab")
	})
}

func TestReadsInAnyOrderGiveTheFilesBytes(t *testing.T) {
	f, content := newFixture(t), make([]byte, 3*maxSkipBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	f.put("file", string(content))
	file, size, random := f.open(kindOpenToRead, "file"), int64(len(content)), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		offset, length := random.Int64N(size+chunkBytes), random.Int64N(3*chunkBytes)
		got := file.do(kindRead, byteRange(offset, length))
		if got != string(content[min(offset, size):min(offset+length, size)]) {
			t.Fatalf("got %d of %d bytes at %d", len(got), length, offset)
		}
	}
}

func TestAReaderFollowsGrowthButNotAReplacement(t *testing.T) {
	f := newFixture(t, "file")
	file := f.open(kindOpenToRead, "file")
	got := file.do(kindRead, byteRange(0, 10))
	f.put("file", "older")
	got += file.do(kindRead, byteRange(3, 10))
	for _, replacement := range []string{"other", "something else"} {
		f.put("file", replacement)
		got += file.do(kindRead, byteRange(5, 10))
		if outcome, text := file.ask(kindRead, byteRange(1, 2)); outcome != codeFailedPrecondition ||
			!strings.Contains(text, "changed") {
			t.Errorf("got %d, %q", outcome, text)
		}
	}
	if got != "older" {
		t.Errorf("got %q", got)
	}
}

func TestGlobsHaveTensorFlowsRules(t *testing.T) {
	f := newFixture(t, "a/_1", "a/2", "b/2", "b/[x]", "file")
	defer f.kill(f.open(kindOpenToWrite, "a/unfinished"))
	for pattern, want := range map[string]string{
		"*": "a b file", "a/*": "a/2 a/_1", "*/2": "a/2 b/2", "[!a]/?": "b/2", "[^b]/_1": "a/_1", `b/\[*`: "b/[x]",
		"file": "file", "file/*": "", "missing": "", "missing/*": "", "{a,b}": "",
	} {
		answer := f.connect().do(kindGlob, f.root+pattern)
		if got := strings.TrimSpace(strings.NewReplacer(f.root, "", "\x00", " ").Replace(answer)); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestErrorsHaveTensorFlowsCodesAndNameThePath(t *testing.T) {
	f := newFixture(t, "folder/file")
	for _, test := range []struct {
		request kind
		name    string
		want    code
	}{
		{kindOpenToRead, "missing", codeNotFound},
		{kindRemoveAll, "missing", codeNotFound},
		{kindMakeFolder, "folder", codeAlreadyExists},
		{kindOpenToAppend, "folder", codeFailedPrecondition},
		{kindRemoveFolder, "folder", codeFailedPrecondition},
		{kindRemoveFolder, "folder/file", codeFailedPrecondition},
		{kindList, "folder/file", codeFailedPrecondition},
		{kindOpenToWrite, "folder/file/below", codeFailedPrecondition},
		{kindMakeFolder, "folder/file/below", codeFailedPrecondition},
		{kindMakeFolders, "folder/file/far/below", codeFailedPrecondition},
		{kindGlob, "folder/[", codeInvalidArgument},
	} {
		if got, text := f.connect().ask(test.request, f.root+test.name); got != test.want ||
			!strings.Contains(text, test.name) {
			t.Errorf("%v: got %d, %s", test, got, text)
		}
	}
	f.want("folder/file=old")
}

func TestAFailedWriteFailsTheClose(t *testing.T) {
	f := newFixture(t, "log")
	file := f.open(kindOpenToAppend, "log")
	if err := os.Remove(f.root + "log"); err != nil { // as another task might
		t.Fatal(err)
	}
	first, _ := file.ask(kindWrite, "lost")
	if last, _ := file.ask(kindClose, ""); first != codeFailedPrecondition || last != first {
		t.Errorf("got %d, then %d", first, last)
	}
}
