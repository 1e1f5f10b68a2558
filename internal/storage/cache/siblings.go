package cache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Siblings find each other by abstract sockets, whose names are a digest of their secret and a slot. They vanish with
// their processes, and need no folder in common. One asks another which extents it has of a range, and gets them with
// the descriptor of the log. Only the secret opens what is in the log, so an answer need not be trusted.

const (
	maxSiblings = 32
	// maxFound bounds the extents in an answer.
	maxFound = 1024
	// askTimeout is how long a sibling may take before it is no longer asked.
	askTimeout = time.Second
	// searchInterval is how often new siblings are looked for within an epoch.
	searchInterval = time.Second
)

// A question's fields are exported for encoding/binary. Salt is that of the log which the asker has open.
type question struct {
	Dataset, File, Salt digest
	From, To            int64
}

// An answer is a log's salt, followed by extents.
var maxAnswerBytes = len(digest{}) + maxFound*binary.Size(extent{})

func (c *Cache) address(slot int) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("@treadle-cache-%x-%d", c.derive("socket")[:12], slot)}
}

// A server answers siblings.
type server struct {
	cache    *Cache
	slot     int
	listener *net.UnixListener
}

// listen takes the first free slot. It returns nil if there is none.
func listen(of *Cache) *server {
	for slot := range maxSiblings {
		listener, err := net.ListenUnix("unixpacket", of.address(slot))
		if err == nil {
			s := &server{of, slot, listener}
			go s.accept()
			return s
		}
	}
	return nil
}

func (s *server) close() {
	if s != nil {
		_ = s.listener.Close() // nothing is lost
	}
}

func (s *server) accept() {
	for {
		conn, err := s.listener.AcceptUnix()
		if err != nil {
			return
		}
		go s.serve(conn)
	}
}

// serve returns when the sibling hangs up, which it does at the end of its iteration.
func (s *server) serve(conn *net.UnixConn) {
	defer conn.Close() //nolint:errcheck // the sibling reads from storage instead
	if !isOwnUser(conn) {
		return
	}
	for {
		var asked question
		if binary.Read(conn, binary.LittleEndian, &asked) != nil || s.answer(conn, asked) != nil {
			return
		}
	}
}

func (s *server) answer(conn *net.UnixConn, asked question) error {
	in, found := s.cache.find(asked.Dataset, asked.File, asked.From, asked.To)
	if len(found) == 0 {
		_, err := conn.Write(asked.Salt[:])
		return err
	}
	message, err := binary.Append(append([]byte{}, in.salt[:]...), binary.LittleEndian, found)
	if err != nil {
		return err
	}
	return in.control(func(descriptor int) error {
		var rights []byte
		if in.salt != asked.Salt {
			rights = unix.UnixRights(descriptor)
		}
		if err := conn.SetWriteDeadline(time.Now().Add(askTimeout)); err != nil {
			return err
		}
		_, _, err := conn.WriteMsgUnix(message, rights, nil)
		return errors.Join(err, conn.SetWriteDeadline(time.Time{}))
	})
}

func isOwnUser(conn *net.UnixConn) (isOwn bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(socket uintptr) {
		peer, err := unix.GetsockoptUcred(int(socket), unix.SOL_SOCKET, unix.SO_PEERCRED)
		isOwn = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && isOwn
}

// A sibling is a view's link to another cache. It is safe for concurrent use.
type sibling struct {
	cache *Cache

	mu sync.Mutex
	// conn is nil once it has failed, and log is nil until the sibling has had something.
	conn   *net.UnixConn
	log    *log
	answer []byte
}

// dial returns nil if the slot has no sibling.
func (c *Cache) dial(slot int) *sibling {
	conn, err := net.DialUnix("unixpacket", nil, c.address(slot))
	if err != nil {
		return nil
	}
	linked := &sibling{cache: c, conn: conn, answer: make([]byte, maxAnswerBytes)}
	if !isOwnUser(conn) {
		linked.close()
	}
	return linked
}

// find is [Cache.find] in the sibling's cache.
func (s *sibling) find(name, file digest, from, to int64) (*log, []extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		return nil, nil
	}
	found, err := s.ask(question{Dataset: name, File: file, From: from, To: to})
	if err != nil {
		s.hangUp()
		return nil, nil
	}
	return s.log, found
}

var errBadAnswer = errors.New("the answer is malformed")

func (s *sibling) ask(asked question) ([]extent, error) {
	if s.log != nil {
		asked.Salt = s.log.salt
	}
	if err := s.conn.SetDeadline(time.Now().Add(askTimeout)); err != nil {
		return nil, err
	}
	if err := binary.Write(s.conn, binary.LittleEndian, asked); err != nil {
		return nil, err
	}
	rights := make([]byte, unix.CmsgSpace(4))
	size, rightsSize, _, _, err := s.conn.ReadMsgUnix(s.answer, rights)
	if err == nil && rightsSize > 0 {
		err = s.openLog(rights[:rightsSize], digest(s.answer))
	}
	if err != nil || size < len(digest{}) {
		return nil, errors.Join(err, errBadAnswer)
	}
	found := make([]extent, (size-len(digest{}))/binary.Size(extent{}))
	if _, err := binary.Decode(s.answer[len(digest{}):size], binary.LittleEndian, found); err != nil {
		return nil, err
	}
	for _, each := range found {
		if s.log == nil || min(each.Offset, each.At, each.Size-1) < 0 || each.Size > maxExtentBytes {
			return nil, errBadAnswer
		}
	}
	return found, nil
}

func (s *sibling) openLog(rights []byte, salt digest) error {
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return errBadAnswer
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(descriptors) == 0 {
		return errBadAnswer
	}
	s.closeLog()
	s.log, err = s.cache.newLog(os.NewFile(uintptr(descriptors[0]), "a sibling's cache"), salt)
	return err
}

func (s *sibling) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUp()
}

func (s *sibling) hasHungUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn == nil
}

// hangUp is called under the lock.
func (s *sibling) hangUp() {
	if s.conn != nil {
		_ = s.conn.Close() // it was only asked
		s.conn = nil
	}
	s.closeLog()
}

func (s *sibling) closeLog() {
	if s.log != nil {
		_ = s.log.file.Close() // it was only read
		s.log = nil
	}
}
