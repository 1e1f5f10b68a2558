package tfplugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A flush costs several requests on HDFS, and the whole object in a bucket. Once a file's flushes
// have taken flushAllowance, they are put off so as to take one part in flushShare of the time.
const (
	flushAllowance = time.Second
	flushShare     = 20
	maxFlushDelay  = 30 * time.Second
)

var errAbandoned = errors.New("its process ended without closing it")

// A writer stores a file as a series of uploads, each of which ends at a flush. The first upload appears whole,
// and the others are appended. A file that replaces another ignores flushes, and so has just one upload.
type writer struct {
	ctx    context.Context
	server *Server
	// name changes under both mu and the server's, when the file is renamed.
	name    string
	appends bool
	// replaces says that the name is taken, and shards are the renames that wait for this file.
	replaces bool
	shards   []move
	// flushIsDeferred is set while a flush waits for nextFlush.
	flushIsDeferred atomic.Bool

	mu      sync.Mutex
	current *upload // nil between a flush and the next write
	grows   bool    // what is written adds to the file under name
	failure error   // answers every further request
	timer   *time.Timer
	// head is the first bytes that were written, and written counts all.
	head    []byte
	written int64
	// nextFlush is the earliest time at which another flush keeps within flushShare.
	nextFlush time.Time
}

func (s *Server) serveWriter(ctx context.Context, conn io.ReadWriter, name string, appends bool) {
	var file *writer
	var size int64
	err := s.handle(ctx, kindOpenToWrite, name, func() (err error) {
		file, size, err = s.openWriter(ctx, name, appends)
		return err
	})
	reply(conn, numbers(size), err)
	if err != nil {
		return
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.writers, file)
	}()
	for open := true; open; {
		request, err := readHeader(conn)
		slow := s.warnIfSlow(name)
		switch {
		case err == nil && request.kind == kindClose:
			reply(conn, nil, file.close())
			open = false
		case err == nil && (request.kind == kindFlush || request.kind == kindFlushNow):
			reply(conn, nil, file.flush(request.kind == kindFlushNow))
		case err == nil && request.kind == kindWrite && file.receive(conn, request.size):
			reply(conn, nil, file.state())
		default:
			file.abandon()
			open = false
		}
		slow.Stop()
	}
}

func (s *Server) openWriter(ctx context.Context, name string, appends bool) (_ *writer, size int64, _ error) {
	if err := s.checkTarget(ctx, name); err != nil {
		return nil, 0, err
	}
	present, err := s.store.Stat(ctx, name)
	exists := err == nil
	switch {
	case exists && present.IsDir:
		return nil, 0, pathError("write", name, storage.ErrIsFolder)
	case !exists && !errors.Is(err, fs.ErrNotExist):
		return nil, 0, err
	}
	file := &writer{
		ctx:      ctx,
		server:   s,
		name:     name,
		appends:  appends,
		replaces: exists && !appends,
		grows:    exists && appends,
		shards:   s.takeShards(name),
	}
	if file.grows {
		size = present.Size
	} else if err := file.begin(); err != nil {
		return nil, 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writers[file] = true
	return file, size, nil
}

func (w *writer) begin() (err error) {
	store := w.server.store
	w.current, err = startUpload(func(content func(io.Writer) error) error {
		switch {
		case w.grows:
			return store.Extend(w.ctx, w.name, content)
		case w.appends:
			return w.server.withParents(w.ctx, store.Append, w.name, content)
		}
		return w.server.withParents(w.ctx, store.Write, w.name, content)
	})
	if w.grows && errors.Is(err, fs.ErrNotExist) {
		return pathError("write", w.name, errDisplaced)
	}
	return err
}

// receive writes a request's bytes, and says whether they all came. It takes them even after a failure.
func (w *writer) receive(conn io.Reader, size int64) bool {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for size > 0 {
		data := chunk[:min(size, chunkBytes)]
		if _, err := io.ReadFull(conn, data); err != nil {
			return false
		}
		w.write(data)
		size -= int64(len(data))
	}
	return true
}

func (w *writer) write(data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return
	}
	if w.current == nil {
		defer w.countFlushTime(time.Now())
		w.failure = w.begin()
		if w.failure != nil {
			return
		}
	}
	w.head = append(w.head, data[:min(len(data), superblockBytes-len(w.head))]...)
	w.written += int64(len(data))
	if _, err := w.current.Write(data); err != nil {
		w.end(err)
	}
}

func (w *writer) state() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

// end completes the current upload, if there is one. Given a reason, it aborts the upload instead.
func (w *writer) end(reason error) {
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.current != nil {
		defer w.countFlushTime(time.Now())
		w.failure = w.current.end(reason)
		w.current = nil
		w.grows = true
	}
	w.flushIsDeferred.Store(false)
}

// countFlushTime counts the time since start as spent on flushing.
func (w *writer) countFlushTime(start time.Time) {
	now := time.Now()
	debt := max(w.nextFlush.Sub(now), -flushShare*flushAllowance) + flushShare*now.Sub(start)
	w.nextFlush = now.Add(min(debt, maxFlushDelay))
}

func (w *writer) flush(now bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch delay := time.Until(w.nextFlush); {
	case w.replaces || w.current == nil:
	case now || delay <= 0:
		w.end(nil)
	case !w.flushIsDeferred.Swap(true):
		w.timer = time.AfterFunc(delay, w.flushDeferred)
	}
	return w.failure
}

// flushDeferred makes the deferred flush, if there is one. If that fails, the next request gets the error.
func (w *writer) flushDeferred() {
	if !w.flushIsDeferred.Load() {
		return // without waiting for a write
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flushIsDeferred.Load() {
		w.end(nil)
	}
}

func (w *writer) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.checkWeights()
	// The old shards must stay if storage refuses the new index.
	if err == nil && len(w.shards) > 0 && w.current != nil {
		err = w.current.catchUp()
	}
	for _, shard := range w.shards {
		if w.failure == nil && err == nil {
			err = w.server.store.Rename(w.ctx, shard.from, shard.to)
		}
	}
	w.end(err)
	return w.failure
}

// abandon is for a file whose process has ended without closing it. What was appended to a visible file is kept.
// Any other file never appears.
func (w *writer) abandon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.grows:
		w.end(nil)
		if w.failure != nil {
			w.server.warn(w.failure.Error())
		}
	case w.current != nil:
		w.end(errAbandoned)
		w.server.warn(fmt.Sprintf("%s is left as it was, because %v", w.name, errAbandoned))
	}
}
