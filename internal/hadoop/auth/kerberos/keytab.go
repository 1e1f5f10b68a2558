package kerberos

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
)

const exportVersion = 1

// An export is all that another machine needs to log in with a keytab.
type export struct {
	Version   int       `json:"version"`
	Principal Principal `json:"principal"`
	Keytab    []byte    `json:"keytab"`
	Config    Config    `json:"config"`
}

// FromKeytab returns a login that gets its own tickets. It does not contact the KDC yet.
func FromKeytab(config Config, principal, file string) (*Login, error) {
	holder := ParsePrincipal(principal)
	holder.Realm = cmp.Or(holder.Realm, config.DefaultRealm())
	if holder.Realm == "" {
		return nil, fmt.Errorf("krb5.conf has no default_realm; write the principal as %s@REALM", principal)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the keytab: %w", err)
	}
	login, err := export{exportVersion, holder, content, config}.login()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return login, nil
}

// Export returns the secret from which Import makes the same login, or nil if this one has no keytab.
// It holds no other principal's keys.
func (l *Login) Export() []byte { return l.exported }

// Import is the reverse of Export.
func Import(secret []byte) (*Login, error) {
	var e export
	if json.Unmarshal(secret, &e) != nil || e.Version != exportVersion {
		return nil, errors.New("the job's keytab is damaged, or from another version of Treadle")
	}
	return e.login()
}

func (e export) login() (*Login, error) {
	all, own := keytab.New(), keytab.New()
	// The library's error would quote the file's bytes.
	if recovering(func() error { return all.Unmarshal(e.Keytab) }) != nil {
		return nil, errors.New("this is not a keytab; make one with ktutil or kadmin's ktadd")
	}
	var others []string
	var ownTypes []int32
	for _, entry := range all.Entries {
		holder := Principal{strings.Join(entry.Principal.Components, "/"), entry.Principal.Realm}
		if holder == e.Principal {
			own.Entries = append(own.Entries, entry)
			ownTypes = append(ownTypes, entry.Key.KeyType)
		} else if !slices.Contains(others, holder.String()) {
			others = append(others, holder.String())
		}
	}
	if len(own.Entries) == 0 {
		return nil, fmt.Errorf("the keytab has no key of %s; it has those of: %s",
			e.Principal, cmp.Or(strings.Join(others, ", "), "nobody"))
	}
	usable := slices.DeleteFunc(slices.Clone(keyTypes), func(keyType int32) bool {
		return !slices.Contains(ownTypes, keyType)
	})
	if len(usable) == 0 {
		return nil, fmt.Errorf("the keys of %s are of types that Treadle lacks; add an AES key to the keytab",
			e.Principal)
	}
	login := newLogin(e.Config, e.Principal, func() (ticket, error) { return e.authenticate(own, usable) })
	var err error
	e.Keytab, err = own.Marshal()
	if err == nil {
		login.exported, err = json.Marshal(e)
	}
	return login, err
}

// lacksVersion matches gokrb5's complaint about a key's version.
var lacksVersion = regexp.MustCompile(`matching key not found.* kvno: (\d+)`)

func (e export) authenticate(keys *keytab.Keytab, usable []int32) (ticket, error) {
	reply, err := e.requestInitialTicket(keys, usable)
	// A keytab that is made from a password has whatever version its maker typed, which kinit ignores.
	if wanted := lacksVersion.FindStringSubmatch(fmt.Sprint(err)); wanted != nil {
		version, _ := strconv.ParseUint(wanted[1], 10, 32) // a wrong one fails again
		renumbered := keytab.New()
		for _, entry := range keys.Entries {
			entry.KVNO = uint32(version)
			renumbered.Entries = append(renumbered.Entries, entry)
		}
		reply, err = e.requestInitialTicket(renumbered, usable)
	}
	if err != nil {
		return ticket{}, fmt.Errorf("cannot log in as %s; check that the KDC in krb5.conf is up, "+
			"and that the keytab has the current key: %w", e.Principal, err)
	}
	return ticketOf(reply.KDCRepFields)
}

func (e export) requestInitialTicket(keys *keytab.Keytab, usable []int32) (reply messages.ASRep, _ error) {
	err := e.Config.overAnyTransport(func(library *config.Config) error {
		library.LibDefaults.DefaultTktEnctypeIDs = usable
		// Active Directory does not answer the probe for FAST as gokrb5 expects.
		kdc := client.NewWithKeytab(e.Principal.Name, e.Principal.Realm, keys, library, client.DisablePAFXFAST(true))
		defer kdc.Destroy()
		request, err := messages.NewASReqForTGT(e.Principal.Realm, library, e.Principal.wireName())
		if err == nil {
			reply, err = kdc.ASExchange(e.Principal.Realm, request, 0)
		}
		return err
	})
	return reply, err
}
