package tfplugin

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func (c client) wantError(request kind, payload string, want code, text string) {
	c.t.Helper()
	if got, answer := c.ask(request, payload); got != want || !strings.Contains(answer, text) {
		c.t.Errorf("got %d, %q; want %d, %q", got, answer, want, text)
	}
}

// failToRead has a request meet a fault, in the form of a link to itself in the file's place.
func (f *fixture) failToRead(request kind, name string) {
	path := f.root + name
	_ = os.Rename(path, path+".aside") // it may be missing
	if err := os.Symlink(path, path); err != nil {
		f.Fatal(err)
	}
	f.connect().wantError(request, path, codeUnknown, name)
	if err := os.Remove(path); err != nil {
		f.Fatal(err)
	}
	_ = os.Rename(path+".aside", path)
}

func TestAnUnreadCheckpointIsNotOverwritten(t *testing.T) {
	for _, request := range []kind{kindExists, kindStat} {
		f := newFixture(t, "run/checkpoint", "other")
		f.failToRead(request, "run/checkpoint")
		if len(f.warnings) != 1 {
			t.Errorf("got %d warnings", len(f.warnings))
		}
		f.open(kindExists, "run/checkpoint") // which tells the script nothing of its content
		f.connect().wantError(kindOpenToWrite, f.root+"run//ckpt-1.index", codeFailedPrecondition,
			"run the job again")
		for _, change := range []kind{kindRename, kindCopy} {
			f.connect().wantError(change, f.root+"other\x00"+f.root+"run/checkpoint", codeFailedPrecondition,
				"could not be read")
		}
		f.put("other", "new")
		f.open(kindOpenToRead, "run/checkpoint").do(kindRead, byteRange(0, 10))
		f.put("run/ckpt-11.index", "new")
		f.want("other=new run/checkpoint=old run/ckpt-11.index=new")
	}
}

func TestAnUnreadCheckpointThatIsMissingStopsNothing(t *testing.T) {
	f := newFixture(t)
	f.failToRead(kindExists, "checkpoint")
	f.put("checkpoint", "new")
	f.put("ckpt-1.index", "new")
	f.want("checkpoint=new ckpt-1.index=new")
}

func TestUnfinishedWeightsReplaceNothing(t *testing.T) {
	// As h5py leaves the start of a file of 10,048 bytes, before and after closing it.
	file := func(flags, end string, size int) string {
		head, _ := hex.DecodeString("894844460d0a1a0a000000000008080004001000" + flags +
			"0000000000000000ffffffffffffffff" + end)
		return (string(head) + strings.Repeat("\x00", size))[:size]
	}
	f := newFixture(t, "m.weights.h5")
	for _, content := range []string{
		file("01000000", "0008", 10_048), file("00000000", "4027", 10_047), file("00000000", "4027", 20), "",
	} {
		weights := f.open(kindOpenToWrite, "m.weights.h5")
		weights.do(kindWrite, content)
		weights.wantError(kindClose, "", codeFailedPrecondition, "incomplete")
		f.want("m.weights.h5=old")
	}
	f.put("m.weights.h5", file("00000000", "4027", 10_048))
	f.put("m.weights.h5", "no HDF5")
	f.put("m.keras", "old")
	f.open(kindOpenToWrite, "m.keras").wantError(kindClose, "", codeFailedPrecondition, "incomplete")
	f.put("ancient.h5", file("01000000", "4027", 10_048))
}

func TestAnOpenFileNeverComesBackUnderItsOldName(t *testing.T) {
	for name, test := range map[string]struct {
		change  kind
		paths   []string
		flushed bool
		outcome code
		want    string
	}{
		"renamed":            {kindRename, []string{"d/a", "b"}, true, codeOK, "b=123 other=old"},
		"its folder renamed": {kindRename, []string{"d/", "e"}, true, codeOK, "other=old e/a=123"},
		"replaced": {
			kindRename, []string{"other", "d/a"}, true, codeFailedPrecondition, "d/a=old",
		},
		"removed":                       {kindRemoveFile, []string{"d/a"}, true, codeFailedPrecondition, "other=old"},
		"its folder removed":            {kindRemoveAll, []string{"d"}, true, codeFailedPrecondition, "other=old"},
		"its folder removed, unflushed": {kindRemoveAll, []string{"d"}, false, codeFailedPrecondition, "other=old"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "other")
			file := f.open(kindOpenToWrite, "d/a")
			file.do(kindWrite, "1")
			if test.flushed {
				file.do(kindFlushNow, "")
			}
			file.do(kindWrite, "2")
			f.open(test.change, test.paths...)
			file.ask(kindWrite, "3")
			file.wantError(kindClose, "", test.outcome, "")
			f.want(test.want)
		})
	}
}

func TestTheSecondOfTwoAppendersToANewFileFails(t *testing.T) {
	f := newFixture(t)
	first, second := f.open(kindOpenToAppend, "log"), f.open(kindOpenToAppend, "log")
	first.do(kindWrite, "first")
	second.do(kindWrite, "second")
	first.do(kindClose, "")
	second.wantError(kindClose, "", codeFailedPrecondition, "another writer")
	f.want("log=first")
}

func TestALongWaitGetsOneWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		wait := func(length time.Duration) {
			_ = f.server.handle(t.Context(), kindStat, "/slow", func() error { time.Sleep(length); return nil })
		}
		wait(slowRequest - time.Second)
		time.Sleep(time.Hour)
		if len(f.warnings) != 0 {
			t.Error(<-f.warnings)
		}
		go wait(2 * slowRequest)
		wait(3 * slowRequest)
		if len(f.warnings) != 1 || !strings.Contains(<-f.warnings, "/slow") {
			t.Errorf("%d warnings are left", len(f.warnings))
		}
	})
}

// readOnlyBucket has an object a, and keys below a/.
func readOnlyBucket(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodHead && r.URL.Path == "/bucket/a":
			w.Header().Set("Content-Length", "1")
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodGet:
			var entries string
			if r.FormValue("prefix") == "" {
				entries = "<Contents><Key>a</Key><Size>1</Size></Contents>" +
					"<CommonPrefixes><Prefix>a/</Prefix></CommonPrefixes>"
			}
			_, _ = io.WriteString(w, "<ListBucketResult><IsTruncated>false</IsTruncated>"+entries+"</ListBucketResult>")
		default:
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>",
				http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3": server.URL, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy",
		"AWS_EC2_METADATA_DISABLED": "true",
		"AWS_PROFILE":               "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

func TestAnUnwritableBucketNamesTheFix(t *testing.T) {
	readOnlyBucket(t)
	f := newFixture(t)
	f.connect().wantError(kindMakeFolders, "s3://bucket/run", codePermissionDenied, "s3:PutObject")
	file := f.connect()
	file.do(kindOpenToWrite, "s3://bucket/run/model")
	file.do(kindWrite, "weights")
	file.wantError(kindClose, "", codePermissionDenied, "cannot write s3://bucket/run/model: permission denied")
}

func TestInABucketAFileIsNoFolder(t *testing.T) {
	readOnlyBucket(t)
	f := newFixture(t)
	for _, request := range []kind{kindOpenToWrite, kindMakeFolders} {
		f.connect().wantError(request, "s3://bucket/a/b/c", codeFailedPrecondition, "s3://bucket/a: it is a file")
	}
	got := f.connect().do(kindList, "s3://bucket") + f.connect().do(kindGlob, "s3://bucket/*")
	if got != "a\x00s3://bucket/a\x00" {
		t.Errorf("got %q", got)
	}
}
