//go:build buckets

package backends

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"google.golang.org/api/option"
	api "google.golang.org/api/storage/v1"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// A recordingProxy stands before an emulator, to record requests and to refuse some.
type recordingProxy struct {
	next http.Handler
	// The emulators check a precondition and then write, which the real services do in one step.
	writing sync.Mutex

	mu       sync.Mutex
	requests []*http.Request
	busy     bool // refuses every other request
}

func (p *recordingProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.requests = append(p.requests, r.Clone(context.Background()))
	refuse := p.busy && len(p.requests)%2 == 1
	p.mu.Unlock()
	if refuse {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		p.writing.Lock()
		defer p.writing.Unlock()
	}
	p.next.ServeHTTP(w, r)
}

// during returns the requests that an action makes.
func (p *recordingProxy) during(busy bool, action func()) []*http.Request {
	reset := func(busy bool) []*http.Request {
		p.mu.Lock()
		defer p.mu.Unlock()
		seen := p.requests
		p.requests, p.busy = nil, busy
		return seen
	}
	reset(busy)
	defer reset(false)
	action()
	return reset(false)
}

// A testBucket is new and empty.
type testBucket struct {
	*recordingProxy
	store              *storage.Store
	server             *httptest.Server
	scheme, name, root string
	objects            bucket.Bucket
}

func newTestBucket(t *testing.T, scheme, serverVariable, endpointVariable string) testBucket {
	server := storagetest.EmulatorURL(t, serverVariable)
	storagetest.IsolateFromClouds(t)
	proxy := &recordingProxy{next: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = server.Scheme, server.Host },
		Transport: &http.Transport{DialContext: storagetest.DialLoopback, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	t.Setenv(endpointVariable, front.URL)

	name := storagetest.NewBucketName()
	b := testBucket{
		recordingProxy: proxy,
		server:         front,
		store:          storagetest.OnLoopback(t, NewStore(nil)),
		scheme:         scheme,
		name:           name,
		root:           scheme + "://" + name,
	}
	system, _, err := b.store.Locate(t.Context(), b.root)
	storagetest.Must(t, err)
	b.objects = system.(bucket.Backend).Bucket
	if scheme == "gs" {
		_, err = b.googleClient(t).Buckets.Insert("project", &api.Bucket{Name: name}).Do()
	} else {
		_, err = b.amazonClient().CreateBucket(t.Context(), &sdk.CreateBucketInput{Bucket: &name})
	}
	storagetest.Must(t, err)
	return b
}

// amazonClient and googleClient do what a store cannot, as another program would.
func (b testBucket) amazonClient() *sdk.Client {
	return sdk.New(sdk.Options{
		BaseEndpoint: &b.server.URL,
		HTTPClient:   b.server.Client(),
		UsePathStyle: true,
		Region:       "us-east-1",
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "dummy", SecretAccessKey: "dummy"}, nil
		}),
	})
}

func (b testBucket) googleClient(t *testing.T) *api.Service {
	service, err := api.NewService(t.Context(),
		option.WithEndpoint(b.server.URL+"/storage/v1/"), option.WithHTTPClient(b.server.Client()))
	storagetest.Must(t, err)
	return service
}

func onEachCloud(t *testing.T, check func(*testing.T, testBucket)) {
	t.Run("S3", func(t *testing.T) { check(t, newTestBucket(t, "s3", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL_S3")) })
	t.Run("GCS", func(t *testing.T) { check(t, newTestBucket(t, "gs", "TREADLE_TEST_GCS", "STORAGE_EMULATOR_HOST")) })
}

// putKeys stores objects as other programs might, with keys that no path need lead to.
func (b testBucket) putKeys(t *testing.T, content string, keys ...string) {
	for _, key := range keys {
		storagetest.Must(t, b.objects.Put(t.Context(), key, strings.NewReader(content), bucket.Condition{}))
	}
}

func TestBucketsConformance(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		storagetest.Run(t, func() *storage.Store { return NewStore(nil) }, storage.Join(b.root, "folder"))
	})
}

func TestBucketsFolders(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		ctx := t.Context()
		entriesOf := func(folder string) string {
			entries, err := b.store.List(ctx, b.root+folder)
			return storagetest.RelativePaths(b.root, entries, err)
		}
		if got := entriesOf(""); got != "[]" {
			t.Errorf("got %s", got)
		}
		b.putKeys(t, "", "slash/", "emr_$folder$", "hollow_$folder$", "bare", "zero")
		b.putKeys(t, "rows", "slash/1", "emr/1", "bare/1", "bare.csv", "both", "both/1", "implied/deep/1")
		if got := entriesOf("/") +
			entriesOf("/hollow"); got != "[bare/ bare.csv both both/ emr/ hollow/ implied/ slash/ zero][]" {
			t.Errorf("got %s", got)
		}
		all := "[bare/1 bare.csv both both/1 emr/1 implied/deep/1 slash/1 zero]"
		storagetest.CheckPatterns(t, b.store, b.root, map[string]string{
			".": all, "*": all, "bare": "[bare/1]", "both": "[both]", "both/*": "[both/1]", "e*": "[emr/1]",
			"zero": "[zero]",
			"*/1":  "[bare/1 both/1 emr/1 slash/1]", "hollow": "matches no data files", "impl": "does not exist",
		})
		for _, name := range []string{"slash", "emr", "hollow", "bare", "both"} {
			storagetest.Must(t, b.store.RemoveAll(ctx, storage.Join(b.root, name)))
		}
		storagetest.WantError(t, b.store.RemoveAll(ctx, b.root), "whole bucket")
		if got := entriesOf(""); got != "[bare.csv implied/ zero]" {
			t.Errorf("got %s", got)
		}

		b.putKeys(t, "rows", "doubled//1", "doubled/1")
		storagetest.CheckPatterns(t, b.store, b.root,
			map[string]string{"doubled": "two slashes", "doubled/*": "two slashes", "doubled/1*": "[doubled/1]"})
	})
}

func TestBucketsS3HasThreeSchemes(t *testing.T) {
	b := newTestBucket(t, "s3a", "TREADLE_TEST_S3", "AWS_ENDPOINT_URL")
	b.putKeys(t, "rows", "data/1")
	for _, scheme := range []string{"s3", "s3a", "s3n"} {
		storagetest.CheckPatterns(t, b.store, strings.Replace(b.root, "s3a", scheme, 1),
			map[string]string{"d*": "[data/1]"})
	}
}

func TestBucketsAMissingBucketIsNamed(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := b.scheme + "://absent/x"
		_, findErr := list.Find(t.Context(), b.store, []string{name + "*"})
		_, openErr := b.store.Open(t.Context(), name)
		for _, err := range []error{
			findErr, openErr, b.store.WriteFile(t.Context(), name, nil), b.store.RemoveAll(t.Context(), name),
		} {
			storagetest.WantError(t, err, `has no bucket "absent"`)
			if errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v passes for a missing file", err)
			}
		}
	})
}

func TestBucketsFindListsLittleOfABucket(t *testing.T) {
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
				files, err := list.Find(t.Context(), b.store, []string{storage.Join(b.root, pattern)})
				if len(files) != want.files {
					t.Errorf("%s: got %d files, %v", pattern, len(files), err)
				}
			})
			listings := 0
			for _, request := range requests {
				if query := request.URL.Query(); query.Get("max-keys")+
					query.Get("maxResults") == fmt.Sprint(storage.PageSize) {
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

func TestBucketsARangedReadAsksForLittleAndKeepsItsConnection(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := storage.Join(b.root, "file")
		storagetest.Must(t, b.store.WriteFile(t.Context(), name, storagetest.RandomBytes(1, 2<<20)))
		var dials atomic.Int32
		store := storagetest.OnLoopback(t, NewStore(nil))
		store.Network.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return storagetest.DialLoopback(ctx, network, address)
		}
		var ranges []string
		for _, request := range b.during(false, func() {
			for _, taken := range []int64{1000, 1001} {
				file, err := store.OpenAt(t.Context(), name, 500, 1000)
				storagetest.Must(t, err)
				_, err = io.CopyN(io.Discard, file, taken)
				storagetest.Must(t, errors.Join(err, file.Close()))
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

func TestBucketsAnObjectMarkedAsGzipIsReadAsItIsStored(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(bytes.Repeat([]byte("1,2\n"), 1000))
		storagetest.Must(t, errors.Join(err, packer.Close()))
		content := bytes.NewReader(packed.Bytes())
		if b.scheme == "gs" {
			object := &api.Object{Name: "file", ContentEncoding: "gzip"}
			_, err = b.googleClient(t).Objects.Insert(b.name, object).Media(content).Do()
		} else {
			_, err = b.amazonClient().PutObject(t.Context(), &sdk.PutObjectInput{
				Bucket: &b.name, Key: new("file"), Body: content, ContentEncoding: new("gzip"),
			})
		}
		storagetest.Must(t, err)
		file, err := b.store.OpenAt(t.Context(), storage.Join(b.root, "file"), 1, 10)
		storagetest.Must(t, err)
		if got, err := io.ReadAll(file); !bytes.Equal(got, packed.Bytes()[1:]) || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
		storagetest.Must(t, file.Close())
	})
}

func TestBucketsEveryRequestIsRepeatedWhenTheServerIsBusy(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		b.during(true, func() {
			for _, size := range []int{10, bucket.PartBytes + 10} {
				name, content := storage.Join(b.root, "folder", fmt.Sprint(size)), storagetest.RandomBytes(1, size)
				storagetest.Must(t, b.store.WriteFile(t.Context(), name, content))
				if got, err := b.store.ReadFile(t.Context(), name); !bytes.Equal(got, content) || err != nil {
					t.Errorf("got %d of %d bytes, %v", len(got), size, err)
				}
			}
			storagetest.CheckPatterns(t, b.store, b.root, map[string]string{"folder": "[folder/10 folder/8388618]"})
			storagetest.Must(t, b.store.RemoveAll(t.Context(), storage.Join(b.root, "folder")))
		})
	})
}

func TestBucketsALongWriteOnceDoesNotReplaceAnotherWritersObject(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		name := storage.Join(b.root, "entry", "file")
		storagetest.Must(t, b.store.WriteOnce(t.Context(), name, func(w io.Writer) error {
			_, err := w.Write(storagetest.RandomBytes(1, 2*bucket.PartBytes+1))
			b.putKeys(t, "theirs", "entry/file")
			return err
		}))
		if got, err := b.store.ReadFile(t.Context(), name); string(got) != "theirs" || err != nil {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestBucketsAnAppendNeverReplacesAnotherWritersObject(t *testing.T) {
	onEachCloud(t, func(t *testing.T, b testBucket) {
		b.putKeys(t, "", "empty")
		b.putKeys(t, "old", "full")
		for _, key := range []string{"missing", "empty", "full"} {
			err := b.store.Append(t.Context(), storage.Join(b.root, key), func(w io.Writer) error {
				b.putKeys(t, "theirs", key)
				_, err := io.WriteString(w, "mine")
				return err
			})
			if got, _ := b.store.ReadFile(t.Context(), storage.Join(b.root, key)); string(got) != "theirs" ||
				!errors.Is(err, storage.ErrConcurrentWriter) {
				t.Errorf("%s: got %q, %v", key, got, err)
			}
		}
		// The server catches another writer that comes after the last check.
		stale, err := b.objects.Version(t.Context(), "full")
		storagetest.Must(t, err)
		b.putKeys(t, "later", "full")
		err = b.objects.Put(t.Context(), "full", strings.NewReader("mine"), bucket.Condition{Version: stale})
		if !bucket.HasStatus(err, http.StatusPreconditionFailed) {
			t.Errorf("got %v", err)
		}
	})
}
