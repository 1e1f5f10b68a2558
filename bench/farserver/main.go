// Command farserver serves a folder's files on loopback, as a distant S3 or GCS bucket would. It prints its URL, and
// ends with its standard input. GET /traffic gives the requests and bytes since the last time.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/treadle-ml/treadle/internal/storage/storagetest/farbucket"
)

func main() {
	var bucket farbucket.Server
	flag.DurationVar(&bucket.Latency, "latency", 0, "how long each answer waits")
	flag.Float64Var(&bucket.Rate, "rate", 0, "the bytes a second of each connection")
	flag.Parse()
	folder := os.DirFS(flag.Arg(0))
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		bucket.Put(name, content)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/traffic" {
			_ = json.NewEncoder(w).Encode(bucket.TakeTraffic()) // the client may have gone
		} else {
			bucket.ServeHTTP(w, r)
		}
	}))
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
}
