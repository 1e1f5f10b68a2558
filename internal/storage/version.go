package storage

import (
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrChanged ends a read that would otherwise mix two versions of a file.
var ErrChanged = errors.New("the file changed while it was being read; write new data under a new name")

// A Version tells one content of a file from another. It is zero if it is not known.
type Version struct {
	Size int64 `json:"size"`
	// Time is when the file was last written, in nanoseconds since 1970, or 0 if that is not known.
	Time int64 `json:"time,omitempty"`
	Fingerprint
}

// A Fingerprint tells apart the versions that have the same size and time. Each field is 0 if it is not known.
type Fingerprint struct {
	// ID is an HDFS file's id, a local file's inode, a GCS object's generation, or a hash of an S3 object's ETag.
	ID uint64 `json:"id,omitempty"`
	// StatusTime is a hash of a local file's ctime, which no program can set back.
	StatusTime uint32 `json:"ctime,omitempty"`
	// Host is a hash of the machine that saw a local file. Another machine may have a copy, with its own inode.
	Host uint32 `json:"host,omitempty"`
}

// Version returns the version that the file had when it was described.
func (i Info) Version() Version {
	version := Version{Size: i.Size, Fingerprint: i.Fingerprint}
	if !i.ModTime.IsZero() {
		version.Time = i.ModTime.UnixNano()
	}
	return version
}

// VersionOf describes what a reader from Open or OpenAt reads.
func VersionOf(file io.Reader) Version {
	if opened, ok := file.(*resumingReader); ok {
		return opened.version
	}
	return Version{}
}

// With combines the fingerprints of two files into one, which changes if either of them does.
func (f Fingerprint) With(other Fingerprint) Fingerprint {
	const multiplier = 0x01000193 // FNV's prime, so that two files cannot trade places
	both := Fingerprint{Host: max(f.Host, other.Host)}
	if f.ID != 0 && other.ID != 0 {
		both.ID = f.ID*multiplier + other.ID
	}
	if f.StatusTime != 0 && other.StatusTime != 0 {
		both.StatusTime = f.StatusTime*multiplier + other.StatusTime
	}
	return both
}

// Contradicts says that two fingerprints cannot be of the same version.
func (f Fingerprint) Contradicts(other Fingerprint) bool {
	return f.Host == other.Host && (differ(f.ID, other.ID) || differ(f.StatusTime, other.StatusTime))
}

func differ[T uint32 | uint64](a, b T) bool { return a != 0 && b != 0 && a != b }

// A Pin holds a read to the version that a listing found. The zero Pin accepts any version.
type Pin struct {
	Version
	// MayGrow accepts what has since been flushed to an HDFS file that is still open. That suits only a file with
	// one reader, since several readers would each find a different end.
	MayGrow bool
	// MayBeReplaced accepts the listed version even if its name has since been given to another file. It saves a
	// call to the NameNode if the store still knows where that version's blocks are.
	MayBeReplaced bool
}

// IsSet is false for the zero Pin.
func (p Pin) IsSet() bool { return p.Version != Version{} }

// A ChangeError says how a file differs from the version that was listed. It matches [ErrChanged].
type ChangeError struct {
	cause string
	// Advice is empty unless the usual advice, to write new data under a new name, would not help.
	Advice string
}

func (e *ChangeError) Error() string { return e.cause }

// Is implements what errors.Is asks for.
func (e *ChangeError) Is(target error) bool { return target == ErrChanged }

// check compares a section that starts at offset with the pinned version.
func (p Pin) check(opened Section, offset int64) error {
	found := opened.Version
	switch {
	case !p.IsSet():
		return nil
	case found == Version{}: // a pipe has no version, and past its end a bucket does not describe an object
		if offset < p.Size {
			return &ChangeError{cause: "it has become shorter since it was listed"}
		}
		return nil
	case found.Host != p.Host && (found.Size != p.Size || !isSameTime(found.Time, p.Time)):
		return &ChangeError{
			cause: "its size or time is not the one that was listed on another node, " +
				"so it has changed since, or the nodes have different copies",
			Advice: "leave it unchanged while the job runs, " +
				"and copy it to the nodes with its time, as rsync -a and cp -p do",
		}
	case found.Host == p.Host && differ(found.ID, p.ID):
		return &ChangeError{cause: "it has been replaced since it was listed"}
	case found.Size < p.Size || found.Size > p.Size && !opened.IsBeingWritten:
		return &ChangeError{
			cause: fmt.Sprintf("it has changed since it was listed, from %d to %d bytes", p.Size, found.Size),
		}
	case !isSameTime(found.Time, p.Time):
		return &ChangeError{cause: "it has been written or touched since it was listed"}
	case found.Contradicts(p.Fingerprint):
		return &ChangeError{
			cause: "it has been rewritten since it was listed, or its owner or permissions have changed",
		}
	case opened.FileEnd > p.Size && !p.MayGrow:
		return &ChangeError{
			cause:  "it is still being written, so the readers of its parts would each find another end",
			Advice: "wait until its writer has closed it, as watch=True does",
		}
	}
	return nil
}

// isSameTime allows for a server, or a copy by tar or scp, that keeps only whole seconds.
func isSameTime(a, b int64) bool {
	const second = int64(time.Second)
	return a == b || a == 0 || b == 0 || (a%second == 0 || b%second == 0) && a/second == b/second
}
