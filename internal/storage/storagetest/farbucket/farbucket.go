// Package farbucket serves objects from memory as S3 and GCS do, for tests and benchmarks of reading. Like those
// services, it makes every request wait and limits the rate of every connection. Unlike the emulators, it takes little
// CPU time. Every bucket has the same objects.
package farbucket

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	pageSize = 1000
	// burstBytes is what is sent at once, when the rate has made it due.
	burstBytes = 128 << 10
)

// A Server is an [http.Handler]. Set its fields before the first request.
type Server struct {
	// Latency is how long each answer waits.
	Latency time.Duration
	// Rate is the bytes a second of each connection, or 0 for no limit.
	Rate float64
	// Intercept, if it is set, is called before an object's bytes are sent. It may wait. If it returns true, the
	// connection is cut after half of them.
	Intercept func(request *http.Request, key string, from, to int64) (cuts bool)

	mu         sync.Mutex
	objects    map[string]object
	keys       []string // nil until the next listing sorts them
	generation int64
	traffic    Traffic
	underWay   int
}

type object struct {
	content    []byte
	generation int64
}

// Traffic counts the requests for objects. Listings are left out.
type Traffic struct {
	Requests int   `json:"requests"`
	Bytes    int64 `json:"bytes"`
	// MostAtOnce is how many were under way at the same time.
	MostAtOnce int `json:"most_at_once"`
}

// Put creates or replaces an object.
func (s *Server) Put(key string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.objects == nil {
		s.objects = map[string]object{}
	}
	s.generation++
	s.objects[key], s.keys = object{content, s.generation}, nil
}

// TakeTraffic returns the traffic since its last call.
func (s *Server) TakeTraffic() (traffic Traffic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	traffic, s.traffic = s.traffic, Traffic{}
	return traffic
}

func (s *Server) count(requests, underWay, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay += underWay
	s.traffic.Requests += requests
	s.traffic.Bytes += int64(bytes)
	s.traffic.MostAtOnce = max(s.traffic.MostAtOnce, s.underWay)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, isGoogle := strings.CutPrefix(r.URL.Path, "/storage/v1/b")
	_, key, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if isGoogle {
		key = strings.TrimPrefix(strings.TrimPrefix(key, "o"), "/")
	}
	if key != "" {
		s.count(1, 1, 0)
		defer s.count(0, -1, 0)
	}
	time.Sleep(s.Latency)
	s.mu.Lock()
	found, exists := s.objects[key]
	s.mu.Unlock()
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.WriteHeader(http.StatusNotImplemented)
	case key == "":
		s.list(w, r, isGoogle)
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	case isGoogle && r.FormValue("alt") != "media":
		_ = json.NewEncoder(w).Encode(found.describe(key)) // the client may have gone
	default:
		s.send(w, r, key, found)
	}
}

func (s *Server) send(w http.ResponseWriter, r *http.Request, key string, found object) {
	size, described := int64(len(found.content)), found.describe(key)
	from, last, status := int64(0), size-1, http.StatusOK
	header := w.Header()
	if wanted := r.Header.Get("Range"); wanted != "" {
		_, _ = fmt.Sscanf(wanted, "bytes=%d-%d", &from, &last) // the end may be left open
		if from >= size {
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return
		}
		last, status = min(last, size-1), http.StatusPartialContent
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, last, size))
	}
	body := found.content[from : last+1]
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Content-Type", "application/octet-stream")
	header.Set("ETag", described.ETag)
	header.Set("Last-Modified", described.Updated.Format(http.TimeFormat))
	header.Set("X-Goog-Generation", strconv.FormatInt(found.generation, 10))
	if r.Method == http.MethodHead {
		return
	}
	if s.Intercept != nil && s.Intercept(r, key, from, last+1) {
		body = body[:len(body)/2]
	}
	w.WriteHeader(status)
	began, sent := time.Now(), 0
	for burst := range slices.Chunk(body, burstBytes) {
		sent += len(burst)
		if s.Rate > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(float64(sent) / s.Rate * float64(time.Second)))))
		}
		s.count(0, 0, len(burst))
		if _, err := w.Write(burst); err != nil {
			return
		}
	}
}

// A description has the names of both services.
type description struct {
	Key        string    `json:"name"`
	Size       int       `json:"size,string"`
	Updated    time.Time `json:"updated" xml:"LastModified"`
	Generation int64     `json:"generation,string" xml:"-"`
	ETag       string    `json:"-"`
}

func (o object) describe(key string) description {
	written := time.Date(2026, 1, 1, 0, 0, int(o.generation), 0, time.UTC)
	return description{key, len(o.content), written, o.generation, fmt.Sprintf(`"%d"`, o.generation)}
}

type listing struct {
	XMLName     xml.Name      `json:"-" xml:"ListBucketResult"`
	Objects     []description `json:"items" xml:"Contents"`
	Prefixes    []string      `json:"prefixes" xml:"-"`
	Folders     []folder      `json:"-" xml:"CommonPrefixes"`
	IsTruncated bool          `json:"-"`
	Next        string        `json:"nextPageToken" xml:"NextContinuationToken,omitempty"`
}

type folder struct{ Prefix string }

func (s *Server) list(w http.ResponseWriter, r *http.Request, isGoogle bool) {
	limit, _ := strconv.Atoi(cmp.Or(r.FormValue("max-keys"), r.FormValue("maxResults")))
	first := cmp.Or(r.FormValue("continuation-token"), r.FormValue("pageToken"),
		r.FormValue("start-after"), r.FormValue("startOffset"))
	page := s.page(r.FormValue("prefix"), r.FormValue("delimiter"), first, min(cmp.Or(limit, pageSize), pageSize))
	if isGoogle {
		_ = json.NewEncoder(w).Encode(page) // the client may have gone
	} else {
		_ = xml.NewEncoder(w).Encode(page)
	}
}

func (s *Server) page(prefix, delimiter, first string, limit int) (page listing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys = slices.Sorted(maps.Keys(s.objects))
	}
	at, _ := slices.BinarySearch(s.keys, max(prefix, first))
	for _, key := range s.keys[at:] {
		rest, matches := strings.CutPrefix(key, prefix)
		name, _, isBelow := strings.Cut(rest, "/")
		isFolder, below := isBelow && delimiter != "", prefix+name+"/"
		switch {
		case !matches:
			return page
		case isFolder && slices.Contains(page.Prefixes, below):
		case len(page.Objects)+len(page.Prefixes) == limit:
			page.IsTruncated, page.Next = true, key
			return page
		case isFolder:
			page.Prefixes, page.Folders = append(page.Prefixes, below), append(page.Folders, folder{below})
		default:
			page.Objects = append(page.Objects, s.objects[key].describe(key))
		}
	}
	return page
}
