// Package web serves the page of a job, running or finished, and the list of a user's jobs.
//
// The pages are static files that fetch JSON by relative URLs, and build their elements from text.
// So they work under any prefix, such as that of YARN's proxy, and no user's text becomes markup.
// Nothing redirects, since that proxy would follow it by itself.
//
// [Job] and [Jobs] are the two sites, and [NewServer] serves one. In assets, job.js and list.js start the two pages.
package web

import (
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

// apiVersion is in every JSON answer. Fields may be added without changing it.
const apiVersion = 1

// The hash is that of the script in each page's head, which adds the slash that relative URLs need.
const contentSecurityPolicy = "default-src 'none'; " +
	"script-src 'self' 'sha256-aCfE0zRTUz2iMEig/qK51h+YvnY6JU9RIQVQdBABopg='; " +
	"style-src 'self'; connect-src 'self'; img-src 'self'; " +
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// discardLog drops a server's errors, with which port scanners would fill the log.
var discardLog = log.New(io.Discard, "", 0)

// NewServer serves site beneath prefix, which starts and ends with a slash, and nothing elsewhere.
func NewServer(prefix string, site http.Handler) *http.Server {
	return newPrefixServer(prefix, func(reply http.ResponseWriter, call *http.Request, rest string) {
		if call.Method != http.MethodGet && call.Method != http.MethodHead {
			reply.Header().Set("Allow", "GET, HEAD")
			http.Error(reply, "This page is read-only.", http.StatusMethodNotAllowed)
			return
		}
		site.ServeHTTP(reply, withPath(call, rest))
	})
}

// newPrefixServer serves only the paths that start with a secret prefix. It gives serve the rest of each path.
func newPrefixServer(prefix string, serve func(reply http.ResponseWriter, call *http.Request,
	rest string)) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
			for name, value := range map[string]string{
				"Content-Security-Policy": contentSecurityPolicy,
				"X-Content-Type-Options":  "nosniff",
				"Cache-Control":           "no-store",
				"Referrer-Policy":         "no-referrer", // the prefix is a secret
			} {
				reply.Header().Set(name, value)
			}
			asked := call.URL.Path + "/"
			if subtle.ConstantTimeCompare([]byte(asked[:min(len(asked), len(prefix))]), []byte(prefix)) != 1 {
				http.Error(reply, "There is no page here. Use the whole URL that Treadle has printed.",
					http.StatusNotFound)
				return
			}
			serve(reply, call, call.URL.Path[min(len(prefix), len(call.URL.Path)):])
		}),
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: discardLog,
	}
}

// withPath returns a copy of a request that has rest as its path, without a leading slash.
func withPath(call *http.Request, rest string) *http.Request {
	inner := call.Clone(call.Context())
	inner.URL.Path = strings.TrimLeft(rest, "/")
	inner.URL.RawPath = ""
	return inner
}

// serveFile answers with a page if there is no path, and otherwise with one of its assets.
func serveFile(reply http.ResponseWriter, call *http.Request, page string) {
	name := call.URL.Path
	if name == "" {
		name = "assets/" + page
	}
	content, err := assets.ReadFile(name)
	if err != nil {
		http.NotFound(reply, call)
		return
	}
	send(reply, contentTypes[path.Ext(name)], content)
}

// A badRequest is an error in the request's parameters.
type badRequest struct{ error }

func serveJSON(reply http.ResponseWriter, answer any, err error) {
	var content []byte
	if err == nil {
		content, err = json.Marshal(answer)
	}
	_, isBadRequest := errors.AsType[badRequest](err)
	switch {
	case err == nil:
		send(reply, "application/json", content)
	case isBadRequest:
		http.Error(reply, err.Error(), http.StatusBadRequest)
	case errors.Is(err, fs.ErrNotExist):
		http.Error(reply, err.Error(), http.StatusNotFound)
	default:
		http.Error(reply, err.Error(), http.StatusInternalServerError)
	}
}

func send(reply http.ResponseWriter, contentType string, content []byte) {
	reply.Header().Set("Content-Type", contentType)
	reply.Header().Set("Content-Length", strconv.Itoa(len(content))) // YARN's proxy would pass on the header of chunks
	_, _ = reply.Write(content)                                      // a browser that has gone needs no answer
}
