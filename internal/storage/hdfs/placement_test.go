//go:build hadoop

package hdfs

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

func TestTheNameNodeTellsWhereBlocksAre(t *testing.T) {
	const blockBytes, size = 1 << 20, 5 << 19
	conf, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
	storagetest.Must(t, err)
	conf["dfs.blocksize"] = "1048576"
	user := os.Getenv("HADOOP_USER_NAME")
	store := newStore(func() (storage.Access, error) { return storage.Access{Hadoop: conf, User: user}, nil })
	defer func() { storagetest.Must(t, store.Close()) }()
	name := storage.Join(conf.DefaultFS(), "user", user, "placed-"+rand.Text())
	storagetest.Must(t, store.WriteFile(t.Context(), name, []byte(strings.Repeat("x", size))))
	defer func() { storagetest.Must(t, store.Remove(t.Context(), name)) }()

	blocks, err := store.LocateBlocks(t.Context(), name)
	if err != nil || len(blocks) != 3 {
		t.Fatalf("got %v, %v", blocks, err)
	}
	for i, block := range blocks {
		offset := int64(i) * blockBytes
		if block.Offset != offset || block.Size != min(blockBytes, size-offset) || len(block.Hosts) < 2 ||
			!storage.IsThisNode(block.Hosts[0], block.Hosts[1]) {
			t.Errorf("block %d is %+v", i, block)
		}
	}
	file := store.File(name, storage.Pin{})
	storagetest.CheckRange(t, file, []byte(strings.Repeat("x", size)), 10, 10)
	if got := file.LocalBytes(10, size); got != size-10 {
		t.Errorf("%d bytes are on this node", got)
	}
}
