package tfplugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/treadle-ml/treadle/internal/storage"
)

// operate carries out a request that opens no file.
func (s *Server) operate(ctx context.Context, request kind, name, target string) (answer []byte, _ error) {
	switch request {
	case kindExists, kindStat:
		info, err := s.store.Stat(ctx, name)
		return describe(info), err
	case kindList:
		entries, err := s.list(ctx, name)
		// In a bucket, a file and a folder can have one name.
		for _, entry := range slices.CompactFunc(entries, func(a, f storage.Info) bool { return a.Path == f.Path }) {
			answer = append(append(answer, entry.Name()...), 0)
		}
		return answer, err
	case kindGlob:
		matches, err := s.glob(ctx, name)
		for _, match := range slices.Compact(matches) {
			answer = append(append(answer, match...), 0)
		}
		return answer, err
	case kindMakeFolder:
		if _, err := s.store.Stat(ctx, name); err == nil {
			return nil, pathError("create", name, fs.ErrExist)
		}
		fallthrough
	case kindMakeFolders:
		if err := s.checkParents(ctx, "create", name); err != nil {
			return nil, err
		}
		return nil, s.explainFile(ctx, "create", name, s.store.MakeFolder(ctx, name))
	case kindRemoveFile, kindRemoveFolder, kindRemoveAll:
		return nil, s.displace(name, "", func() error { return s.remove(ctx, request, name) })
	case kindRename:
		if err := s.checkTarget(ctx, target); err != nil {
			return nil, err
		}
		if held, err := s.holdShard(ctx, move{name, target}); held || err != nil {
			return nil, err
		}
		return nil, s.displace(name, target, func() error { return s.store.Rename(ctx, name, target) })
	case kindCopy:
		return nil, s.copy(ctx, name, target)
	}
	return nil, fmt.Errorf("request %d is unknown", request)
}

func pathError(verb, name string, why error) error {
	return &fs.PathError{Op: "cannot " + verb, Path: name, Err: why}
}

func describe(info storage.Info) []byte {
	var modified, isFolder int64
	if !info.ModTime.IsZero() {
		modified = info.ModTime.UnixNano()
	}
	if info.IsDir {
		isFolder = 1
	}
	return numbers(info.Size, modified, isFolder)
}

// checkTarget says why nothing may be put under a name.
func (s *Server) checkTarget(ctx context.Context, name string) error {
	if err := s.checkState(ctx, name); err != nil {
		return err
	}
	return s.checkParents(ctx, "write", name)
}

// checkParents refuses a path below a file, which a bucket would accept and HDFS would call forbidden. It leaves
// any other fault for the operation itself to report.
func (s *Server) checkParents(ctx context.Context, verb, name string) error {
	above := func(name string) string { return storage.Join(name, "..") }
	for parent := above(name); len(above(parent)) < len(parent); parent = above(parent) {
		info, err := s.store.Stat(ctx, parent)
		if err == nil && !info.IsDir {
			return pathError(verb, name, fmt.Errorf("%s: %w", parent, storage.ErrNotFolder))
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			break
		}
	}
	return nil
}

// explainFile gives the same error on every back end when a file is where a folder is needed.
func (s *Server) explainFile(ctx context.Context, verb, folder string, failure error) error {
	if failure != nil {
		if info, err := s.store.Stat(ctx, folder); err == nil && !info.IsDir {
			return pathError(verb, folder, storage.ErrNotFolder)
		}
	}
	return failure
}

// list leaves drafts out, since TensorFlow's * would match them.
func (s *Server) list(ctx context.Context, folder string) ([]storage.Info, error) {
	entries, err := s.store.List(ctx, folder)
	return slices.DeleteFunc(entries, storage.Info.IsDraft), s.explainFile(ctx, "list", folder, err)
}

func (s *Server) remove(ctx context.Context, request kind, name string) error {
	info, err := s.store.Stat(ctx, name)
	switch {
	case err != nil:
		return err
	case request == kindRemoveAll:
		return s.store.RemoveAll(ctx, name)
	case request == kindRemoveFile && info.IsDir:
		return pathError("remove", name, storage.ErrIsFolder)
	case request == kindRemoveFolder && !info.IsDir:
		return pathError("remove", name, storage.ErrNotFolder)
	}
	return s.store.Remove(ctx, name)
}

func (s *Server) copy(ctx context.Context, from, to string) error {
	if info, err := s.store.Stat(ctx, to); err == nil && info.IsDir {
		to = storage.Join(to, storage.Info{Path: from}.Name())
	}
	if err := s.checkTarget(ctx, to); err != nil {
		return err
	}
	source, err := s.store.Open(ctx, from)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // it was only read
	return s.withParents(ctx, s.store.Write, to, func(target io.Writer) error {
		_, err := io.Copy(target, source)
		return err
	})
}

// A writeFunc is the store's Write or Append.
type writeFunc func(ctx context.Context, name string, content func(io.Writer) error) error

// withParents creates the folders that a file lacks, as Hadoop's own clients do.
func (s *Server) withParents(ctx context.Context, write writeFunc, name string, content func(io.Writer) error) error {
	begun := false
	err := write(ctx, name, func(file io.Writer) error {
		begun = true
		return content(file)
	})
	if begun || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.store.MakeFolder(ctx, storage.Join(name, "..")); err != nil {
		return err
	}
	return write(ctx, name, content)
}
