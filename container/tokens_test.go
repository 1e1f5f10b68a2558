package container

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
)

func TestNewTokensReachTheTasksTokenFile(t *testing.T) {
	holding := func(password string) []byte {
		return credentials.Credentials{
			Tokens: map[string]credentials.Token{"hdfs": {Kind: credentials.KindHDFS, Password: []byte(password)}},
		}.Marshal()
	}
	folder := t.TempDir()
	file := filepath.Join(folder, "container_tokens")
	t.Setenv(credentials.FileVariable, file)
	for _, name := range []string{file, filepath.Join(folder, ".container_tokens.crc")} {
		if err := os.WriteFile(name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	r := &runner{manifest: &jobmanifest.Manifest{User: identity.User{Proof: &identity.Proof{}}}}
	if err := r.storeTokens(holding("new")); err != nil {
		t.Fatal(err)
	}
	if content, err := os.ReadFile(file); string(content) != string(holding("new")) || err != nil {
		t.Errorf("the file has %q, %v", content, err)
	}
	entries, _ := os.ReadDir(folder)
	if info, _ := os.Stat(file); len(entries) != 1 || info.Mode().Perm() != 0o600 {
		t.Errorf("the folder has %v, and the file's mode is %v", entries, info.Mode())
	}
}
