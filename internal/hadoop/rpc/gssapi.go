package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

var errTicketRefused = errors.New("the server refused the Kerberos ticket; check that the clocks agree, and run kinit")

// A ticketLogin is a Kerberos login that has its ticket, but has not yet been sent to the server.
type ticketLogin struct {
	session *kerberos.Session
	opening *wire.Sasl
	discard func()
}

func newTicketLogin(
	ctx context.Context, login *kerberos.Login, address string, offer *wire.Sasl_Offer, policy Policy,
) (*ticketLogin, error) {
	server, err := policy.verifyServer(ctx, login, address, offer.GetProtocol(), offer.GetServerId())
	if err != nil {
		return nil, err
	}
	session, token, err := login.Open(ctx, server)
	if err != nil {
		return nil, err
	}
	return &ticketLogin{session, initiate(offer, token), func() { login.Discard(server) }}, nil
}

// proveTicket is SASL's GSSAPI mechanism (RFC 4752). After the ticket, each side wraps four bytes:
// a bit for each protection that it offers or takes, and the size of its buffer.
func (c *conn) proveTicket(login *ticketLogin, policy Policy) error {
	challenge, err := c.exchangeSASL(login.opening)
	if IsRemote(err, "SaslException") {
		login.discard()
		return fmt.Errorf("%w: %w", errTicketRefused, err)
	} else if err != nil {
		return err
	}
	layers, err := login.session.Unwrap(challenge.GetToken())
	if err != nil {
		return err
	}
	if len(layers) != 4 {
		return fmt.Errorf("%w: its offer of GSSAPI security layers has %d bytes", errMalformed, len(layers))
	}
	var offered []digest.Protection
	for protection := range digest.Privacy + 1 {
		if layers[0]&(1<<protection) != 0 {
			offered = append(offered, protection)
		}
	}
	protection, err := policy.protection.Choose(offered)
	if err != nil {
		return err
	}
	layers[0] = 1 << protection
	choice, err := login.session.Wrap(layers)
	if err != nil {
		return err
	}
	if _, err := c.exchangeSASL(&wire.Sasl{State: wire.Sasl_RESPONSE.Enum(), Token: choice}); err != nil {
		return err
	}
	login.session.Sealed = protection == digest.Privacy
	if protection != digest.Authentication {
		c.protect(login.session)
	}
	return nil
}
