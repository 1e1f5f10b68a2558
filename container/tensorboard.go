package container

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/treadle-ml/treadle/container/internal/network"
	"github.com/treadle-ml/treadle/container/internal/taskenv"
	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/job/history"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/job/web"
)

// announceTensorBoard tells the user which folders the sidecar's default command will read.
func (r *runner) announceTensorBoard() {
	if r.Task.Type == jobspec.TensorBoard && r.env.RunsDefaultTensorBoard() {
		folders := strings.Join(r.env.TensorBoardSources(), " on its node, and ")
		r.outbox.Print(history.Stderr, "TensorBoard reads "+folders)
	}
}

// serveTensorBoard opens the sidecar's public port, on which only a secret path leads to TensorBoard.
func (r *runner) serveTensorBoard(ctx context.Context, host string) (port int, err error) {
	if err := os.Mkdir(filepath.Dir(taskenv.TensorBoardSocket), 0o700); err != nil {
		return 0, fmt.Errorf("cannot make a folder for TensorBoard's socket: %w", err)
	}
	r.env.TensorBoardPort, err = r.reservePort()
	if err != nil {
		return 0, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", network.Address(control.LocalAddress(ctx, host), 0))
	if err != nil {
		return 0, fmt.Errorf("cannot open a port for TensorBoard: %w", err)
	}
	r.tensorBoard = web.NewBoardServer(r.manifest.Key.BoardPath(), func(ctx context.Context) (net.Conn, error) {
		return r.dialTensorBoard(ctx, host)
	})
	go r.tensorBoard.Serve(listener) //nolint:errcheck // it ends when it is closed
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// dialTensorBoard reaches TensorBoard on its socket. The user's own command may start another kind of server,
// which listens on TB_PORT at whichever address it likes.
func (r *runner) dialTensorBoard(ctx context.Context, host string) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", taskenv.TensorBoardSocket)
	if err == nil || r.env.RunsDefaultTensorBoard() {
		return conn, err
	}
	for _, name := range []string{"localhost", host} {
		conn, err = dialer.DialContext(ctx, "tcp", network.Address(name, r.env.TensorBoardPort))
		if err == nil {
			r.warnedOfOpenServer.Do(func() {
				r.warn("the server of tony.tensorboard.command listens on TB_PORT itself, " +
					"where Treadle cannot keep other users out; " +
					"give it a login of its own, or run TensorBoard without -I, -E, -S or a new PYTHONPATH")
			})
			break
		}
	}
	return conn, err
}
