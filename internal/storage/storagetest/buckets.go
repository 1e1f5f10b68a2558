package storagetest

import (
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
)

// EmulatorURL returns the address of the S3 or GCS emulator that an environment variable names.
func EmulatorURL(t *testing.T, variable string) *url.URL {
	server, err := url.Parse(os.Getenv(variable))
	if err != nil || server.Host == "" {
		t.Fatalf("%s must name a server; the integration tests of storage start one and run these tests", variable)
	}
	return server
}

// NewBucketName returns a name that no bucket has yet.
func NewBucketName() string { return "test-" + strings.ToLower(rand.Text()) }
