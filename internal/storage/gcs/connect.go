package gcs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"
)

const googleCredentialsAdvice = "set GOOGLE_APPLICATION_CREDENTIALS to a key file, run `gcloud auth application-default login`, or give this machine a service account"

func connectGCS(ctx context.Context, name string, link network) (backend, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	link.tune(transport)
	bucket := &gcsBucket{name: name, server: "GCS", transport: transport, silence: link.silence}
	send := withStoredEncoding(transport.RoundTrip)
	var options []option.ClientOption
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		if err := checkEndpoint(emulator, "STORAGE_EMULATOR_HOST"); err != nil {
			return nil, err
		}
		bucket.server = strings.TrimSuffix(strings.TrimSuffix(emulator, "/"), "/storage/v1")
		options = append(options, option.WithEndpoint(bucket.server+"/storage/v1/"))
	} else {
		tokens, err := findGoogleCredentials(&http.Client{Transport: transport, Timeout: link.silence})
		if err != nil {
			return nil, fmt.Errorf("no Google credentials were found; %s (%w)", googleCredentialsAdvice, err)
		}
		send = withTokens(tokens, send)
	}
	// Given a client, the library looks for no credentials of its own.
	options = append(options, option.WithHTTPClient(&http.Client{Transport: watchdog{send, link.silence}}))
	service, err := gcs.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	bucket.objects = service.Objects
	return bucketBackend{bucket}, nil
}

// withStoredEncoding keeps GCS from inflating an object that is marked as gzip, for which it would
// also ignore the range. The library leaves this header to the transport.
func withStoredEncoding(send sender) sender {
	return func(request *http.Request) (*http.Response, error) {
		if request.URL.Query().Get("alt") == "media" {
			request = request.Clone(request.Context())
			request.Header.Set("Accept-Encoding", "gzip")
		}
		return send(request)
	}
}

// findGoogleCredentials finds the application default credentials. It obeys NO_GCE_CHECK as
// TensorFlow and Google's Python library do; the Go one would ask the metadata server regardless.
func findGoogleCredentials(client *http.Client) (oauth2.TokenSource, error) {
	if strings.EqualFold(os.Getenv("NO_GCE_CHECK"), "true") && os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") == "" {
		home, err := os.UserHomeDir()
		if err == nil {
			_, err = os.ReadFile(filepath.Join(home, ".config", "gcloud", "application_default_credentials.json"))
		}
		if err != nil {
			return nil, errors.New("NO_GCE_CHECK rules out the metadata server")
		}
	}
	// The context serves every later refresh, so it cannot be one operation's.
	found, err := google.FindDefaultCredentials(context.WithValue(context.Background(), oauth2.HTTPClient, client),
		gcs.DevstorageReadWriteScope)
	if err != nil {
		return nil, err
	}
	return found.TokenSource, nil
}

// withTokens is oauth2.Transport, but for a wait for a token that can be cancelled.
func withTokens(tokens oauth2.TokenSource, send sender) sender {
	return func(request *http.Request) (*http.Response, error) {
		token, err := interruptibly(request.Context(), tokens.Token, nil)
		if err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // as a RoundTripper must
			}
			if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && answer.Response != nil {
				refused := newRefusal("Google's token service", answer.Response.StatusCode, string(answer.Body))
				if !refused.transient {
					return nil, refused.asDenied(googleCredentialsAdvice)
				}
			}
			return nil, err
		}
		request = request.Clone(request.Context())
		token.SetAuthHeader(request)
		return send(request)
	}
}
