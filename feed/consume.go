package feed

import (
	"bufio"
	"context"
	"errors"
	"net"

	"github.com/treadle-ml/treadle/feed/internal/wire"
)

// Consume iterates a feed through the service's socket, and gives each batch back unread. That shows how fast the
// service can be. The request is a Feed's arguments as JSON, as the Python package sends them. After each batch,
// Consume asks wantsMore whether to go on.
func (s *Service) Consume(ctx context.Context, request []byte, wantsMore func() bool) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Address())
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // nothing is left to send
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = errors.Join(
		wire.Write(conn, wire.Frame{Kind: wire.Hello, Number: wire.Version, Payload: []byte(s.config.Key)}),
		wire.Write(conn, wire.Frame{Kind: wire.Iterate, Payload: request}),
	)
	for replies := bufio.NewReader(conn); err == nil; {
		var reply wire.Frame
		reply, err = wire.ReadReply(replies)
		switch {
		case err != nil, reply.Kind == wire.Ring:
		case reply.Kind == wire.End:
			return nil
		case reply.Kind != wire.Batch:
			return errors.New(string(reply.Payload))
		case !wantsMore():
			return nil
		default:
			err = wire.Write(conn, wire.Frame{Kind: wire.Release, Number: reply.Number})
		}
	}
	return err
}
