package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// hdfsReadBytes is how much one hand-over from the reading goroutine carries.
const hdfsReadBytes = 1 << 20

var errRawPath = fmt.Errorf("below /.reserved/raw, an encrypted file is its cipher text; leave that prefix out: %w",
	fs.ErrInvalid)

type hdfsCluster struct {
	*hdfsfile.Cluster
	umask fs.FileMode
	user  string
}

func isRawPath(name string) bool { return strings.HasPrefix(name+"/", "/.reserved/raw/") }

// parseUmask takes an octal mask, or the permissions that it leaves, as in u=rwx,g=rx,o=.
func parseUmask(setting string) fs.FileMode {
	if mask, err := strconv.ParseUint(setting, 8, 9); err == nil {
		return fs.FileMode(mask)
	}
	mask := fs.FileMode(0o022)
	for clause := range strings.SplitSeq(setting, ",") {
		classes, allowed, _ := strings.Cut(strings.TrimSpace(clause), "=")
		for i := range 9 {
			if bit := fs.FileMode(0o400) >> i; strings.ContainsAny(classes, "a"+"ugo"[i/3:i/3+1]) {
				mask |= bit
				if strings.Contains(allowed, "rwx"[i%3:i%3+1]) {
					mask &^= bit
				}
			}
		}
	}
	return mask
}

// IsFull says whether an error is that of a full disk, or of a quota.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) ||
		namenode.HasThrown(err, "QuotaExceededException", "DSQuotaExceededException", "NSQuotaExceededException",
			"QuotaByStorageTypeExceededException")
}

// explainBadPath puts the NameNode's complaints about a path into words.
func explainBadPath(name string, err error) error {
	switch {
	case strings.Contains(name, ":") && namenode.HasThrown(err):
		return fmt.Errorf("HDFS allows no colon in a name: %w", fs.ErrInvalid)
	case namenode.HasThrown(err, "PathComponentTooLongException"):
		return fmt.Errorf("a name in it is too long for HDFS: %w", fs.ErrInvalid)
	case namenode.HasThrown(err, "ParentNotDirectoryException"):
		return fmt.Errorf("look at the path above it: %w", ErrNotFolder)
	}
	return err
}

func (h hdfsCluster) stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := h.NameNode.Stat(ctx, name)
	// The NameNode denies access to what would be below a file.
	if errors.Is(err, fs.ErrPermission) && name != "/" {
		if parent, above := h.stat(ctx, path.Dir(name)); above == nil && !parent.IsDir() ||
			errors.Is(above, fs.ErrNotExist) {
			err = fs.ErrNotExist
		}
	}
	return info, err
}

func (h hdfsCluster) readDir(ctx context.Context, name string, visit func(fs.FileInfo) error) error {
	return h.NameNode.ListAfter(ctx, name, "", func(entry namenode.Status) error {
		if entry.Name() == "" {
			return ErrNotFolder
		}
		return visit(entry)
	})
}

func (h hdfsCluster) rename(ctx context.Context, from, to string) error {
	return h.NameNode.Rename(ctx, from, to, true)
}

func (h hdfsCluster) renameNew(ctx context.Context, from, to string) error {
	return h.NameNode.Rename(ctx, from, to, false)
}

func (h hdfsCluster) remove(ctx context.Context, name string) error {
	return h.NameNode.Delete(ctx, name, false)
}

func (h hdfsCluster) removeAll(ctx context.Context, name string) error {
	if err := h.NameNode.Delete(ctx, name, true); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (h hdfsCluster) chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return h.NameNode.SetMode(ctx, name, mode)
}

func (h hdfsCluster) close() error {
	h.NameNode.Close()
	h.Keys.Close()
	return nil
}

func (h hdfsCluster) mkdirAll(ctx context.Context, name string, mode fs.FileMode) error {
	// Looking takes no write lock in the NameNode, and works in safe mode.
	if info, err := h.NameNode.Stat(ctx, name); err == nil && info.IsDir() {
		return nil
	} else if errors.Is(err, namenode.ErrUnreachable) {
		return err
	}
	return h.NameNode.MakeFolder(ctx, name, mode, h.umask)
}

func (h hdfsCluster) create(ctx context.Context, name string) (io.WriteCloser, error) {
	return h.Create(ctx, name, h.umask)
}

// isTransient is for DataNodes' faults. A call to a NameNode has had all its tries.
func (hdfsCluster) isTransient(err error) bool {
	lasting := []error{fs.ErrNotExist, fs.ErrPermission, ErrIsFolder, namenode.ErrUnreachable}
	_, isRefused := errors.AsType[hdfsfile.Refusal](err)
	return !isRefused && !namenode.HasThrown(err) && !slices.ContainsFunc(lasting, func(target error) bool {
		return errors.Is(err, target)
	})
}

func (hdfsCluster) fingerprint(_ string, info fs.FileInfo) Fingerprint {
	return Fingerprint{ID: info.(namenode.Status).ID()}
}

func hdfsVersion(status namenode.Status) Version {
	return Version{status.Size(), status.ModTime().UnixNano(), Fingerprint{ID: status.ID()}}
}

func (h hdfsCluster) open(ctx context.Context, name string, offset, _ int64, pin Pin) (section, error) {
	status, layout, err := h.locate(ctx, name, offset, pin)
	if err != nil {
		return section{}, err
	}
	opened, err := interruptibly(ctx, func() (opened section, err error) {
		opened.ReadCloser, opened.fileEnd, err = h.Open(ctx, status, layout, offset)
		return opened, err
	}, func(late section) { _ = late.Close() })
	if err != nil {
		return section{}, err
	}
	opened.ReadCloser = &hdfsReader{
		ctx: ctx, file: opened.ReadCloser, buffer: make([]byte, min(opened.fileEnd+512, hdfsReadBytes)),
	}
	opened.version, opened.isBeingWritten = hdfsVersion(status), layout.IsOpen()
	// A shorter read is fetched at once, and the writer of an open file changes its time by closing it.
	if pin.isSet() && opened.fileEnd-offset > hdfsReadBytes && !layout.IsOpen() {
		opened.confirm = func() error { return h.checkNotRewritten(ctx, name, status) }
	}
	return opened, nil
}

// locate finds a file's blocks. They are asked for by name, so the name must lead to the same version before and
// after. For a pinned file, the listing has been the look before.
func (h hdfsCluster) locate(
	ctx context.Context, name string, offset int64, pin Pin,
) (namenode.Status, namenode.Layout, error) {
	before := pin.Version
	if !pin.isSet() {
		status, err := h.NameNode.Stat(ctx, name)
		if err == nil && status.IsDir() {
			err = ErrIsFolder
		}
		if err != nil {
			return status, namenode.Layout{}, err
		}
		before = hdfsVersion(status)
	}
	status, layout, err := h.NameNode.Locate(ctx, name, offset)
	switch {
	case err != nil || hdfsVersion(status) == before:
		return status, layout, err
	case pin.isSet(): // it may only have grown, which the caller decides
		return h.locate(ctx, name, offset, Pin{})
	}
	return status, layout, errors.New("the file keeps changing as it is opened")
}

// checkNotRewritten finds a file that was truncated and appended to under its reader. Its last block keeps
// its id through that, and DataNodes serve the new bytes to those who ask for the old.
func (h hdfsCluster) checkNotRewritten(ctx context.Context, name string, opened namenode.Status) error {
	now, err := h.NameNode.Stat(ctx, name)
	if err == nil && now.ID() == opened.ID() && !now.ModTime().Equal(opened.ModTime()) {
		return ErrChanged
	}
	return unlessMissing(err)
}

// An hdfsReader can be cancelled, which the library cannot. It reads into a buffer of its own,
// since a read that it has walked away from may still write there.
type hdfsReader struct {
	ctx            context.Context
	file           io.ReadCloser // nil once an abandoned read has to close it
	buffer, unread []byte
	err            error // what follows unread
}

func (r *hdfsReader) Read(into []byte) (int, error) {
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

func (r *hdfsReader) fill() {
	type outcome struct {
		filled int
		err    error
	}
	file, buffer := r.file, r.buffer
	read, err := interruptibly(r.ctx, func() (read outcome, _ error) {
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

func (r *hdfsReader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}
