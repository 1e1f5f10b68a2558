//go:build buckets

package backends

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	gcs "google.golang.org/api/storage/v1"
)

// A frontDoor stands before an emulator, to record requests and to refuse some.
type frontDoor struct {
	next http.Handler
	// The emulators check a precondition and then write, which the real services do in one step.
	writing sync.Mutex

	mu       sync.Mutex
	requests []*http.Request
	busy     bool // refuses every other request
}

func (d *frontDoor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	d.requests = append(d.requests, r.Clone(context.Background()))
	refuse := d.busy && len(d.requests)%2 == 1
	d.mu.Unlock()
	if refuse {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		d.writing.Lock()
		defer d.writing.Unlock()
	}
	d.next.ServeHTTP(w, r)
}

// during returns the requests that an action makes.
func (d *frontDoor) during(busy bool, action func()) []*http.Request {
	reset := func(busy bool) []*http.Request {
		d.mu.Lock()
		defer d.mu.Unlock()
		seen := d.requests
		d.requests, d.busy = nil, busy
		return seen
	}
	reset(busy)
	defer reset(false)
	action()
	return reset(false)
}

// A testBucket is new and empty.
type testBucket struct {
	*frontDoor
	store        *Store
	scheme, root string
	objects      bucket
}

func newTestBucket(t *testing.T, scheme, serverVariable, endpointVariable string) testBucket {
	server, err := url.Parse(os.Getenv(serverVariable))
	if err != nil || server.Host == "" {
		t.Fatalf("%s must name a server; integration/test_storage.py starts them and runs these tests", serverVariable)
	}
	isolateFromClouds(t)
	door := &frontDoor{next: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = server.Scheme, server.Host },
		Transport: &http.Transport{DialContext: dialLoopback, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}}
	front := httptest.NewServer(door)
	t.Cleanup(front.Close)
	t.Setenv(endpointVariable, front.URL)

	name := "test-" + strings.ToLower(rand.Text())
	created := testBucket{frontDoor: door, store: loopbackStore(t, nil), scheme: scheme, root: scheme + "://" + name}
	system, _, err := created.store.locate(t.Context(), created.root)
	must(t, err)
	created.objects = system.(bucketBackend).bucket
	if onS3, ok := created.objects.(*s3Bucket); ok {
		_, err = onS3.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
		must(t, err)
		return created
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL+"/storage/v1/b",
		strings.NewReader(`{"name": "`+name+`"}`))
	must(t, err)
	response, err := front.Client().Do(request)
	must(t, err)
	must(t, response.Body.Close())
	return created
}

func onEachCloud(t *testing.T, check func(*testing.T, testBucket)) {
	t.Run("S3", func(t *testing.T) { check(t, newTestBucket(t, "s3", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL_S3")) })
	t.Run("GCS", func(t *testing.T) { check(t, newTestBucket(t, "gs", "TREADLE_TEST_GCS", "STORAGE_EMULATOR_HOST")) })
}

// putKeys stores objects as other programs might, with keys that no path need lead to.
func (b testBucket) putKeys(t *testing.T, content string, keys ...string) {
	for _, key := range keys {
		must(t, b.objects.put(t.Context(), key, strings.NewReader(content), condition{}))
	}
}

func TestBucketConformance(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) { checkConformance(t, nil, Join(b.root, "folder")) })
}

func TestBucketFolders(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		ctx := t.Context()
		list := func(folder string) string {
			entries, err := b.store.List(ctx, b.root+folder)
			return relative(b.root, entries, err)
		}
		if got := list(""); got != "[]" {
			t.Errorf("got %s", got)
		}
		b.putKeys(t, "", "slash/", "emr_$folder$", "hollow_$folder$", "bare", "zero")
		b.putKeys(t, "rows", "slash/1", "emr/1", "bare/1", "bare.csv", "both", "both/1", "implied/deep/1")
		if got := list("/") +
			list("/hollow"); got != "[bare/ bare.csv both both/ emr/ hollow/ implied/ slash/ zero][]" {
			t.Errorf("got %s", got)
		}
		all := "[bare/1 bare.csv both both/1 emr/1 implied/deep/1 slash/1 zero]"
		checkPatterns(t, b.store, b.root, map[string]string{
			".": all, "*": all, "bare": "[bare/1]", "both": "[both]", "both/*": "[both/1]", "e*": "[emr/1]",
			"zero": "[zero]",
			"*/1":  "[bare/1 both/1 emr/1 slash/1]", "hollow": "matches no data files", "impl": "does not exist",
		})
		for _, name := range []string{"slash", "emr", "hollow", "bare", "both"} {
			must(t, b.store.RemoveAll(ctx, Join(b.root, name)))
		}
		wantError(t, b.store.RemoveAll(ctx, b.root), "whole bucket")
		if got := list(""); got != "[bare.csv implied/ zero]" {
			t.Errorf("got %s", got)
		}

		b.putKeys(t, "rows", "doubled//1", "doubled/1")
		checkPatterns(t, b.store, b.root,
			map[string]string{"doubled": "two slashes", "doubled/*": "two slashes", "doubled/1*": "[doubled/1]"})
	})
}

func TestS3HasThreeSchemes(t *testing.T) {
	b := newTestBucket(t, "s3a", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL")
	b.putKeys(t, "rows", "data/1")
	for _, scheme := range []string{"s3", "s3a", "s3n"} {
		checkPatterns(t, b.store, strings.Replace(b.root, "s3a", scheme, 1), map[string]string{"d*": "[data/1]"})
	}
}

func TestAMissingBucketIsNamed(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := b.scheme + "://absent/x"
		_, findErr := b.store.Find(t.Context(), []string{name + "*"})
		_, openErr := b.store.Open(t.Context(), name)
		for _, err := range []error{
			findErr, openErr, b.store.WriteFile(t.Context(), name, nil), b.store.RemoveAll(t.Context(), name),
		} {
			wantError(t, err, `has no bucket "absent"`)
			if errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v passes for a missing file", err)
			}
		}
	})
}

func TestFindListsLittleOfABucket(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		for day := range 40 {
			b.putKeys(t, "rows", fmt.Sprintf("data/day=%02d/hour=0/part", day))
		}
		for pattern, want := range map[string]struct {
			files  int
			prefix string
		}{
			"data":              {40, "data/"},
			"data/day=[0-3]*":   {40, "data/day="},
			"data/**/part":      {40, "data/"},
			"data/day=07*/*/p*": {1, "data/day=07"},
		} {
			requests := b.during(false, func() {
				if files, err := b.store.Find(t.Context(), []string{Join(b.root, pattern)}); len(files) != want.files {
					t.Errorf("%s: got %d files, %v", pattern, len(files), err)
				}
			})
			listings := 0
			for _, request := range requests {
				if query := request.URL.Query(); query.Get("max-keys")+query.Get("maxResults") == fmt.Sprint(pageSize) {
					listings++
					if !strings.HasPrefix(query.Get("prefix"), want.prefix) {
						t.Errorf("%s listed %s", pattern, query.Get("prefix"))
					}
				}
			}
			if listings == 0 || listings > 3 || len(requests) > 15 {
				t.Errorf("%s took %d requests, %d of them listings", pattern, len(requests), listings)
			}
		}
	})
}

func TestARangedReadAsksForLittleAndKeepsItsConnection(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := Join(b.root, "file")
		must(t, b.store.WriteFile(t.Context(), name, noise(1, 2<<20)))
		var dials atomic.Int32
		store := loopbackStore(t, nil)
		store.network.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return dialLoopback(ctx, network, address)
		}
		var ranges []string
		for _, request := range b.during(false, func() {
			for _, taken := range []int64{1000, 1001} {
				file, err := store.OpenAt(t.Context(), name, 500, 1000)
				must(t, err)
				_, err = io.CopyN(io.Discard, file, taken)
				must(t, errors.Join(err, file.Close()))
			}
		}) {
			ranges = append(ranges, request.Header.Get("Range"))
		}
		if !slices.Equal(ranges, []string{"bytes=500-1499", "bytes=500-1499", "bytes=1500-263643"}) ||
			dials.Load() != 1 {
			t.Errorf("asked for %q on %d connections", ranges, dials.Load())
		}
	})
}

func TestAnObjectMarkedAsGzipIsReadAsItIsStored(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(bytes.Repeat([]byte("1,2\n"), 1000))
		must(t, errors.Join(err, packer.Close()))
		content := bytes.NewReader(packed.Bytes())
		switch objects := b.objects.(type) {
		case *s3Bucket:
			_, err = objects.client.PutObject(t.Context(), &s3.PutObjectInput{
				Bucket: &objects.name, Key: new("file"), Body: content, ContentEncoding: new("gzip"),
			})
		case *gcsBucket:
			_, err = objects.objects.Insert(objects.name, &gcs.Object{Name: "file", ContentEncoding: "gzip"}).
				Media(content).Do()
		}
		must(t, err)
		file, err := b.store.OpenAt(t.Context(), Join(b.root, "file"), 1, 10)
		must(t, err)
		if got, err := io.ReadAll(file); !bytes.Equal(got, packed.Bytes()[1:]) || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		must(t, file.Close())
	})
}

func TestEveryRequestIsRepeatedWhenTheServerIsBusy(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		b.during(true, func() {
			for _, size := range []int{10, partBytes + 10} {
				name, content := Join(b.root, "folder", fmt.Sprint(size)), noise(1, size)
				must(t, b.store.WriteFile(t.Context(), name, content))
				if got, err := b.store.ReadFile(t.Context(), name); !bytes.Equal(got, content) || err != nil {
					t.Errorf("got %d of %d bytes, %v", len(got), size, err)
				}
			}
			checkPatterns(t, b.store, b.root, map[string]string{"folder": "[folder/10 folder/8388618]"})
			must(t, b.store.RemoveAll(t.Context(), Join(b.root, "folder")))
		})
	})
}

func TestALongWriteOnceDoesNotReplaceARivalsObject(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := Join(b.root, "entry", "file")
		must(t, b.store.WriteOnce(t.Context(), name, func(w io.Writer) error {
			_, err := w.Write(noise(1, 2*partBytes+1))
			b.putKeys(t, "rival", "entry/file")
			return err
		}))
		if got, err := b.store.ReadFile(t.Context(), name); string(got) != "rival" || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestAnAppendNeverReplacesARivalsObject(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		b.putKeys(t, "", "empty")
		b.putKeys(t, "old", "full")
		for _, key := range []string{"missing", "empty", "full"} {
			err := b.store.Append(t.Context(), Join(b.root, key), func(w io.Writer) error {
				b.putKeys(t, "rival", key)
				_, err := io.WriteString(w, "mine")
				return err
			})
			if got, _ := b.store.ReadFile(t.Context(), Join(b.root, key)); string(got) != "rival" ||
				!errors.Is(err, ErrRivalWriter) {
				t.Errorf("%s: got %q, %v", key, got, err)
			}
		}
		// The server catches a rival that comes after the last look.
		stale, err := b.objects.version(t.Context(), "full")
		must(t, err)
		b.putKeys(t, "later", "full")
		err = b.objects.put(t.Context(), "full", strings.NewReader("mine"), condition{version: stale})
		if !hasStatus(err, http.StatusPreconditionFailed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestS3CopiesALargeObjectInParts(t *testing.T) {
	b := newTestBucket(t, "s3", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL")
	const smallestPart = 5 << 20
	content := noise(1, smallestPart+3)
	must(t, b.store.WriteFile(t.Context(), Join(b.root, "a +b"), content))
	must(t, b.objects.(*s3Bucket).copyInParts(t.Context(), "a +b", "copy", smallestPart))
	if got, err := b.store.ReadFile(t.Context(), Join(b.root, "copy")); !bytes.Equal(got, content) || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestACancelledUploadLeavesNoPartsInS3(t *testing.T) {
	b := newTestBucket(t, "s3", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL")
	objects := b.objects.(*s3Bucket)
	uploads := func() int {
		output, err := objects.client.ListMultipartUploads(t.Context(),
			&s3.ListMultipartUploadsInput{Bucket: &objects.name})
		must(t, err)
		return len(output.Uploads)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var underWay int
	err := b.store.Write(ctx, Join(b.root, "file"), func(w io.Writer) error {
		_, err := w.Write(noise(1, partBytes+1<<20))
		underWay = uploads()
		cancel()
		return err
	})
	if left := uploads(); !errors.Is(err, context.Canceled) || underWay != 1 || left != 0 {
		t.Errorf("got %v, with %d uploads under way and %d left", err, underWay, left)
	}
}
