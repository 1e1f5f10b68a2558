package storage_test

import (
	"os"
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestOnlyCloudSettingsAreAdopted(t *testing.T) {
	storagetest.IsolateFromClouds(t)
	t.Setenv("TMPDIR", "own")
	storagetest.Must(t, storage.AdoptCloudSettings(map[string]string{"AWS_ACCESS_KEY_ID": "job's", "TMPDIR": "job's"}))
	if key, other := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("TMPDIR"); key != "job's" || other != "own" {
		t.Errorf("got %q and %q", key, other)
	}
}
