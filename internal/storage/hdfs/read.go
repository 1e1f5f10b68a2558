package hdfs

import (
	"context"
	"errors"
	"io"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

// readBytes is how much the reading goroutine fetches at a time.
const readBytes = 1 << 20

func versionOf(status namenode.Status) storage.Version {
	return storage.Version{
		Size: status.Size(), Time: status.ModTime().UnixNano(), Fingerprint: storage.Fingerprint{ID: status.ID()},
	}
}

func (c cluster) Open(ctx context.Context, name string, offset, _ int64, pin storage.Pin) (storage.Section, error) {
	status, layout, err := c.locate(ctx, name, offset, pin)
	if err != nil {
		return storage.Section{}, err
	}
	opened, err := storage.Interruptibly(ctx, func() (opened storage.Section, err error) {
		opened.ReadCloser, opened.FileEnd, err = c.Cluster.Open(ctx, status, layout, offset)
		return opened, err
	}, func(late storage.Section) { _ = late.Close() })
	if err != nil {
		return storage.Section{}, err
	}
	opened.ReadCloser = &cancellableReader{
		ctx: ctx, file: opened.ReadCloser, buffer: make([]byte, min(opened.FileEnd+512, readBytes)),
	}
	opened.Version = versionOf(status)
	opened.IsBeingWritten = layout.IsOpen()
	// No check is needed after a shorter read, which is fetched at once. None is possible for an open file, whose
	// time changes when its writer closes it.
	if pin.IsSet() && opened.FileEnd-offset > readBytes && !layout.IsOpen() {
		opened.Confirm = func() error { return c.checkNotRewritten(ctx, name, status) }
	}
	return opened, nil
}

// locate finds a file's blocks. The NameNode is asked for them by name, so the name must lead to the same version
// before and after the call. For a pinned file, the listing serves as the check before.
func (c cluster) locate(
	ctx context.Context, name string, offset int64, pin storage.Pin,
) (namenode.Status, namenode.Layout, error) {
	before := pin.Version
	if !pin.IsSet() {
		status, err := c.NameNode.Stat(ctx, name)
		if err == nil && status.IsDir() {
			err = storage.ErrIsFolder
		}
		if err != nil {
			return status, namenode.Layout{}, err
		}
		before = versionOf(status)
	}
	status, layout, err := c.NameNode.Locate(ctx, name, offset)
	switch {
	case err != nil || versionOf(status) == before:
		return status, layout, err
	case pin.IsSet(): // it may only have grown, which the caller decides
		return c.locate(ctx, name, offset, storage.Pin{})
	}
	return status, layout, errors.New("the file keeps changing as it is opened")
}

// checkNotRewritten detects a file that was truncated and appended to while it was being read. Its last block
// keeps its id through that, so DataNodes serve the new bytes to a reader that asks for the old.
func (c cluster) checkNotRewritten(ctx context.Context, name string, opened namenode.Status) error {
	now, err := c.NameNode.Stat(ctx, name)
	if err == nil && now.ID() == opened.ID() && !now.ModTime().Equal(opened.ModTime()) {
		return storage.ErrChanged
	}
	return storage.IgnoreMissing(err)
}

// A cancellableReader can be cancelled, which the HDFS library cannot. It reads into a buffer of its own, since an
// abandoned read may still write there.
type cancellableReader struct {
	ctx            context.Context
	file           io.ReadCloser // nil once an abandoned read has to close it
	buffer, unread []byte
	err            error // what follows unread
}

func (r *cancellableReader) Read(into []byte) (int, error) {
	if len(r.unread) == 0 && r.err == nil {
		r.fill()
	}
	if len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *cancellableReader) fill() {
	type outcome struct {
		filled int
		err    error
	}
	file, buffer := r.file, r.buffer
	read, err := storage.Interruptibly(r.ctx, func() (read outcome, _ error) {
		for read.filled < len(buffer) && read.err == nil {
			var n int
			// Bytes that come with a fault are dropped: the library has not checked them.
			n, read.err = file.Read(buffer[read.filled:])
			if read.err == nil {
				read.filled += n
			}
		}
		return read, nil
	}, func(outcome) { _ = file.Close() })
	if err != nil {
		r.file, r.err = nil, err
		return
	}
	r.unread, r.err = buffer[:read.filled], read.err
}

func (r *cancellableReader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}
