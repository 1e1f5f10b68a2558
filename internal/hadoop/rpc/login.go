package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// ticketTimeout is how long a KDC may take when a token would do as well.
const ticketTimeout = 3 * time.Second

var errKerberosRequired = errors.New("the cluster requires a Kerberos login; " +
	"set HADOOP_CONF_DIR to its configuration, in which hadoop.security.authentication is kerberos, and run kinit")

// Login is who a connection acts as. It uses the first that works of Kerberos, Token and User's name.
type Login struct {
	// User is a proxy user if RealUser is set.
	User, RealUser string
	Kerberos       *kerberos.Login
	Token          *wire.Token
	// Unproven, if it is set, is the error for a server that wants proof when there is none.
	Unproven error
}

// LoginAs is a user's login, with a token of a kind if the user has one for any of the services.
func LoginAs(user identity.User, kind string, services func() []string) Login {
	login := Login{User: user.Name, RealUser: user.RealName}
	if user.Proof != nil {
		login.Kerberos = user.Proof.Kerberos
		if token, found := user.Proof.Credentials().Find(kind, services()); found {
			login.Token = tokenToWire(token)
		}
	}
	return login
}

// tokenToWire converts a token of a token file.
func tokenToWire(token credentials.Token) *wire.Token {
	return &wire.Token{
		Identifier: token.Identifier, Password: token.Password, Kind: &token.Kind, Service: &token.Service,
	}
}

// logIn negotiates even when it has only a name to give, since a secure server then lists what it
// accepts instead of hanging up.
func (c *conn) logIn(ctx context.Context, address string, login Login, policy Policy) error {
	if _, err := io.WriteString(c.socket, preamble); err != nil {
		return err
	}
	negotiation, err := c.exchangeSASL(&wire.Sasl{State: wire.Sasl_NEGOTIATE.Enum()})
	if err != nil {
		return err
	}
	// A ticket or a token implies its user. Naming any other is fatal with a token.
	connectionContext := &wire.ConnectionContext{Protocol: &c.protocol}
	tokenOffer, ticketOffer := findOffer(negotiation, "TOKEN"), findOffer(negotiation, "KERBEROS")
	hasToken := login.Token != nil && tokenOffer != nil
	var ticket *ticketLogin
	var noTicket error
	if login.Kerberos != nil && ticketOffer != nil {
		asking := ctx
		if hasToken {
			var cancel context.CancelFunc
			asking, cancel = context.WithTimeout(ctx, ticketTimeout)
			defer cancel()
		}
		ticket, noTicket = newTicketLogin(asking, login.Kerberos, address, ticketOffer, policy)
	}
	switch {
	case ticket != nil:
		err = c.proveTicket(ticket, policy)
		if login.RealUser != "" {
			connectionContext.User = &wire.ConnectionContext_User{Effective: &login.User}
		}
	case hasToken:
		err = c.proveToken(tokenOffer, login.Token, policy)
		if IsRemote(err, "InvalidToken") && strings.HasSuffix(login.Token.GetKind(), "_DELEGATION_TOKEN") &&
			!isTransient(err) {
			err = cmp.Or(noTicket, fmt.Errorf("the delegation token has ended; fetch another, "+
				"or give a job that must outlive its tokens --principal and --keytab: %w", err))
		}
	case noTicket != nil:
		err = noTicket
	case login.User == "":
		err = errors.New("the server does not accept tokens; check that the address is that of the right service")
	default:
		connectionContext.User = &wire.ConnectionContext_User{Effective: &login.User}
		if login.RealUser != "" {
			connectionContext.User.Real = &login.RealUser
		}
		err = c.chooseSimple(negotiation, login, policy)
	}
	if err != nil {
		return err
	}
	return c.send(c.header(callIDContext), connectionContext)
}

func (c *conn) chooseSimple(negotiation *wire.Sasl, login Login, policy Policy) error {
	offer, knowsNoOtherWay := findOffer(negotiation, "SIMPLE"), negotiation.GetState() == wire.Sasl_SUCCESS
	switch {
	case offer == nil && findOffer(negotiation, "KERBEROS") != nil:
		return cmp.Or(login.Unproven, errKerberosRequired)
	case offer == nil && !knowsNoOtherWay:
		return errors.New("the server accepts only tokens; check that the address is that of the right service")
	case policy.refusesSimple:
		return errors.New("the server does not use Kerberos, which this configuration does; " +
			"if that is as it should be, set " + fallbackKey + " to true")
	case knowsNoOtherWay:
		return nil
	}
	return c.send(c.header(callIDSASL), initiate(offer, nil))
}

func (c *conn) proveToken(offer *wire.Sasl_Offer, token *wire.Token, policy Policy) error {
	if mechanism := offer.GetMechanism(); mechanism != "DIGEST-MD5" {
		return fmt.Errorf("hadoop.security.sasl.mechanism is %s, and Treadle supports only DIGEST-MD5", mechanism)
	}
	answer, err := digest.Login{
		Username:    base64.StdEncoding.EncodeToString(token.GetIdentifier()),
		Password:    base64.StdEncoding.EncodeToString(token.GetPassword()),
		URI:         offer.GetProtocol() + "/" + offer.GetServerId(),
		ClientNonce: rand.Text(),
		Choose:      policy.protection.Choose,
	}.Answer(offer.GetChallenge())
	if err != nil {
		return err
	}
	outcome, err := c.exchangeSASL(initiate(offer, answer.Response))
	if err != nil {
		return err
	}
	if answer.Layer != nil {
		c.protect(answer.Layer)
	}
	return answer.Verify(outcome.GetToken())
}

// protect sends all later frames inside SASL's WRAP messages.
func (c *conn) protect(wrapper digest.Wrapper) {
	outer := *c
	c.stream = &digest.Stream{
		Wrapper: wrapper,
		Send: func(wrapped []byte) error {
			return outer.send(outer.header(callIDSASL), &wire.Sasl{State: wire.Sasl_WRAP.Enum(), Token: wrapped})
		},
		Receive: func() ([]byte, error) {
			var message wire.Sasl
			err := outer.receive(callIDSASL, &message)
			return message.GetToken(), err
		},
	}
}

func (c *conn) exchangeSASL(request *wire.Sasl) (*wire.Sasl, error) {
	if err := c.send(c.header(callIDSASL), request); err != nil {
		return nil, err
	}
	response := &wire.Sasl{}
	return response, c.receive(callIDSASL, response)
}

func findOffer(negotiation *wire.Sasl, method string) *wire.Sasl_Offer {
	for _, offer := range negotiation.GetOffers() {
		if offer.GetMethod() == method {
			return offer
		}
	}
	return nil
}

// initiate accepts an offer, which the server wants back exactly as it was but for the challenge.
func initiate(offer *wire.Sasl_Offer, token []byte) *wire.Sasl {
	echo := &wire.Sasl_Offer{
		Method: offer.Method, Mechanism: offer.Mechanism, Protocol: offer.Protocol, ServerId: offer.ServerId,
	}
	return &wire.Sasl{State: wire.Sasl_INITIATE.Enum(), Token: token, Offers: []*wire.Sasl_Offer{echo}}
}
