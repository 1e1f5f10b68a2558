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
	api "google.golang.org/api/storage/v1"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/bucket"
)

const googleCredentialsAdvice = "set GOOGLE_APPLICATION_CREDENTIALS to a key file, " +
	"run `gcloud auth application-default login`, or give this machine a service account"

// Driver serves gs:// paths.
var Driver = storage.Driver{
	Schemes: []string{"gs"}, Label: "gs://", Connect: connect, IgnoresHadoop: true, ReadsInParts: true,
}

func connect(ctx context.Context, to storage.Endpoint) (storage.Backend, error) {
	if err := bucket.CheckName(to); err != nil {
		return nil, err
	}
	name, network := to.Authority, to.Network
	transport := http.DefaultTransport.(*http.Transport).Clone()
	bucket.Tune(transport, network)
	connected := &client{name: name, server: "GCS", transport: transport, idleTimeout: network.IdleTimeout}
	send := withStoredEncoding(transport.RoundTrip)
	var options []option.ClientOption
	if emulator := os.Getenv("STORAGE_EMULATOR_HOST"); emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		if err := bucket.CheckEndpoint(emulator, "STORAGE_EMULATOR_HOST"); err != nil {
			return nil, err
		}
		connected.server = strings.TrimSuffix(strings.TrimSuffix(emulator, "/"), "/storage/v1")
		options = append(options, option.WithEndpoint(connected.server+"/storage/v1/"))
	} else {
		tokens, err := findGoogleCredentials(&http.Client{Transport: transport, Timeout: network.IdleTimeout})
		if err != nil {
			return nil, fmt.Errorf("no Google credentials were found; %s (%w)", googleCredentialsAdvice, err)
		}
		send = withTokens(tokens, send)
	}
	// Given a client, the library looks for no credentials of its own.
	options = append(options,
		option.WithHTTPClient(&http.Client{Transport: bucket.IdleTransport{Send: send, Timeout: network.IdleTimeout}}))
	service, err := api.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	connected.objects = service.Objects
	return bucket.Backend{Bucket: connected}, nil
}

// withStoredEncoding keeps GCS from inflating an object that is marked as gzip, for which it would
// also ignore the range. The library leaves this header to the transport.
func withStoredEncoding(send bucket.Sender) bucket.Sender {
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
		api.DevstorageReadWriteScope)
	if err != nil {
		return nil, err
	}
	return found.TokenSource, nil
}

// withTokens authorises requests as oauth2.Transport does, except that the wait for a token can be cancelled.
func withTokens(tokens oauth2.TokenSource, send bucket.Sender) bucket.Sender {
	return func(request *http.Request) (*http.Response, error) {
		token, err := storage.Interruptibly(request.Context(), tokens.Token, nil)
		if err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // as a RoundTripper must
			}
			if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && answer.Response != nil {
				failure := bucket.NewStatusError("Google's token service", answer.Response.StatusCode,
					string(answer.Body))
				if !failure.Transient {
					return nil, failure.AsDenied(googleCredentialsAdvice)
				}
			}
			return nil, err
		}
		request = request.Clone(request.Context())
		token.SetAuthHeader(request)
		return send(request)
	}
}
