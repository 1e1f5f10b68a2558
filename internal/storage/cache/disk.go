package cache

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	greatestLimit = 0.99
	// The cache stops growing so far below the limit, and is given up if others fill the disk nearly to it.
	growingMargin, keepingMargin = 0.05, 0.02

	// Writing to the disk is begun for each writeBackBytes, and at most maxDirtyBytes wait for it.
	writeBackBytes, maxDirtyBytes = 8 << 20, 64 << 20
	// largestPage is the most that the kernel caches as one. It drops no page that is partly outside a range.
	largestPage = 2 << 20
)

// A disk is where logs are made.
type disk struct {
	// limit is how full the disk may get.
	limit      float64
	dropsPages bool
	create     func() (*os.File, error)
	usage      func() (used, total int64, _ error)
}

func newDisk(config Config) disk {
	return disk{
		limit: min(cmp.Or(config.DiskLimit, 1), greatestLimit), dropsPages: isInContainerGroup(),
		create: func() (*os.File, error) { return createUnnamed(config.Folder) },
		usage:  func() (int64, int64, error) { return usageOf(config.Folder) },
	}
}

// isInContainerGroup says that YARN has given the container a cgroup. Pages that it caches are then charged to it, and
// a NodeManager that measures the cgroup would kill it for them.
func isInContainerGroup() bool {
	groups, _ := os.ReadFile("/proc/self/cgroup") // without the file there are none
	return bytes.Contains(groups, []byte("/container_"))
}

// IsInMemory says that the files of a folder take memory, and no disk space.
func IsInMemory(folder string) bool {
	var system unix.Statfs_t
	return unix.Statfs(folder, &system) == nil && (system.Type == unix.TMPFS_MAGIC || system.Type == unix.RAMFS_MAGIC)
}

func createUnnamed(folder string) (*os.File, error) {
	if IsInMemory(folder) {
		return nil, errors.New("that folder is in memory, and not on a disk")
	}
	file, err := os.OpenFile(folder, os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
	if err == nil {
		return file, nil
	}
	file, err = os.CreateTemp(folder, ".treadle-cache-") // some file systems lack O_TMPFILE
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// usageOf counts the blocks that are kept for root as used, as a NodeManager does.
func usageOf(folder string) (used, total int64, _ error) {
	var system unix.Statfs_t
	if err := unix.Statfs(folder, &system); err != nil {
		return 0, 0, err
	}
	return int64(system.Blocks-system.Bavail) * system.Frsize, int64(system.Blocks) * system.Frsize, nil
}

// room says how much may be added to the disk. It fails if the cache has to give its space back.
func (d disk) room() (int64, error) {
	used, total, err := d.usage()
	if err != nil {
		return 0, err
	}
	if float64(used) >= (d.limit-keepingMargin)*float64(total) {
		return 0, fmt.Errorf("the disk is %d%% full", 100*used/max(total, 1))
	}
	return int64((d.limit-growingMargin)*float64(total)) - used, nil
}

// writeBack keeps a log that must stay out of the page cache from piling up there. Only clean pages can be dropped.
func (l *log) writeBack() error {
	if !l.dropsPages || l.end-l.started < writeBackBytes {
		return nil
	}
	from := l.started
	l.started = l.end
	return l.control(func(descriptor int) error {
		err := unix.SyncFileRange(descriptor, from, l.end-from, unix.SYNC_FILE_RANGE_WRITE)
		if due := l.end - maxDirtyBytes; err == nil && due > l.synced {
			err = unix.SyncFileRange(descriptor, l.synced, due-l.synced, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
			l.dropPages(l.synced, due)
			l.synced = due
		}
		if errors.Is(err, unix.ENOSYS) { // some sandboxes lack the call
			return nil
		}
		return err
	})
}

func (l *log) dropPages(from, to int64) {
	if l.dropsPages {
		from -= from % largestPage
		_ = l.control(func(descriptor int) error { // it is only advice
			return unix.Fadvise(descriptor, from, to-from, unix.FADV_DONTNEED)
		})
	}
}

// control keeps the descriptor from being closed, and so reused, while it is in use.
func (l *log) control(use func(descriptor int) error) error {
	raw, err := l.file.SyscallConn()
	if err != nil {
		return os.ErrClosed
	}
	if raw.Control(func(descriptor uintptr) { err = use(int(descriptor)) }) != nil {
		return os.ErrClosed
	}
	return err
}
