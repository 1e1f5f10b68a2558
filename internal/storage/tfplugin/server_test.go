package tfplugin

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/local"
	"github.com/treadle-ml/treadle/internal/storage/s3"
)

// A bench is a server on a local folder.
type bench struct {
	*testing.T
	server   *Server
	root     string
	warnings chan string
}

func newBench(t *testing.T, files ...string) *bench {
	b := &bench{T: t, root: t.TempDir() + "/", warnings: make(chan string, 10)}
	b.server = NewServer(storage.New(local.Backend(), []storage.Driver{s3.Driver}, nil), func(message string) {
		b.warnings <- message
	})
	for _, name := range files {
		b.put(name, "old")
	}
	return b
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

func span(offset, length int64) string { return string(numbers(offset, length)) }

func (b *bench) connect() client {
	own, served := net.Pipe()
	go b.server.Serve(b.Context(), served)
	b.Cleanup(func() { _ = own.Close() })
	return client{own, b.T}
}

func (b *bench) open(request kind, names ...string) client {
	b.Helper()
	file := b.connect()
	file.do(request, b.root+strings.Join(names, "\x00"+b.root))
	return file
}

func (b *bench) put(name, content string) {
	file := b.open(kindOpenToWrite, name)
	file.do(kindWrite, content)
	file.do(kindClose, "")
}

func (b *bench) kill(file client) {
	_ = file.Close()
	b.server.Finish()
}

// want compares all that is on the disk.
func (b *bench) want(files string) {
	b.Helper()
	var found []string
	for _, pattern := range []string{"*", "*/*"} {
		names, _ := filepath.Glob(b.root + pattern)
		for _, name := range names {
			if content, err := os.ReadFile(name); err == nil {
				found = append(found, strings.TrimPrefix(name, b.root)+"="+string(content))
			}
		}
	}
	if got := strings.Join(found, " "); got != files {
		b.Errorf("got %q, want %q", got, files)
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
			b := newBench(t, "good")
			file := b.open(test.open, test.file)
			file.do(kindWrite, "a")
			if test.flushes {
				file.do(kindFlush, "")
			}
			file.do(kindWrite, "b")
			b.kill(file)
			b.want(test.want)
			if len(b.warnings) != test.warns {
				t.Errorf("got %d warnings", len(b.warnings))
			}
		})
	}
}

func TestACheckpointIsReplacedOnlyWithItsIndex(t *testing.T) {
	const shard = ".data-00000-of-00001"
	for _, temporary := range []string{"c_temp/part-00000-of-00001", "c.part-00000-of-00001"} {
		b := newBench(t, "c.index", "c"+shard)
		save := func() client {
			b.put(temporary+shard, "new")
			b.open(kindRename, temporary+shard, "c"+shard)
			index := b.open(kindOpenToWrite, "c.index")
			index.do(kindWrite, "new")
			return index
		}
		b.kill(save())
		b.want("c" + shard + "=old c.index=old " + temporary + shard + "=new")
		save().do(kindClose, "")
		b.want("c" + shard + "=new c.index=new")

		b.put("mine"+shard, "mine")
		b.open(kindRename, "mine"+shard, "c"+shard)
		b.want("c" + shard + "=mine c.index=new")
	}
}

func TestCostlyFlushesArePutOffButNeverMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, "log")
		file, _, err := b.server.openWriter(t.Context(), b.root+"log", true)
		if err != nil {
			t.Fatal(err)
		}
		flushSlowly := func(text string) {
			file.write([]byte(text))
			file.charge(time.Now().Add(-time.Hour))
			if err := file.flush(false); err != nil || !file.owed.Load() {
				t.Errorf("the flush was not put off: %v", err)
			}
		}
		flushSlowly("a")
		<-time.After(maxFlushDelay)
		synctest.Wait()
		if file.owed.Load() {
			t.Error("time does not make the flush")
		}
		flushSlowly("b")
		b.open(kindList, "")
		if file.owed.Load() {
			t.Error("a listing does not make the flush")
		}
		b.want("log=oldab")
	})
}

func TestReadsInAnyOrderGiveTheFilesBytes(t *testing.T) {
	b, content := newBench(t), make([]byte, 3*maxSkipBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	b.put("file", string(content))
	file, size, random := b.open(kindOpenToRead, "file"), int64(len(content)), rand.New(rand.NewPCG(1, 1))
	for range 100 {
		offset, length := random.Int64N(size+chunkBytes), random.Int64N(3*chunkBytes)
		if got := file.do(kindRead,
			span(offset, length)); got != string(content[min(offset, size):min(offset+length, size)]) {
			t.Fatalf("got %d of %d bytes at %d", len(got), length, offset)
		}
	}
}

func TestAReaderFollowsGrowthButNotAReplacement(t *testing.T) {
	b := newBench(t, "file")
	file := b.open(kindOpenToRead, "file")
	got := file.do(kindRead, span(0, 10))
	b.put("file", "older")
	got += file.do(kindRead, span(3, 10))
	for _, replacement := range []string{"other", "something else"} {
		b.put("file", replacement)
		got += file.do(kindRead, span(5, 10))
		if outcome, text := file.ask(kindRead, span(1, 2)); outcome != codeFailedPrecondition ||
			!strings.Contains(text, "changed") {
			t.Errorf("got %d, %q", outcome, text)
		}
	}
	if got != "older" {
		t.Errorf("got %q", got)
	}
}

func TestGlobsHaveTensorFlowsRules(t *testing.T) {
	b := newBench(t, "a/_1", "a/2", "b/2", "b/[x]", "file")
	defer b.kill(b.open(kindOpenToWrite, "a/unfinished"))
	for pattern, want := range map[string]string{
		"*": "a b file", "a/*": "a/2 a/_1", "*/2": "a/2 b/2", "[!a]/?": "b/2", "[^b]/_1": "a/_1", `b/\[*`: "b/[x]",
		"file": "file", "file/*": "", "missing": "", "missing/*": "", "{a,b}": "",
	} {
		answer := b.connect().do(kindGlob, b.root+pattern)
		if got := strings.TrimSpace(strings.NewReplacer(b.root, "", "\x00", " ").Replace(answer)); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestErrorsHaveTensorFlowsCodesAndNameThePath(t *testing.T) {
	b := newBench(t, "folder/file")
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
		if got, text := b.connect().ask(test.request, b.root+test.name); got != test.want ||
			!strings.Contains(text, test.name) {
			t.Errorf("%v: got %d, %s", test, got, text)
		}
	}
	b.want("folder/file=old")
}

func TestAFailedWriteFailsTheClose(t *testing.T) {
	b := newBench(t, "log")
	file := b.open(kindOpenToAppend, "log")
	if err := os.Remove(b.root + "log"); err != nil { // as another task might
		t.Fatal(err)
	}
	first, _ := file.ask(kindWrite, "lost")
	if last, _ := file.ask(kindClose, ""); first != codeFailedPrecondition || last != first {
		t.Errorf("got %d, then %d", first, last)
	}
}
