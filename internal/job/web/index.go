package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const defaultJobs, maxJobs = 100, 1_000_000

// An Index has the jobs that the list page shows. Its methods are called concurrently.
type Index interface {
	// List gives the newest jobs.
	List(ctx context.Context, limit int) (Listing, error)
	Find(ctx context.Context, key string) (_ Job, found bool)
}

// A Listing is the newest jobs of an index.
type Listing struct {
	Jobs []Entry `json:"jobs"`
	// Older is how many were past the limit.
	Older int `json:"older"`
	// Problems are why jobs may be missing.
	Problems []string `json:"problems"`
}

// An Entry is a job in a list.
type Entry struct {
	// Key is its ID, unless two have the same. Its page is at jobs/<key>/.
	Key       string    `json:"key"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Queue     string    `json:"queue"`
	State     string    `json:"state"`
	Submitted time.Time `json:"submitted,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
	// MissingParts is how many parts the job's results lack.
	MissingParts int `json:"missing_parts,omitempty"`
}

// Jobs returns the site of an index: the list page, jobs.json, and each job's own site beneath jobs/.
func Jobs(index Index) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		switch ofJob, isJob := strings.CutPrefix(call.URL.Path, "jobs/"); {
		case isJob:
			key, rest, _ := strings.Cut(ofJob, "/")
			if job, found := index.Find(call.Context(), key); found {
				job.ServeHTTP(reply, withPath(call, rest))
			} else {
				http.Error(reply, fmt.Sprintf("There is no job %q here.", key), http.StatusNotFound)
			}
		case call.URL.Path == "jobs.json":
			var listing Listing
			limit, err := parseCount(call.URL.Query(), "limit", defaultJobs, maxJobs)
			if err == nil {
				listing, err = index.List(call.Context(), limit)
			}
			serveJSON(reply, struct {
				Version int `json:"version"`
				Listing
			}{apiVersion, listing}, err)
		default:
			serveFile(reply, call, "list.html")
		}
	})
}
