//go:build hadoop

package hdfs

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestHadoopConformance(t *testing.T) {
	conf, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
	storagetest.Must(t, err)
	if os.Getenv("HADOOP_CONF_DIR") == "" || storage.IsLocal(conf.DefaultFS()) {
		t.Fatal(`these tests need the sandbox: scripts/sandbox up && eval "$(scripts/sandbox env)"`)
	}
	user := os.Getenv("HADOOP_USER_NAME")
	access := func() (storage.Access, error) { return storage.Access{Hadoop: conf, User: user}, nil }
	store := newStore(access)
	defer func() { storagetest.Must(t, store.Close()) }()
	root := storage.Join(conf.DefaultFS(), "user", user, "conformance-"+rand.Text())
	storagetest.Must(t, store.MakePrivateFolder(t.Context(), root))
	storagetest.Run(t, func() *storage.Store { return newStore(access) }, root)
	storagetest.CheckPermissions(t, store, root)
	_, err = store.Stat(t.Context(), storage.Join(root, "ordinary/folder/file/below/it"))
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for _, err := range []error{
		store.WriteFile(t.Context(), storage.Join(root, "a:b"), nil),
		store.MakeFolder(t.Context(), storage.Join(root, "a:b")),
	} {
		if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), "no colon") {
			t.Errorf("got %v", err)
		}
	}
	err = store.WriteFile(t.Context(), storage.Join(root, "ordinary/folder/file/below"), nil)
	if !errors.Is(err, storage.ErrNotFolder) {
		t.Errorf("got %v", err)
	}
	storagetest.Must(t, store.RemoveAll(t.Context(), root))

	err = store.WriteFile(t.Context(), "hdfs:///forbidden", nil)
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "for user "+user) {
		t.Errorf("got %v", err)
	}
}
