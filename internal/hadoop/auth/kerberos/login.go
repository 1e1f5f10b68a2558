// Package kerberos gets tickets from a KDC, and authenticates and protects a connection with one. Start reading at
// [Login].
//
//	FromCache or FromKeytab ─► ticket-granting ticket ─► a service's ticket ─► Session, which wraps messages
package kerberos

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// minRemainingLife is how long a cached ticket must still be valid to be used again.
const minRemainingLife = time.Minute

// A Principal is written as name@REALM. A service's name is service/host.
type Principal struct {
	Name  string `json:"name"`
	Realm string `json:"realm"`
}

// ParsePrincipal leaves Realm empty if the text has none.
func ParsePrincipal(text string) Principal {
	if at := strings.LastIndexByte(text, '@'); at >= 0 {
		return Principal{text[:at], text[at+1:]}
	}
	return Principal{Name: text}
}

func (p Principal) String() string { return strings.TrimSuffix(p.Name+"@"+p.Realm, "@") }

func (p Principal) wireName() types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: strings.Split(p.Name, "/")}
}

type ticket struct {
	encoded []byte
	key     types.EncryptionKey
	end     time.Time
}

func ticketOf(reply messages.KDCRepFields) (ticket, error) {
	encoded, err := reply.Ticket.Marshal()
	return ticket{encoded, reply.DecryptedEncPart.Key, reply.DecryptedEncPart.EndTime}, err
}

// Login is one principal's source of tickets. It is safe for concurrent use.
type Login struct {
	Principal Principal

	config Config
	// granting returns a ticket for the KDC of the principal's own realm.
	granting func() (ticket, error)
	exported []byte

	mu     sync.Mutex
	cached map[Principal]ticket
}

func newLogin(config Config, holder Principal, granting func() (ticket, error)) *Login {
	return &Login{Principal: holder, config: config, granting: granting, cached: map[Principal]ticket{}}
}

// RealmOf returns the realm of the services on a host.
func (l *Login) RealmOf(host string) string {
	return cmp.Or(l.config.realmOf(host), l.config.DefaultRealm(), l.Principal.Realm)
}

// MappedRealm returns the realm that krb5.conf gives a host, or "" if it gives none.
func (l *Login) MappedRealm(host string) string { return l.config.realmOf(host) }

// Discard drops the ticket for a service, which has refused it.
func (l *Login) Discard(service Principal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.cached, service)
}

// awaitTicket makes the wait for a ticket cancellable. gokrb5 cannot be cancelled, but it gives each KDC only a
// few seconds.
func (l *Login) awaitTicket(ctx context.Context, service Principal) (ticket, error) {
	var found ticket
	done := make(chan error, 1)
	go func() {
		var err error
		found, err = l.ticketFor(service)
		done <- err
	}()
	select {
	case err := <-done:
		return found, err
	case <-ctx.Done():
		return ticket{}, fmt.Errorf("no answer from the KDC of %s: %w", l.Principal.Realm, ctx.Err())
	}
}

func (l *Login) ticketFor(service Principal) (ticket, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cached := l.cached[service]; time.Until(cached.end) > minRemainingLife {
		return cached, nil
	}
	current, err := l.granting()
	if home := l.Principal.Realm; err == nil && service.Realm != home {
		current, err = l.requestTicket(current, Principal{"krbtgt/" + service.Realm, home})
	}
	if err == nil {
		current, err = l.requestTicket(current, service)
	}
	if err == nil {
		l.cached[service] = current
	}
	return current, err
}

// requestTicket presents a ticket-granting ticket to the KDC of a service's realm, and returns a ticket for that
// service.
func (l *Login) requestTicket(granting ticket, service Principal) (ticket, error) {
	var shown messages.Ticket
	if err := shown.Unmarshal(granting.encoded); err != nil {
		return ticket{}, fmt.Errorf("the ticket of %s is damaged; run kinit", l.Principal)
	}
	var reply messages.TGSRep
	err := l.config.overAnyTransport(func(library *config.Config) (err error) {
		kdc := client.NewWithPassword(l.Principal.Name, l.Principal.Realm, "", library)
		defer kdc.Destroy()
		_, reply, err = kdc.TGSREQGenerateAndExchange(service.wireName(), service.Realm, shown, granting.key, false)
		return err
	})
	if err != nil {
		return ticket{},
			fmt.Errorf("%s got no ticket for %s; check that the KDC in krb5.conf is up and knows that principal: %w",
				l.Principal, service, err)
	}
	return ticketOf(reply.KDCRepFields)
}
