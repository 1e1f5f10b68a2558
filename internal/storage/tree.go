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
)

// A Tree is the [Backend] of a [FileSystem]. It makes a write atomic by writing a draft, which is a hidden temporary
// file, and then renaming that into place.
type Tree struct{ FileSystem }

// Describe converts what a FileSystem says of a file. It leaves the fingerprint empty.
func Describe(name string, info fs.FileInfo) Info {
	return Info{Path: name, Size: info.Size(), ModTime: info.ModTime(), IsDir: info.IsDir()}
}

// Stat implements [Backend].
func (t Tree) Stat(ctx context.Context, name string) (Info, error) {
	info, err := t.FileSystem.Stat(ctx, name)
	if err != nil {
		return Info{}, err
	}
	described := Describe("", info)
	described.Fingerprint = t.Fingerprint(path.Dir(name), info)
	return described, nil
}

// Scan implements [Backend].
func (t Tree) Scan(ctx context.Context, folder, prefix string, visit func(Info) error) error {
	return t.ReadDir(ctx, folder, func(info fs.FileInfo) error {
		if !strings.HasPrefix(info.Name(), prefix) {
			return nil
		}
		described := Describe(info.Name(), info)
		described.Fingerprint = t.Fingerprint(folder, info)
		return visit(described)
	})
}

// Write implements [Backend].
func (t Tree) Write(ctx context.Context, name string, content func(io.Writer) error) error {
	return t.writeAndRename(ctx, t.Rename, name, content)
}

// A renamer is what puts a draft in place.
type renamer func(ctx context.Context, from, to string) error

func (t Tree) writeAndRename(ctx context.Context, rename renamer, name string, content func(io.Writer) error) error {
	closing, done := withGracePeriod(ctx)
	defer done()
	draft := draftBeside(name)
	return t.publish(closing, rename, draft, name, t.fill(ctx, closing, draft, content))
}

// WriteNew implements [Backend].
func (t Tree) WriteNew(ctx context.Context, name string, content func(io.Writer) error) error {
	closing, done := withGracePeriod(ctx)
	defer done()
	// Renaming a file would replace another writer's. Renaming its folder fails instead.
	draft := draftBeside(path.Dir(name))
	err := t.MkdirAll(closing, draft, 0o700)
	if err == nil {
		err = t.fill(ctx, closing, path.Join(draft, path.Base(name)), content)
	}
	return t.publish(closing, t.Rename, draft, path.Dir(name), err)
}

// AppendNew implements [Backend].
func (t Tree) AppendNew(ctx context.Context, name string, content func(io.Writer) error) error {
	return t.writeAndRename(ctx, t.renameIfFree, name, content)
}

// Extend implements [Backend].
func (t Tree) Extend(
	ctx context.Context, name string, _ func() (io.ReadCloser, error), content func(io.Writer) error,
) error {
	closing, done := withGracePeriod(ctx)
	defer done()
	file, err := t.OpenAppend(closing, name)
	if err != nil {
		return err
	}
	return fillAndClose(ctx, file, content)
}

// MakeFolder implements [Backend].
func (t Tree) MakeFolder(ctx context.Context, name string, private bool) error {
	if private {
		return t.MkdirAll(ctx, name, 0o700)
	}
	return t.MkdirAll(ctx, name, 0o777)
}

// Remove implements [Backend].
func (t Tree) Remove(ctx context.Context, name string, _ Info) error {
	return t.FileSystem.Remove(ctx, name)
}

var draftPattern = regexp.MustCompile(`(?s)^\..*\.[A-Z2-7]{10}\.tmp$`)

// IsDraft says whether this is the temporary file of a write that is under way, or whose process was killed.
func (i Info) IsDraft() bool { return draftPattern.MatchString(i.Name()) }

func draftBeside(name string) string {
	return path.Join(path.Dir(name), "."+path.Base(name)+"."+rand.Text()[:10]+".tmp")
}

// publish renames a draft, or removes it if writing it has failed.
func (t Tree) publish(ctx context.Context, rename renamer, draft, name string, failure error) error {
	if failure == nil {
		failure = rename(ctx, draft, name)
	}
	// A server that has just been waited for in vain would only make the caller wait again.
	if failure != nil && !t.IsUnreachable(failure) {
		_ = t.RemoveAll(ctx, draft) // the first error is the one to report
	}
	return failure
}

func (t Tree) fill(ctx, closing context.Context, name string, content func(io.Writer) error) error {
	file, err := t.Create(closing, name)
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

// Cancellable returns a writer that fails once ctx has ended.
func Cancellable(ctx context.Context, file io.Writer) io.Writer { return cancellableWriter{ctx, file} }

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

func (t Tree) renameIfFree(ctx context.Context, from, to string) error {
	err := t.RenameNew(ctx, from, to)
	if errors.Is(err, fs.ErrExist) {
		return ErrConcurrentWriter
	}
	return err
}

// Move implements [Backend].
func (t Tree) Move(ctx context.Context, from, to string, _ Info) error {
	return t.Rename(ctx, from, to)
}
