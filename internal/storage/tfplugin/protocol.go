package tfplugin

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"net"
	"syscall"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A kind tells frames apart. The numbers are wire format, which python/native/file_client.h has too.
type kind uint32

const (
	// These start a connection. The payload is a path, or two with a zero byte between them.
	kindOpenToRead kind = iota + 1
	kindOpenToWrite
	kindOpenToAppend // answered with the file's size
	kindExists
	kindStat // answered with the size, the time in nanoseconds, and 1 for a folder
	kindList // answered with names, each of which ends in a zero byte
	kindGlob // likewise with paths
	kindMakeFolder
	kindMakeFolders
	kindRemoveFile
	kindRemoveFolder
	kindRemoveAll
	kindRename
	kindCopy

	// These follow a request that has opened a file.
	kindRead  // an offset and a length; answered with data frames first, which fall short only at the end
	kindWrite // the bytes
	kindFlush
	kindFlushNow
	kindClose

	// The server sends these.
	kindData
	kindDone // the answer, or with a code the error's text
)

const (
	headerBytes  = 16
	maxPathBytes = 64 << 10
)

// A header is u32 kind, u32 code and u64 size. That many bytes follow. All numbers are little-endian.
type header struct {
	kind kind
	code code
	size int64
}

func readHeader(from io.Reader) (header, error) {
	var bytes [headerBytes]byte
	_, err := io.ReadFull(from, bytes[:])
	order := binary.LittleEndian
	return header{kind(order.Uint32(bytes[:])), code(order.Uint32(bytes[4:])), int64(order.Uint64(bytes[8:]))}, err
}

func send(to io.Writer, what kind, outcome code, payload []byte) error {
	parts := net.Buffers{numbers(int64(what)|int64(outcome)<<32, int64(len(payload)))}
	if len(payload) > 0 {
		parts = append(parts, payload)
	}
	_, err := parts.WriteTo(to)
	return err
}

// reply ends a request. A client that has gone needs no answer, and the next read finds that out.
func reply(to io.Writer, answer []byte, failure error) {
	if failure != nil {
		answer = []byte(failure.Error())
	}
	_ = send(to, kindDone, codeOf(failure), answer)
}

func numbers(values ...int64) (bytes []byte) {
	for _, value := range values {
		bytes = binary.LittleEndian.AppendUint64(bytes, uint64(value))
	}
	return bytes
}

// A code is TensorFlow's number for a kind of error.
type code uint32

const (
	codeOK                 code = 0
	codeUnknown            code = 2
	codeInvalidArgument    code = 3
	codeNotFound           code = 5
	codeAlreadyExists      code = 6
	codePermissionDenied   code = 7
	codeResourceExhausted  code = 8
	codeFailedPrecondition code = 9
	codeUnimplemented      code = 12
)

// codeOf returns TensorFlow's code for an error. It never returns UNAVAILABLE or ABORTED, which TensorFlow takes
// for a lost worker, and retries without end.
func codeOf(err error) code {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		return codeOK
	case is(storage.ErrIsFolder), is(storage.ErrNotFolder), is(storage.ErrChanged), is(syscall.ENOTEMPTY),
		is(storage.ErrConcurrentWriter), is(errUnreadState), is(errDisplaced), is(errUnfinishedWeights):
		return codeFailedPrecondition
	case is(fs.ErrNotExist):
		return codeNotFound
	case is(fs.ErrExist):
		return codeAlreadyExists
	case is(fs.ErrPermission):
		return codePermissionDenied
	case is(fs.ErrInvalid):
		return codeInvalidArgument
	case is(errors.ErrUnsupported):
		return codeUnimplemented
	case storage.IsFull(err):
		return codeResourceExhausted
	}
	return codeUnknown
}
