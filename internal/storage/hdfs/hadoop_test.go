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
)

func TestHDFSConformance(t *testing.T) {
	conf, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
	must(t, err)
	if os.Getenv("HADOOP_CONF_DIR") == "" || IsLocal(conf.DefaultFS()) {
		t.Fatal(`these tests need the sandbox: scripts/sandbox up && eval "$(scripts/sandbox env)"`)
	}
	user := os.Getenv("HADOOP_USER_NAME")
	access := func() (Access, error) { return Access{Hadoop: conf, User: user}, nil }
	store := New(access)
	defer func() { must(t, store.Close()) }()
	root := Join(conf.DefaultFS(), "user", user, "conformance-"+rand.Text())
	must(t, store.MakePrivateFolder(t.Context(), root))
	checkConformance(t, access, root)
	checkPermissions(t, store, root)
	if _, err := store.Stat(t.Context(), Join(root, "ordinary/folder/file/below/it")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for _, err := range []error{
		store.WriteFile(t.Context(), Join(root, "a:b"), nil), store.MakeFolder(t.Context(), Join(root, "a:b")),
	} {
		if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), "no colon") {
			t.Errorf("got %v", err)
		}
	}
	if err := store.WriteFile(t.Context(), Join(root, "ordinary/folder/file/below"), nil); !errors.Is(err,
		ErrNotFolder) {
		t.Errorf("got %v", err)
	}
	must(t, store.RemoveAll(t.Context(), root))

	err = store.WriteFile(t.Context(), "hdfs:///forbidden", nil)
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "for user "+user) {
		t.Errorf("got %v", err)
	}
}
