package namenode

import (
	"cmp"
	"errors"
	"io/fs"
	"testing"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
)

func TestAnErrorKeepsItsMeaningWhateverThePath(t *testing.T) {
	for _, c := range []struct {
		class, message string
		meaning        error // nil if it keeps its own words
	}{
		{"FileNotFoundException", "File does not exist: /logs/authentication/a", fs.ErrNotExist},
		{"FileAlreadyExistsException", "/logs/authentication/a already exists", fs.ErrExist},
		{
			"AccessControlException", `Permission denied: user=trainer, access=READ, inode="/logs/authentication/a"`,
			fs.ErrPermission,
		},
		{"AccessControlException", "/logs/authentication/a (is not a directory)", fs.ErrPermission},
		{"AccessControlException", "SIMPLE authentication is not enabled. Available:[TOKEN, KERBEROS]", nil},
	} {
		thrown := rpc.NewRemoteError(c.class, c.message)
		if got, want := translate(thrown), cmp.Or(c.meaning, error(thrown)); !errors.Is(got, want) {
			t.Errorf("%s: got %v, want %v", c.message, got, want)
		}
	}
}
