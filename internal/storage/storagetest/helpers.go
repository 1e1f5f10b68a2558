package storagetest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/list"
)

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError checks that an error's text has all the parts.
func WantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %q in it", err, part)
		}
	}
}

// RandomBytes returns the same bytes for the same seed.
func RandomBytes(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

// Populate writes files that hold their own names, and their folders.
func Populate(t *testing.T, store *storage.Store, root string, names ...string) {
	t.Helper()
	for _, name := range names {
		Must(t, store.MakePrivateFolder(t.Context(), storage.Join(root, name, "..")))
		Must(t, store.WriteFile(t.Context(), storage.Join(root, name), []byte(name)))
	}
}

// RelativePaths formats paths within root, with a slash after a folder's, or else the error.
func RelativePaths(root string, entries []storage.Info, err error) string {
	if err != nil {
		return err.Error()
	}
	var names []string
	for _, entry := range entries {
		name := strings.TrimPrefix(entry.Path, root+"/")
		if entry.IsDir {
			name += "/"
		}
		names = append(names, name)
	}
	return fmt.Sprint(names)
}

// CheckPatterns checks what each pattern finds below root. What is wanted is a part of the text of RelativePaths.
func CheckPatterns(t *testing.T, store *storage.Store, root string, wanted map[string]string) {
	t.Helper()
	for pattern, want := range wanted {
		files, err := list.Find(t.Context(), store, []string{storage.Join(root, pattern)})
		if got := RelativePaths(root, files, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
}

// DialLoopback keeps a test on this machine, even if the code under test ignores its endpoint.
func DialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%s is not on loopback", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// IsolateFromClouds replaces the user's cloud settings with dummy keys, and switches metadata look-ups off.
func IsolateFromClouds(t *testing.T) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if storage.IsCloudSetting(name) {
			t.Setenv(name, "")
			Must(t, os.Unsetenv(name))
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

// OnLoopback keeps a new store's connections on this machine, and closes the store when the test ends.
func OnLoopback(t *testing.T, store *storage.Store) *storage.Store {
	store.Network.Dial = DialLoopback
	t.Cleanup(func() { Must(t, store.Close()) })
	return store
}
