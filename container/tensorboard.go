package container

import (
	"context"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/job/web"
	"github.com/treadle-ml/treadle/internal/storage"
)

// boardSocket is where python/treadle/_tensorboard.py has TensorBoard listen. It is relative to the
// working directory, whose path is too long for a socket's name.
const boardSocket = "__treadle_board__/socket"

// boardFolder is where the tasks are told to write. A relative one would be another in each container,
// so it becomes what treadle.path makes of it, if TensorFlow can write there.
func (r *runner) boardFolder() string {
	spec := r.manifest.Spec
	resolved := storage.Resolve(r.manifest.Base, spec.LogDir)
	if strings.Contains(spec.LogDir, ":/") || path.IsAbs(spec.LogDir) ||
		!storage.IsLocal(resolved) && !spec.RemoteFiles {
		return spec.LogDir
	}
	return resolved
}

// boardSources are the folders that the sidecar reads. An absolute path that its node lacks may be on the
// default file system, or on a shared mount where no task has created it yet.
func (r *runner) boardSources() []string {
	spec, folder := r.manifest.Spec, r.boardFolder()
	remote := storage.Resolve(r.manifest.Base, folder)
	// TensorBoard cannot take a comma in a list, nor open a remote folder without TensorFlow.
	if path.IsAbs(folder) && !storage.IsLocal(remote) && spec.RemoteFiles && spec.Framework == jobspec.TensorFlow &&
		!strings.Contains(folder, ",") {
		if _, err := os.Stat(folder); err != nil {
			return []string{folder, remote}
		}
	}
	return []string{folder}
}

// announceBoard returns the sidecar's variables, and tells the user what its default command will read.
func (r *runner) announceBoard() map[string]string {
	if r.Task.Type != jobspec.TensorBoard {
		return nil
	}
	variables := map[string]string{"TREADLE_TB_SOCKET": filepath.Join(r.workDir, boardSocket)}
	if r.runsDefaultBoard() {
		sources, flag := r.boardSources(), "--logdir="
		if len(sources) > 1 {
			flag = "--logdir_spec="
		}
		r.outbox.print(history.Stderr, "TensorBoard reads "+strings.Join(sources, " on its node, and "))
		variables[jobspec.BoardMainVariable] = filepath.Join(r.workDir, staging.PythonDir, "treadle", "_tensorboard.py")
		variables[jobspec.BoardSourceVariable] = flag + strings.Join(sources, ",")
	}
	return variables
}

func (r *runner) runsDefaultBoard() bool {
	return strings.Contains(r.kind.Command, jobspec.BoardMainVariable)
}

// serveBoard opens the sidecar's public port, on which only a secret path leads to TensorBoard.
func (r *runner) serveBoard(ctx context.Context, host string) (port int, err error) {
	if err := os.Mkdir(filepath.Dir(boardSocket), 0o700); err != nil {
		return 0, fmt.Errorf("cannot make a folder for TensorBoard's socket: %w", err)
	}
	r.boardPort, err = r.reservePort()
	if err != nil {
		return 0, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addressOf(control.LocalAddress(ctx, host), 0))
	if err != nil {
		return 0, fmt.Errorf("cannot open a port for TensorBoard: %w", err)
	}
	r.boardServer = web.NewBoardServer(r.manifest.Key.BoardPath(), func(ctx context.Context) (net.Conn, error) {
		return r.dialBoard(ctx, host)
	})
	go r.boardServer.Serve(listener) //nolint:errcheck // it ends when it is closed
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// dialBoard reaches TensorBoard on its socket. The user's own command may start another kind of server,
// which listens on TB_PORT at whichever address it likes.
func (r *runner) dialBoard(ctx context.Context, host string) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", boardSocket)
	if err == nil || r.runsDefaultBoard() {
		return conn, err
	}
	for _, name := range []string{"localhost", host} {
		conn, err = dialer.DialContext(ctx, "tcp", addressOf(name, r.boardPort))
		if err == nil {
			r.warnedOfOpenBoard.Do(func() {
				r.warn("the server of tony.tensorboard.command listens on TB_PORT itself, where Treadle cannot keep other users out; " +
					"give it a login of its own, or run TensorBoard without -I, -E, -S or a new PYTHONPATH")
			})
			break
		}
	}
	return conn, err
}
