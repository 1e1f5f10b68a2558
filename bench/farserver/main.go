// Command farserver serves a folder's files on loopback, as a distant S3 or GCS bucket would. It prints its URL, and
// ends with its standard input. GET /traffic gives the requests and bytes since the last time, and POST /rewrite
// gives every object a new version.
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
	folder, contents := os.DirFS(flag.Arg(0)), map[string][]byte{}
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents[name], err = fs.ReadFile(folder, name)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	putAll := func() {
		for name, content := range contents {
			bucket.Put(name, content)
		}
	}
	putAll()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/traffic":
			_ = json.NewEncoder(w).Encode(bucket.TakeTraffic()) // the client may have gone
		case "/rewrite":
			putAll()
		default:
			bucket.ServeHTTP(w, r)
		}
	}))
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
}
