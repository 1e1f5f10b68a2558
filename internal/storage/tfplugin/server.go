// Package tfplugin serves the storage layer to TensorFlow's file system plugin, python/native/filesystem.c. Start
// reading at [Server.Serve]; protocol.go has the frames.
//
// A connection carries one operation on paths, or one open file. Every request is answered before the next is sent.
//
//	operation:  Stat, List, Rename, … ─► Done
//	reading:    OpenToRead ─► Done, and then any number of  Read ─► Data… Done
//	writing:    OpenToWrite or OpenToAppend ─► Done, any number of  Write or Flush ─► Done, and  Close ─► Done
//
// The server outlives the process that it serves, and so can decide what becomes of the files that a killed process had
// open. checkpoint.go, state.go and weights.go keep an interrupted save from destroying a model's last good one.
package tfplugin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// finishTimeout is how long storage may take over the last files of a process that has ended.
	finishTimeout = 2 * time.Minute
	// slowRequest is how long a script waits before the user is told why.
	slowRequest = time.Minute
)

// Server serves any number of connections.
type Server struct {
	store *storage.Store
	warn  func(message string)

	// displacing is held, before any writer's lock, while open files are renamed or removed.
	displacing sync.Mutex

	mu      sync.Mutex
	writers map[*writer]bool
	// held has the shards that wait for an index, by its path.
	held map[string][]move
	// unread has the checkpoint state files whose last read has failed.
	unread       map[string]bool
	warnedOfWait time.Time
	// changes counts the connections that change storage. idle is closed when that falls to 0.
	changes int
	idle    chan struct{}
}

// NewServer returns a server that tells the user, through warn, of files that were lost.
func NewServer(store *storage.Store, warn func(message string)) *Server {
	return &Server{
		store: store, warn: warn, writers: map[*writer]bool{}, held: map[string][]move{}, unread: map[string]bool{},
	}
}

// Serve serves a connection until it ends. The caller closes it, at the latest when ctx ends.
func (s *Server) Serve(ctx context.Context, conn io.ReadWriter) {
	request, err := readHeader(conn)
	if err != nil {
		return
	}
	if request.size < 0 || request.size > maxPathBytes {
		reply(conn, nil, fmt.Errorf("a path of %d bytes is too long", request.size))
		return
	}
	payload := make([]byte, request.size)
	if _, err := io.ReadFull(conn, payload); err != nil {
		return
	}
	name, target, _ := strings.Cut(string(payload), "\x00")
	switch request.kind {
	case kindOpenToRead, kindExists, kindStat, kindList, kindGlob:
	default:
		defer s.beginChange()()
	}
	switch request.kind {
	case kindOpenToRead:
		s.serveReader(ctx, conn, name)
	case kindOpenToWrite, kindOpenToAppend:
		s.serveWriter(ctx, conn, name, request.kind == kindOpenToAppend)
	default:
		var answer []byte
		err := s.handle(ctx, request.kind, name, func() (err error) {
			answer, err = s.operate(ctx, request.kind, name, target)
			return err
		})
		reply(conn, answer, err)
	}
}

// handle runs a request's work. First it waits for the connection, and makes the deferred flushes that the request
// could observe. Afterwards it notes whether a checkpoint's state file could be read.
func (s *Server) handle(ctx context.Context, request kind, name string, work func() error) error {
	defer s.warnIfSlow(name).Stop()
	err := s.store.AwaitConnection(ctx, name)
	if err == nil {
		if request != kindExists {
			s.flushDeferred(name)
		}
		err = work()
	}
	s.trackStateFile(request, name, err)
	return err
}

// warnIfSlow tells the user when a request takes long, which the script cannot do while it is inside the call. The
// caller stops the timer.
func (s *Server) warnIfSlow(name string) *time.Timer {
	return time.AfterFunc(slowRequest, func() {
		s.mu.Lock()
		isDue := time.Since(s.warnedOfWait) >= slowRequest
		if isDue {
			s.warnedOfWait = time.Now()
		}
		s.mu.Unlock()
		if isDue {
			s.warn(fmt.Sprintf("the script has waited a minute for %s; "+
				"if its server is silent, the call fails within about 7 minutes, and Ctrl-C waits for that", name))
		}
	})
}

func (s *Server) beginChange() (end func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes++
	if s.changes == 1 {
		s.idle = make(chan struct{})
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changes--
		if s.changes == 0 {
			close(s.idle)
		}
	}
}

// Finish waits, once the clients have ended, until what they were writing is stored or discarded.
// Call it before the connections' context ends.
func (s *Server) Finish() {
	s.mu.Lock()
	idle := s.idle
	s.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(finishTimeout):
		s.warn(fmt.Sprintf("remote files were still being written %v after the script's end, and are given up",
			finishTimeout))
	}
}

// flushDeferred makes the deferred flushes of a file, or of the files in a folder.
func (s *Server) flushDeferred(name string) {
	for _, file := range s.writersWithin(name) {
		file.flushDeferred()
	}
}

// writersWithin gives the open files that have one of these paths, or are below one.
func (s *Server) writersWithin(names ...string) (affected []*writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for file := range s.writers {
		if slices.ContainsFunc(names, func(name string) bool {
			_, within := pathWithin(name, file.name)
			return within
		}) {
			affected = append(affected, file)
		}
	}
	return affected
}

// pathWithin gives what name adds to a folder's path, which is nothing if they are the same.
func pathWithin(folder, name string) (rest string, within bool) {
	rest, within = strings.CutPrefix(storage.Join(name), strings.TrimSuffix(storage.Join(folder), "/"))
	return rest, within && (rest == "" || rest[0] == '/')
}
