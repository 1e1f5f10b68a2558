package backends

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

// mockClouds sends S3's and GCS's requests to a handler.
func mockClouds(t *testing.T, handler http.HandlerFunc) (*storage.Store, string) {
	storagetest.IsolateFromClouds(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String())
	store := NewStore(func() (storage.Access, error) { return storage.Access{}, errors.New("core-site.xml is broken") })
	return storagetest.OnLoopback(t, store), server.URL
}

func serve(w http.ResponseWriter, r *http.Request, content string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func TestDenialNamesTheFixAndIsNotRetried(t *testing.T) {
	var requests atomic.Int32
	store, _ := mockClouds(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		http.Error(w, "<Error><Code>InvalidAccessKeyId</Code><Message>No such key id</Message></Error>",
			http.StatusForbidden)
	})
	for name, fix := range map[string]string{
		"s3://bucket/x": "s3:GetObject", "gs://bucket/x": "roles/storage.objectViewer",
	} {
		requests.Store(0)
		_, err := store.Open(t.Context(), name)
		storagetest.WantError(t, err, name, "No such key id", fix)
		if !errors.Is(err, fs.ErrPermission) || requests.Load() != 1 {
			t.Errorf("got %v after %d requests", err, requests.Load())
		}
		_, err = list.Find(t.Context(), store, []string{name + "*"})
		storagetest.WantError(t, err, "No such key id", fix)
	}
}

func TestMissingCredentialsNameTheFixAndAskNoMetadataServer(t *testing.T) {
	store, address := mockClouds(t, func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was requested", r.URL)
	})
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(address, "http://"))
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "STORAGE_EMULATOR_HOST"} {
		t.Setenv(name, "")
	}
	_, err := store.Stat(t.Context(), "s3://bucket/x")
	storagetest.WantError(t, err, "no AWS credentials", "AWS_ACCESS_KEY_ID")
	_, err = store.Stat(t.Context(), "gs://bucket/x")
	storagetest.WantError(t, err, "no Google credentials", "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestS3FollowsABucketToItsRegionOnce(t *testing.T) {
	var redirects atomic.Int32
	store, _ := mockClouds(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/s3/") {
			redirects.Add(1)
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
			return
		}
		serve(w, r, "rows")
	})
	for _, region := range []string{"", "us-west-2"} {
		t.Setenv("AWS_REGION", region)
		storagetest.Must(t, store.Close())
		redirects.Store(0)
		_, err := store.Stat(t.Context(), "s3://bucket/x")
		storagetest.Must(t, err)
		if got, err := store.ReadFile(t.Context(), "s3://bucket/x"); string(got) != "rows" || err != nil ||
			redirects.Load() != 1 {
			t.Errorf("from %q: got %q, %v after %d redirects", region, got, err, redirects.Load())
		}
	}
}

func TestAnAnswerThatIsNotAListingIsAnError(t *testing.T) {
	for _, body := range []string{
		"<html>Welcome</html>", "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
	} {
		store, _ := mockClouds(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		_, err := store.List(t.Context(), "s3://bucket")
		storagetest.WantError(t, err, "incomplete listing")
	}
}

func TestAServerThatIgnoresRangesIsStillReadCorrectly(t *testing.T) {
	store, _ := mockClouds(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "0123456789") })
	for _, name := range []string{"s3://bucket/x", "gs://bucket/x"} {
		for offset, want := range map[int64]string{4: "456789", 12: ""} {
			file, err := store.OpenAt(t.Context(), name, offset, 2)
			storagetest.Must(t, err)
			if got, err := io.ReadAll(file); string(got) != want || err != nil {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
			storagetest.Must(t, file.Close())
		}
	}
}

func TestRangesOfAFileAreBoundedAndShareTheirConnections(t *testing.T) {
	const readers, rounds, length = 16, 4, 400 << 10
	content := storagetest.RandomBytes(1, (readers+1)*length)
	for _, name := range []string{"s3://bucket/x", "gs://bucket/x"} {
		var ranges, peers sync.Map
		var arrived sync.WaitGroup
		store, _ := mockClouds(t, func(w http.ResponseWriter, r *http.Request) {
			ranges.Store(r.Header.Get("Range"), true)
			peers.Store(r.RemoteAddr, true)
			arrived.Done()
			arrived.Wait() // so every reader needs a connection of its own
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		})
		file := store.File(name, storage.Pin{})
		for range rounds {
			arrived.Add(readers)
			var reading sync.WaitGroup
			for i := range readers {
				reading.Go(func() { storagetest.CheckRange(t, file, content, i*length, length) })
			}
			reading.Wait()
		}
		for i := range readers {
			want := fmt.Sprintf("bytes=%d-%d", i*length, (i+1)*length-1)
			if _, wasAsked := ranges.Load(want); !wasAsked {
				t.Errorf("%s: %s was not asked for", name, want)
			}
		}
		connections := 0
		for range peers.Range {
			connections++
		}
		if connections != readers {
			t.Errorf("%s: %d readers used %d connections", name, readers, connections)
		}
	}
}

func TestBadPathsAreExplained(t *testing.T) {
	storagetest.IsolateFromClouds(t)
	for name, want := range map[string]string{
		"abfs://container/x":              "use a local, hdfs://, viewfs://, s3:// or gs:// path",
		"file://home/x":                   "three slashes",
		"s3:///x":                         "s3://BUCKET/PATH",
		"gs://logs-*/x":                   "with no pattern",
		"/no/such/folder/*":               "cannot find /no/such/folder",
		"/" + strings.Repeat("{0,1}", 64): "more than 10000 alternatives",
	} {
		_, err := list.Find(t.Context(), NewStore(nil), []string{name})
		storagetest.WantError(t, err, want)
	}
}
