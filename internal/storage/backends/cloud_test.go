package backends

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// isolateFromClouds replaces the user's cloud settings with dummy keys, and switches metadata look-ups off.
func isolateFromClouds(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); isCloudSetting(name) {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	home := t.TempDir()
	for name, value := range map[string]string{
		"HOME": home, "AWS_CONFIG_FILE": filepath.Join(home, "config"),
		"AWS_SHARED_CREDENTIALS_FILE": filepath.Join(home, "credentials"),
		"AWS_ACCESS_KEY_ID":           "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true",
		"NO_GCE_CHECK": "true",
	} {
		t.Setenv(name, value)
	}
}

// mockClouds sends S3's and GCS's requests to a handler.
func mockClouds(t *testing.T, handler http.HandlerFunc) (*Store, string) {
	isolateFromClouds(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String())
	return loopbackStore(t, func() (Access, error) {
		return Access{}, errors.New("core-site.xml is broken")
	}), server.URL
}

func serve(w http.ResponseWriter, r *http.Request, content string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func TestOnlyCloudSettingsAreAdopted(t *testing.T) {
	isolateFromClouds(t)
	t.Setenv("TMPDIR", "own")
	must(t, AdoptCloudSettings(map[string]string{"AWS_ACCESS_KEY_ID": "job's", "TMPDIR": "job's"}))
	if key, other := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("TMPDIR"); key != "job's" || other != "own" {
		t.Errorf("got %q and %q", key, other)
	}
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
		wantError(t, err, name, "No such key id", fix)
		if !errors.Is(err, fs.ErrPermission) || requests.Load() != 1 {
			t.Errorf("got %v after %d requests", err, requests.Load())
		}
		_, err = store.Find(t.Context(), []string{name + "*"})
		wantError(t, err, "No such key id", fix)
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
	wantError(t, err, "no AWS credentials", "AWS_ACCESS_KEY_ID")
	_, err = store.Stat(t.Context(), "gs://bucket/x")
	wantError(t, err, "no Google credentials", "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestAGoogleKeyFileAuthorisesRequests(t *testing.T) {
	_, address := mockClouds(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("refresh_token") != "valid" {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"error": "invalid_grant"}`)
			return
		}
		_, _ = io.WriteString(w, `{"access_token": "granted", "expires_in": 3600}`)
	})
	authorise := func(refreshToken string) (header string, _ error) {
		key, err := json.Marshal(map[string]string{
			"type": "authorized_user", "refresh_token": refreshToken, "token_uri": address,
		})
		must(t, err)
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "key.json"))
		must(t, os.WriteFile(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), key, 0o600))
		tokens, err := findGoogleCredentials(&http.Client{Transport: &http.Transport{DialContext: dialLoopback}})
		must(t, err)
		send := withTokens(tokens, func(request *http.Request) (*http.Response, error) {
			header = request.Header.Get("Authorization")
			return nil, nil
		})
		_, err = send(httptest.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)) //nolint:bodyclose // there is no response
		return header, err
	}
	if header, err := authorise("valid"); header != "Bearer granted" || err != nil {
		t.Errorf("got %q, %v", header, err)
	}
	_, err := authorise("revoked")
	wantError(t, err, "permission denied", "invalid_grant", "gcloud auth")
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
		must(t, store.Close())
		redirects.Store(0)
		_, err := store.Stat(t.Context(), "s3://bucket/x")
		must(t, err)
		if got, err := store.ReadFile(t.Context(), "s3://bucket/x"); string(got) != "rows" || err != nil ||
			redirects.Load() != 1 {
			t.Errorf("from %q: got %q, %v after %d redirects", region, got, err, redirects.Load())
		}
	}
}

func TestS3EndpointsComeFromTheEnvironmentAndThenFromHadoop(t *testing.T) {
	for _, test := range []struct {
		variable string
		hadoop   hadoopconf.Conf
		want     string
	}{
		{"", nil, "S3 false"},
		{"", hadoopconf.Conf{"fs.s3a.endpoint": "s3.eu-west-1.amazonaws.com"}, "S3 false"},
		{"", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9"}, "https://localhost:9 true"},
		{
			"", hadoopconf.Conf{
				"fs.s3a.endpoint":               "localhost:9",
				"fs.s3a.connection.ssl.enabled": "false",
				"fs.s3a.path.style.access":      "false",
			}, "http://localhost:9 false",
		},
		{
			"", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9", "fs.s3a.bucket.data.endpoint": "http://localhost:8"},
			"http://localhost:8 true",
		},
		{"http://localhost:7", hadoopconf.Conf{"fs.s3a.endpoint": "localhost:9"}, "http://localhost:7 true"},
		{"localhost:7", nil, "correct AWS_ENDPOINT_URL_S3"},
	} {
		isolateFromClouds(t)
		t.Setenv("AWS_ENDPOINT_URL_S3", test.variable)
		// Connecting sends nothing.
		system, err := connectS3(t.Context(), test.hadoop, "data", network{dial: dialLoopback, silence: time.Minute})
		got := fmt.Sprint(err)
		if err == nil {
			bucket := system.(bucketBackend).bucket.(*s3Bucket)
			got = fmt.Sprint(bucket.server, " ", bucket.client.Options().UsePathStyle)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}

func TestAnAnswerThatIsNotAListingIsAnError(t *testing.T) {
	for _, body := range []string{
		"<html>Welcome</html>", "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
	} {
		store, _ := mockClouds(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		_, err := store.List(t.Context(), "s3://bucket")
		wantError(t, err, "incomplete listing")
	}
}

func TestAServerThatIgnoresRangesIsStillReadCorrectly(t *testing.T) {
	store, _ := mockClouds(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "0123456789") })
	for _, name := range []string{"s3://bucket/x", "gs://bucket/x"} {
		for offset, want := range map[int64]string{4: "456789", 12: ""} {
			file, err := store.OpenAt(t.Context(), name, offset, 2)
			must(t, err)
			if got, err := io.ReadAll(file); string(got) != want || err != nil {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
			must(t, file.Close())
		}
	}
}

// A cannedBucket answers every request for a range alike.
type cannedBucket struct {
	bucket
	answer download
}

func (b cannedBucket) get(context.Context, string, string) (download, error) { return b.answer, nil }

func TestABodyThatIsNotTheRangeIsAnError(t *testing.T) {
	for contentRange, want := range map[string]string{
		"bytes 2-9/10": "unexpected EOF",
		"bytes 3-6/10": "when asked for",
		"bytes 0-1/10": "when asked for",
		"bytes 2-5/*":  "malformed range",
		"":             "does not say how long",
	} {
		opened, err := openRange(t.Context(), cannedBucket{
			answer: download{io.NopCloser(strings.NewReader("2345")), contentRange, -1, Version{}},
		}, "x", 2, 0)
		if err == nil {
			_, err = io.ReadAll(opened)
			must(t, opened.Close())
		}
		wantError(t, err, want)
	}
}

func TestTheWatchdogMindsOnlyTheServersSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The server takes an upload slowly, sends "ab", and falls silent.
		client := watchdog{silence: time.Minute, send: func(request *http.Request) (*http.Response, error) {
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
