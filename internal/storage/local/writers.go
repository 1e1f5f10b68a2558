package local

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/storage"
)

// closedRest is how long a file that nobody has open for writing must stay unchanged to count as complete.
const closedRest = 300 * time.Millisecond

// IsClosed asks for a read lease, which Linux refuses while a file is open for writing. Linux grants a lease only
// to the file's owner, and not on every file system, so otherwise the file must rest for longer.
func (disk) IsClosed(_ context.Context, name string) (isClosed bool, rest time.Duration, _ error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return true, storage.RestTime, nil
	}
	defer file.Close() //nolint:errcheck // it was only opened, and that ends the lease
	var system unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &system) != nil || system.Type == unix.NFS_SUPER_MAGIC {
		return true, storage.RestTime, nil // NFS refuses leases as if there were a writer
	}
	switch _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return true, closedRest, nil
	case errors.Is(err, unix.EAGAIN):
		return false, closedRest, nil
	default:
		return true, storage.RestTime, nil
	}
}
