// Command bareread reads files through the storage layer, one on each core, and discards them.
// It prints how many bytes that was, and when it started and ended.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/backends"
)

const bufferBytes = 512 << 10

func main() {
	store := backends.NewStore(func() (storage.Access, error) {
		hadoop, err := hadoopconf.Load(hadoopconf.SiteFiles(os.Getenv)...)
		return storage.Access{Hadoop: hadoop, User: os.Getenv("HADOOP_USER_NAME")}, err
	})
	paths := make(chan string)
	var total atomic.Int64
	var readers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			buffer := make([]byte, bufferBytes)
			for path := range paths {
				size, err := discard(store, path, buffer)
				if err != nil {
					log.Fatal(err)
				}
				total.Add(size)
			}
		})
	}
	start := now()
	for _, path := range os.Args[1:] {
		paths <- path
	}
	close(paths)
	readers.Wait()
	if err := json.NewEncoder(os.Stdout).Encode(map[string]any{
		"bytes": total.Load(), "start": start, "end": now(),
	}); err != nil {
		log.Fatal(err)
	}
}

func now() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

func discard(store *storage.Store, path string, buffer []byte) (int64, error) {
	file, err := store.Open(context.Background(), path)
	if err != nil {
		return 0, err
	}
	// Bare, io.Discard would read with a small buffer of its own.
	size, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, file, buffer)
	return size, errors.Join(err, file.Close())
}
