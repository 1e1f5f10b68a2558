package local

import (
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/storage"
)

var thisHost = sync.OnceValue(func() uint32 {
	name, _ := os.Hostname() // it cannot fail on Linux
	return crc32.ChecksumIEEE([]byte(name)) | 1
})

func (disk) Fingerprint(folder string, info fs.FileInfo) storage.Fingerprint {
	status := info.Sys().(*syscall.Stat_t)
	if !hasStableInodes(status.Dev, folder, info.Name()) {
		return storage.Fingerprint{Host: thisHost()}
	}
	// Each link that comes or goes changes the ctime, and a node's cache links a job's files for every new task.
	if status.Nlink > 1 {
		return storage.Fingerprint{ID: status.Ino, Host: thisHost()}
	}
	return storage.Fingerprint{ID: status.Ino, StatusTime: hashStatusTime(status), Host: thisHost()}
}

func hashStatusTime(status *syscall.Stat_t) uint32 {
	nanoseconds := status.Ctim.Nano()
	return uint32(nanoseconds ^ nanoseconds>>32)
}

// stableInodes caches the results of hasStableInodes, by device.
var stableInodes sync.Map

// hasStableInodes is false for FUSE mounts, such as those of buckets, and for SMB. They may give an
// unchanged file another inode once the kernel has dropped it from its cache.
func hasStableInodes(device uint64, folder, name string) bool {
	if known, isKnown := stableInodes.Load(device); isKnown {
		return known.(bool)
	}
	var system unix.Statfs_t
	if err := unix.Statfs(filepath.Join(folder, name), &system); err != nil {
		return false
	}
	isStable := system.Type != unix.FUSE_SUPER_MAGIC && system.Type != unix.CIFS_SUPER_MAGIC &&
		system.Type != unix.SMB2_SUPER_MAGIC
	stableInodes.Store(device, isStable)
	return isStable
}

// A checkedFile fails its reads once the file has been written in place. Renaming another file over it does no
// harm.
type checkedFile struct {
	file   *os.File
	opened fs.FileInfo
	// watchesStatus also catches a writer that sets the file's time back.
	watchesStatus bool
}

func (f checkedFile) Read(buffer []byte) (int, error) {
	n, err := f.file.Read(buffer)
	if now, unknown := f.file.Stat(); unknown == nil && f.hasChanged(now) {
		return 0, storage.ErrChanged
	}
	return n, err
}

func (f checkedFile) moveTo(offset int64) error {
	_, err := f.file.Seek(offset, io.SeekStart)
	return err
}

func (f checkedFile) hasChanged(now fs.FileInfo) bool {
	if now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime()) {
		return true
	}
	// A file's ctime also changes when another file is renamed over it, but then its link count falls.
	before, after := f.opened.Sys().(*syscall.Stat_t), now.Sys().(*syscall.Stat_t)
	return f.watchesStatus && after.Ctim != before.Ctim && after.Nlink == before.Nlink
}

func (f checkedFile) Close() error { return f.file.Close() }
