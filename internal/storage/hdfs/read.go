package hdfs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// readBytes is the most that the reading goroutine fetches at a time.
	readBytes = 256 << 10
	// smallReadBytes is the buffer that each stream holds, so that a small read needs no goroutine of its own.
	smallReadBytes = 32 << 10
	// A section that is within both of these limits is over too soon after its file was checked to need another check.
	briefBytes, briefTime = 1 << 20, time.Second
)

// readBuffers are borrowed for one Read, so a stream that waits for its caller holds none.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

var errUnconfirmed = errors.New("no DataNode confirms that its blocks are unchanged")

func versionOf(status namenode.Status) storage.Version {
	return storage.Version{
		Size: status.Size(), Time: status.ModTime().UnixNano(), Fingerprint: storage.Fingerprint{ID: status.ID()},
	}
}

func (c cluster) Open(
	ctx context.Context, name string, offset, length int64, pin storage.Pin,
) (storage.Section, error) {
	status, layout, err := c.locate(ctx, name, pin)
	if err != nil {
		return storage.Section{}, err
	}
	blocks, err := c.Prepare(ctx, status, layout)
	if err != nil {
		return storage.Section{}, err
	}
	file := &locatedFile{c, name, status, blocks}
	if layout.IsOpen() {
		// Its time changes when its writer closes it. So a later range would fail, as would a check at the end.
		opened, err := file.open(ctx, offset, 0, storage.Pin{})
		opened.IsBeingWritten = true
		return opened, err
	}
	opened, err := file.open(ctx, offset, length, pin)
	opened.Reopen = file.reopen
	return opened, err
}

// A locatedFile is one version of a file, with the places of its blocks.
type locatedFile struct {
	cluster cluster
	name    string
	status  namenode.Status
	blocks  *hdfsfile.Located
}

// reopen is a [storage.Reopener]. It makes no call to the NameNode.
func (f *locatedFile) reopen(ctx context.Context, offset, length int64, pin storage.Pin) (storage.Section, error) {
	if !f.isUnchanged(ctx, offset, f.endOf(offset, length)) {
		return storage.Section{}, errUnconfirmed
	}
	return f.open(ctx, offset, length, pin)
}

func (f *locatedFile) isUnchanged(ctx context.Context, offset, end int64) bool {
	isUnchanged, _ := storage.Interruptibly(ctx, func() (bool, error) { // it is false once ctx has ended
		return f.blocks.IsUnchanged(ctx, offset, end), nil
	}, nil)
	return isUnchanged
}

func (f *locatedFile) endOf(offset, length int64) int64 {
	if length == 0 || length > f.blocks.Size()-offset {
		return f.blocks.Size()
	}
	return offset + length
}

func (f *locatedFile) open(ctx context.Context, offset, length int64, pin storage.Pin) (storage.Section, error) {
	end, started := f.endOf(offset, length), time.Now()
	content, err := storage.Interruptibly(ctx, func() (io.ReadCloser, error) {
		return f.blocks.Open(ctx, offset, end)
	}, func(late io.ReadCloser) { _ = late.Close() })
	if err != nil {
		return storage.Section{}, err
	}
	reader := &cancellableReader{ctx: ctx, file: content, left: max(end-offset, 0), confirm: func() error {
		isBrief := end-offset <= briefBytes && time.Since(started) <= briefTime
		if !pin.IsSet() || isBrief || f.isUnchanged(ctx, offset, end) {
			return nil
		}
		return f.cluster.checkNotRewritten(ctx, f.name, f.status)
	}}
	return storage.Section{
		ReadCloser: struct {
			io.Reader
			io.Closer
		}{bufio.NewReaderSize(reader, int(min(reader.left, smallReadBytes))), reader},
		Version: versionOf(f.status), Partial: end < f.blocks.Size(), FileEnd: f.blocks.Size(),
	}, nil
}

// locate finds a file's blocks. The NameNode is asked for them by name, so the name must lead to the same version
// before and after the call. For a pinned file, the listing serves as the check before.
func (c cluster) locate(ctx context.Context, name string, pin storage.Pin) (namenode.Status, namenode.Layout, error) {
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
	status, layout, err := c.NameNode.Locate(ctx, name)
	switch {
	case err != nil || versionOf(status) == before:
		return status, layout, err
	case pin.IsSet(): // it may only have grown, which the caller decides
		return c.locate(ctx, name, storage.Pin{})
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

// A cancellableReader can be cancelled, which the HDFS library cannot. It reads into a borrowed buffer, since an
// abandoned read may still write there.
type cancellableReader struct {
	ctx  context.Context
	file io.ReadCloser // nil once an abandoned read has to close it
	left int64
	// confirm is called before the last bytes are given out, since a caller that has those may read no further.
	confirm func() error
	err     error // what every further read returns
}

func (r *cancellableReader) Read(into []byte) (int, error) {
	switch {
	case r.err != nil:
		return 0, r.err
	case r.left == 0:
		return 0, io.EOF
	}
	file, buffer := r.file, readBuffers.Get().(*[readBytes]byte)
	wanted := buffer[:min(int64(len(into)), r.left, readBytes)]
	read, err := storage.Interruptibly(r.ctx, func() (outcome, error) {
		return fill(wanted, file), nil
	}, func(outcome) { _ = file.Close() })
	if err != nil {
		r.file, r.err = nil, err
		return 0, err
	}
	n := copy(into, wanted[:read.filled])
	readBuffers.Put(buffer)
	r.left, r.err = r.left-int64(n), read.err
	if r.left == 0 {
		r.err = r.confirm()
		if r.err != nil {
			return 0, r.err
		}
	}
	if n == 0 {
		return 0, r.err
	}
	return n, nil
}

type outcome struct {
	filled int
	err    error
}

func fill(buffer []byte, from io.Reader) (read outcome) {
	for read.filled < len(buffer) && read.err == nil {
		var n int
		// Bytes that come with a fault are dropped: the library has not checked them.
		n, read.err = from.Read(buffer[read.filled:])
		if read.err == nil {
			read.filled += n
		}
	}
	if read.err == io.EOF { //nolint:errorlint // a wrapped EOF is already taken for a fault
		read.err = io.ErrUnexpectedEOF
	}
	return read
}

func (r *cancellableReader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}
