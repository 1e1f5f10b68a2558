package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// A fileSystem has real folders, and renames atomically.
type fileSystem interface {
	stat(ctx context.Context, name string) (fs.FileInfo, error)
	readDir(ctx context.Context, name string, visit func(fs.FileInfo) error) error
	open(ctx context.Context, name string, offset, length int64, pin Pin) (section, error)
	// fingerprint takes what stat or readDir has said of an entry of the folder.
	fingerprint(folder string, info fs.FileInfo) Fingerprint
	// create fails if the file exists.
	create(ctx context.Context, name string) (io.WriteCloser, error)
	// extend opens a file at its end.
	extend(ctx context.Context, name string) (io.WriteCloser, error)
	// mkdirAll applies the umask to mode.
	mkdirAll(ctx context.Context, name string, mode fs.FileMode) error
	// rename replaces a file or an empty folder, and fails on a folder that is not empty.
	rename(ctx context.Context, from, to string) error
	// renameNew renames a file, and fails with fs.ErrExist if the name is taken.
	renameNew(ctx context.Context, from, to string) error
	// remove fails on a folder that is not empty.
	remove(ctx context.Context, name string) error
	removeAll(ctx context.Context, name string) error
	chmod(ctx context.Context, name string, mode fs.FileMode) error
	// control describes a file, a folder or a link itself.
	control(ctx context.Context, name string) (control, error)
	// trust says whose control of a folder is no risk.
	trust(ctx context.Context) (trust, error)
	isTransient(err error) bool
	close() error
}

// A treeBackend writes a draft, and renames it into place.
type treeBackend struct{ fileSystem }

func describe(name string, info fs.FileInfo) Info {
	return Info{Path: name, Size: info.Size(), ModTime: info.ModTime(), IsDir: info.IsDir()}
}

func (t treeBackend) stat(ctx context.Context, name string) (Info, error) {
	info, err := t.fileSystem.stat(ctx, name)
	if err != nil {
		return Info{}, err
	}
	described := describe("", info)
	described.Fingerprint = t.fingerprint(path.Dir(name), info)
	return described, nil
}

func (t treeBackend) scan(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	return t.readDir(ctx, folder, func(info fs.FileInfo) error {
		if !strings.HasPrefix(info.Name(), prefix) {
			return nil
		}
		described := describe(info.Name(), info)
		described.Fingerprint = t.fingerprint(folder, info)
		return visit(described)
	})
}

func (t treeBackend) write(ctx context.Context, name string, content func(io.Writer) error) error {
	return t.writeBy(ctx, t.rename, name, content)
}

// A renamer is what puts a draft in place.
type renamer func(ctx context.Context, from, to string) error

func (t treeBackend) writeBy(ctx context.Context, rename renamer, name string, content func(io.Writer) error) error {
	closing, done := lingering(ctx)
	defer done()
	draft := draftBeside(name)
	return t.publish(closing, rename, draft, name, t.fill(ctx, closing, draft, content))
}

func (t treeBackend) writeNew(ctx context.Context, name string, content func(io.Writer) error) error {
	closing, done := lingering(ctx)
	defer done()
	// Renaming a file would replace a rival's. Renaming its folder fails instead.
	draft := draftBeside(path.Dir(name))
	err := t.mkdirAll(closing, draft, 0o700)
	if err == nil {
		err = t.fill(ctx, closing, path.Join(draft, path.Base(name)), content)
	}
	return t.publish(closing, t.rename, draft, path.Dir(name), err)
}

func (t treeBackend) makeFolder(ctx context.Context, name string, private bool) error {
	if private {
		return t.mkdirAll(ctx, name, 0o700)
	}
	return t.mkdirAll(ctx, name, 0o777)
}

func (t treeBackend) remove(ctx context.Context, name string, _ Info) error {
	return t.fileSystem.remove(ctx, name)
}

var draftPattern = regexp.MustCompile(`(?s)^\..*\.[A-Z2-7]{10}\.tmp$`)

// IsDraft says whether this is a write that is under way, or whose process was killed.
func (i Info) IsDraft() bool { return draftPattern.MatchString(i.Name()) }

func draftBeside(name string) string {
	return path.Join(path.Dir(name), "."+path.Base(name)+"."+rand.Text()[:10]+".tmp")
}

// publish renames a draft, or removes it if writing it has failed.
func (t treeBackend) publish(ctx context.Context, rename renamer, draft, name string, failure error) error {
	if failure == nil {
		failure = rename(ctx, draft, name)
	}
	if failure != nil && !errors.Is(failure, namenode.ErrUnreachable) {
		_ = t.removeAll(ctx, draft) // the first error is the one to report
	}
	return failure
}

func (t treeBackend) fill(ctx, closing context.Context, name string, content func(io.Writer) error) error {
	file, err := t.create(closing, name)
	if err != nil {
		return err
	}
	return fillAndClose(ctx, file, content)
}

func fillAndClose(ctx context.Context, file io.WriteCloser, content func(io.Writer) error) error {
	if err := content(cancellableWriter{ctx, file}); err != nil {
		_ = file.Close() // the first error is the one to report
		return err
	}
	return file.Close()
}

type cancellableWriter struct {
	ctx  context.Context
	file io.Writer
}

func (w cancellableWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.file.Write(data)
}
