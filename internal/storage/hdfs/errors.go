package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/hdfsfile"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

var errRawPath = fmt.Errorf("below /.reserved/raw, an encrypted file is its cipher text; leave that prefix out: %w",
	fs.ErrInvalid)

// explainBadPath puts the NameNode's complaints about a path into words.
func explainBadPath(name string, err error) error {
	switch {
	case strings.Contains(name, ":") && namenode.HasThrown(err):
		return fmt.Errorf("HDFS allows no colon in a name: %w", fs.ErrInvalid)
	case namenode.HasThrown(err, "PathComponentTooLongException"):
		return fmt.Errorf("a name in it is too long for HDFS: %w", fs.ErrInvalid)
	case namenode.HasThrown(err, "ParentNotDirectoryException"):
		return fmt.Errorf("look at the path above it: %w", storage.ErrNotFolder)
	}
	return err
}

// IsTransient is true only of DataNodes' faults, since a call to a NameNode has already been retried.
func (cluster) IsTransient(err error) bool {
	permanent := []error{fs.ErrNotExist, fs.ErrPermission, storage.ErrIsFolder, namenode.ErrUnreachable}
	_, isPermanent := errors.AsType[hdfsfile.PermanentError](err)
	return !isPermanent && !namenode.HasThrown(err) && !slices.ContainsFunc(permanent, func(target error) bool {
		return errors.Is(err, target)
	})
}

func checkPath(name string) error {
	if strings.HasPrefix(name+"/", "/.reserved/raw/") {
		return errRawPath
	}
	return nil
}

// explain is the driver's Explain.
func explain(access storage.Access, name string, err error) error {
	err = explainBadPath(name, storage.WithoutPath(err, name))
	if namenode.HasThrown(err, quotaExceptions...) {
		err = quotaError{err}
	}
	if _, isExposed := errors.AsType[*storage.ExposedError](err); errors.Is(err, fs.ErrPermission) && !isExposed {
		return fmt.Errorf("%w for user %s", err, access.User)
	}
	return err
}

var quotaExceptions = []string{
	"QuotaExceededException", "DSQuotaExceededException", "NSQuotaExceededException",
	"QuotaByStorageTypeExceededException",
}

// A quotaError keeps the NameNode's words, and also satisfies [storage.IsFull].
type quotaError struct{ error }

func (e quotaError) Unwrap() []error { return []error{e.error, syscall.EDQUOT} }

func (cluster) IsUnreachable(err error) bool { return errors.Is(err, namenode.ErrUnreachable) }
