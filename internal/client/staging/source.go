package staging

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/treadle-ml/treadle/internal/job/archive"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A source is one version of a file anywhere, or of a local folder.
type source struct {
	storage.Info
	store *storage.Store
	// version is a hash that changes whenever the content may have changed.
	version string

	// The rest is for a local source.
	trees   []archive.Tree
	members []archive.Member
	// changed is the latest ctime of any member. Unlike an mtime, nobody can set it.
	changed time.Time
}

func hashOf(parts ...any) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(digest[:16])
}

func newSource(store *storage.Store, info storage.Info, except ...string) (*source, error) {
	if storage.IsLocal(info.Path) {
		return newLocalSource(store, info, archive.Tree{Name: ".", Path: info.Path, Except: except})
	}
	return &source{Info: info, store: store, version: hashOf(info.Path, info.Size, info.ModTime.UnixNano())}, nil
}

func newLocalSource(store *storage.Store, info storage.Info, trees ...archive.Tree) (*source, error) {
	members, err := archive.Walk(trees...)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("%s is neither a file nor a folder", info.Path)
	}
	s := &source{Info: info, store: store, trees: trees, members: members}
	s.Size = 0
	hash := sha256.New()
	for _, member := range members {
		_, _ = fmt.Fprintf(hash, "%q %q\n", member.Name, member.Path) // a hash cannot fail
		if member.Info.IsDir() {
			continue // its times change with the files that are left out, too
		}
		status := member.Info.Sys().(*syscall.Stat_t)
		_, _ = fmt.Fprintln(hash, status.Dev, status.Ino, status.Size, status.Mode, status.Mtim, status.Ctim)
		s.Size += status.Size
		if changed := time.Unix(status.Ctim.Unix()); changed.After(s.changed) {
			s.changed = changed
		}
	}
	s.version = hashOf(hash.Sum(nil))
	return s, nil
}

func (s *source) isLocal() bool { return s.trees != nil }

// current is the source as it is now.
func (s *source) current(ctx context.Context) (*source, error) {
	if s.isLocal() {
		return newLocalSource(s.store, s.Info, s.trees...)
	}
	info, err := s.store.Stat(ctx, s.Path)
	if err != nil {
		return nil, err
	}
	return newSource(s.store, info)
}

var errChanged = errors.New("changed while it was being read; submit again when it is complete")

// checkUnchanged fails if the source has changed since it was inspected, so that other content is never stored under
// its hash.
func (s *source) checkUnchanged(ctx context.Context) error {
	now, err := s.current(ctx)
	if err == nil && now.version != s.version {
		return fmt.Errorf("%s %w", s.Path, errChanged)
	}
	return err
}

// read calls use with a file's bytes.
func (s *source) read(ctx context.Context, meter *meter, use func(io.Reader) error) error {
	file, err := s.store.Open(ctx, s.Path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it was only read
	return use(meteredReader{ctx, file, meter})
}

func (s *source) copyTo(ctx context.Context, meter *meter, to io.Writer) error {
	return s.read(ctx, meter, func(from io.Reader) error {
		_, err := io.CopyBuffer(to, from, make([]byte, min(s.Size+1, 256<<10)))
		return err
	})
}

func (s *source) detectFormat(ctx context.Context) (archive.Format, error) {
	file, err := s.store.OpenAt(ctx, s.Path, 0, archive.HeadBytes)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // it was only read
	head, err := io.ReadAll(io.LimitReader(file, archive.HeadBytes))
	format := archive.Detect(s.Path, head)
	if err == nil && format == "" {
		return "", errors.New("it is not a zip, tar or tar.gz file")
	}
	return format, err
}

// content returns the entries of a folder, or of an archive of the given format.
func (s *source) content(ctx context.Context, format archive.Format, meter *meter) archive.Content {
	return func(visit func(*tar.Header, io.Reader) error) error {
		switch {
		case s.IsDir:
			return archive.OfMembers(s.members)(func(header *tar.Header, body io.Reader) error {
				return visit(header, meteredReader{ctx, body, meter})
			})
		case format == archive.Zip:
			file := s.store.File(s.Path, storage.Pin{}).SequentialReaderAt(ctx)
			file.Progress = meter.add
			defer file.Close() //nolint:errcheck // it was only read
			return archive.OfZip(file, s.Size)(visit)
		default:
			return s.read(ctx, meter, func(from io.Reader) error { return archive.OfTar(from, format)(visit) })
		}
	}
}
