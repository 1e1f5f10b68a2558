package hdfs

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	// A section that is within both of these limits is over too soon after its file was checked to need another check.
	briefBytes, briefTime = 1 << 20, time.Second
	// longBytes is the size from which sections are so few that each may cost a call to the NameNode.
	longBytes = 1 << 30
)

var errUnconfirmed = errors.New("no DataNode confirms that its blocks are unchanged")

func versionOf(status namenode.Status) storage.Version {
	return storage.Version{
		Size: status.Size(), Time: status.ModTime().UnixNano(), Fingerprint: storage.Fingerprint{ID: status.ID()},
	}
}

func (c cluster) Open(
	ctx context.Context, name string, offset, length int64, pin storage.Pin,
) (storage.Section, error) {
	known, done, err := c.located.await(ctx, name, pin.Version)
	if err != nil {
		return storage.Section{}, err
	}
	defer done()
	if known != nil && pin.MayBeReplaced {
		opened, err := known.reopen(ctx, offset, length, pin)
		if err == nil || ctx.Err() != nil {
			opened.Reopen = known.reopen
			return opened, err
		}
	}
	file, err := c.lookUp(ctx, name, pin, known)
	if err != nil {
		return storage.Section{}, err
	}
	if file.isBeingWritten {
		// Its time changes when its writer closes it. So a later range would fail, as would a check at the end.
		opened, err := file.open(ctx, offset, 0, storage.Pin{}, file.blocks.Size())
		opened.IsBeingWritten = true
		return opened, err
	}
	opened, err := file.open(ctx, offset, length, pin, file.blocks.Size())
	opened.Reopen = file.reopen
	return opened, err
}

// lookUp asks the NameNode what a name leads to now. It asks for the blocks only if they are not known.
func (c cluster) lookUp(ctx context.Context, name string, pin storage.Pin, known *locatedFile) (*locatedFile, error) {
	if known != nil && !known.isOutdated.Load() {
		now, err := c.NameNode.Stat(ctx, name)
		if err != nil {
			return nil, err
		}
		if now.Equal(known.status) {
			return known, nil
		}
		known.isOutdated.Store(true)
	}
	status, layout, err := c.locate(ctx, name, pin)
	if err != nil {
		return nil, err
	}
	blocks, err := c.Prepare(ctx, status, layout)
	if err != nil {
		return nil, err
	}
	file := &locatedFile{
		cluster: c, name: name, status: status, blocks: blocks, isBeingWritten: layout.IsOpen(), since: time.Now(),
	}
	if pin.IsSet() && !file.isBeingWritten {
		c.located.add(file)
	}
	return file, nil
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

// A locatedFile is one version of a file, with the places of its blocks.
type locatedFile struct {
	cluster        cluster
	name           string
	status         namenode.Status
	blocks         *hdfsfile.Located
	isBeingWritten bool
	since          time.Time
	// isOutdated is set by any fault, since fresh locations and tokens may mend that.
	isOutdated atomic.Bool
	// sections counts those that have been opened.
	sections atomic.Int64
}

// reopen is a [storage.Reopener]. It makes no call to the NameNode.
func (f *locatedFile) reopen(ctx context.Context, offset, length int64, pin storage.Pin) (storage.Section, error) {
	confirmed, err := f.confirmSome(ctx, offset, f.endOf(offset, length))
	if err != nil {
		return storage.Section{}, err
	}
	return f.open(ctx, offset, length, pin, confirmed)
}

func (f *locatedFile) confirmSome(ctx context.Context, offset, end int64) (confirmed int64, _ error) {
	confirmed, err := f.blocks.ConfirmSome(ctx, offset, end)
	if err != nil {
		f.noteFault(ctx)
		return 0, errUnconfirmed
	}
	return confirmed, nil
}

func (f *locatedFile) noteFault(ctx context.Context) {
	if ctx.Err() == nil {
		f.isOutdated.Store(true)
	}
}

func (f *locatedFile) endOf(offset, length int64) int64 {
	if length == 0 || length > f.blocks.Size()-offset {
		return f.blocks.Size()
	}
	return offset + length
}

// open reads a section whose blocks are known to be unchanged as far as confirmed.
func (f *locatedFile) open(
	ctx context.Context, offset, length int64, pin storage.Pin, confirmed int64,
) (storage.Section, error) {
	end := f.endOf(offset, length)
	content, err := f.blocks.Open(ctx, offset, end)
	if err != nil {
		return storage.Section{}, err
	}
	return storage.Section{
		ReadCloser: &sectionReader{
			ReadCloser: content, ctx: ctx, file: f, isPinned: pin.IsSet(), isFirst: f.sections.Add(1) == 1,
			started: time.Now(), start: offset, offset: offset, confirmed: confirmed, end: end,
		},
		Version: versionOf(f.status), Partial: end < f.blocks.Size(), FileEnd: f.blocks.Size(),
		LocalBytes: f.localBytes,
	}, nil
}

// A sectionReader checks that a section's blocks are unchanged, before it reads them and at its end.
type sectionReader struct {
	io.ReadCloser
	ctx      context.Context
	file     *locatedFile
	isPinned bool
	isFirst  bool // of its file's sections
	started  time.Time

	start, offset, confirmed, end int64
	failure                       error // answers every further read
}

func (r *sectionReader) Read(into []byte) (n int, _ error) {
	if r.failure == nil && r.offset >= r.end {
		return 0, io.EOF
	}
	if r.failure == nil {
		n, r.failure = r.read(into)
	}
	if r.failure != nil {
		r.file.noteFault(r.ctx)
		return 0, r.failure
	}
	return n, nil
}

func (r *sectionReader) read(into []byte) (n int, err error) {
	if r.offset >= r.confirmed {
		r.confirmed, err = r.file.confirmSome(r.ctx, r.offset, r.end)
		if err != nil {
			return 0, err
		}
	}
	n, err = r.ReadCloser.Read(into[:min(int64(len(into)), r.confirmed-r.offset)])
	r.offset += int64(n)
	// This comes before the last bytes are given out, since a caller that has those may read no further.
	if err == nil && r.offset == r.end {
		err = r.checkAtEnd()
	}
	return n, err
}

func (r *sectionReader) checkAtEnd() error {
	size, file := r.end-r.start, r.file
	if !r.isPinned || size <= briefBytes && time.Since(r.started) <= briefTime {
		return nil
	}
	// One call to the NameNode is quicker than many to DataNodes, but all clients share the NameNode.
	isRare := r.isFirst || size >= longBytes
	if isRare && !file.blocks.IsConfirmedAtOnce(r.start, r.end) {
		return file.cluster.checkNotRewritten(r.ctx, file.name, file.status)
	}
	for at := r.start; at < r.end; {
		var err error
		at, err = file.confirmSome(r.ctx, at, r.end)
		if err != nil {
			return file.cluster.checkNotRewritten(r.ctx, file.name, file.status)
		}
	}
	return nil
}
