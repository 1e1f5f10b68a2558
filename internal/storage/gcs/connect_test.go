package gcs

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestAGoogleKeyFileAuthorisesRequests(t *testing.T) {
	storagetest.IsolateFromClouds(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("refresh_token") != "valid" {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"error": "invalid_grant"}`)
			return
		}
		_, _ = io.WriteString(w, `{"access_token": "granted", "expires_in": 3600}`)
	}))
	t.Cleanup(server.Close)
	address := server.URL
	authorise := func(refreshToken string) (header string, _ error) {
		key, err := json.Marshal(map[string]string{
			"type": "authorized_user", "refresh_token": refreshToken, "token_uri": address,
		})
		storagetest.Must(t, err)
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "key.json"))
		storagetest.Must(t, os.WriteFile(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), key, 0o600))
		tokens, err := findGoogleCredentials(&http.Client{
			Transport: &http.Transport{DialContext: storagetest.DialLoopback},
		})
		storagetest.Must(t, err)
		send := withTokens(tokens, func(request *http.Request) (*http.Response, error) {
			header = request.Header.Get("Authorization")
			return nil, nil
		})
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		_, err = send(request) //nolint:bodyclose // there is no response
		return header, err
	}
	if header, err := authorise("valid"); header != "Bearer granted" || err != nil {
		t.Errorf("got %q, %v", header, err)
	}
	_, err := authorise("revoked")
	storagetest.WantError(t, err, "permission denied", "invalid_grant", "gcloud auth")
}
