package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
)

// ErrNoTicket means that the cache has no valid ticket, so the user must run kinit.
var ErrNoTicket = errors.New("run kinit")

// FromCache returns the login that kinit has left in the cache of KRB5CCNAME, or else in the default cache. The
// cache is read again for each new ticket, so a later kinit takes effect.
func FromCache(config Config, getenv func(string) string) (*Login, error) {
	file, err := cacheFile(config, getenv("KRB5CCNAME"))
	if err != nil {
		return nil, err
	}
	holder, _, err := readCache(file)
	if err != nil {
		return nil, err
	}
	return newLogin(config, holder, func() (ticket, error) {
		current, granting, err := readCache(file)
		if err == nil && current != holder {
			err = fmt.Errorf("the ticket cache %s is now that of %s; %w %s", file, current, ErrNoTicket, holder)
		}
		return granting, err
	}), nil
}

func cacheFile(config Config, chosen string) (string, error) {
	uid := strconv.Itoa(os.Getuid())
	usual := "/tmp/krb5cc_" + uid
	variables := strings.NewReplacer(
		"%{uid}", uid, "%{euid}", uid, "%{USERID}", uid, "%{TEMP}", "/tmp", "%{username}", os.Getenv("USER"))
	configured := variables.Replace(config.get("libdefaults/default_ccache_name"))
	name := cmp.Or(chosen, configured, usual)
	kind, rest, hasKind := strings.Cut(name, ":")
	switch {
	case !hasKind || strings.Contains(kind, "/"):
		return name, nil
	case kind == "FILE":
		return rest, nil
	case kind == "DIR" && strings.HasPrefix(rest, ":"):
		return rest[1:], nil
	case kind == "DIR":
		primary, _ := os.ReadFile(filepath.Join(rest, "primary")) // until there is one, it is tkt
		return filepath.Join(rest, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), nil
	}
	// Hadoop's own commands look in the usual file, whatever krb5.conf says.
	if _, err := os.Stat(usual); chosen == "" && err == nil {
		return usual, nil
	}
	return "", fmt.Errorf("a ticket cache of type %s cannot be read; export KRB5CCNAME=FILE:%s and run kinit",
		kind, usual)
}

// readCache returns a cache's owner and ticket-granting ticket.
func readCache(file string) (holder Principal, granting ticket, _ error) {
	var cache *credentials.CCache
	err := recovering(func() (err error) {
		cache, err = credentials.LoadCCache(file)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return holder, granting, fmt.Errorf("there is no ticket cache at %s; %w", file, ErrNoTicket)
	}
	if err != nil {
		return holder, granting, fmt.Errorf("the ticket cache %s cannot be read (%w); run kinit", file, err)
	}
	holder = Principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	for _, entry := range cache.GetEntries() {
		if slices.Equal(entry.Server.PrincipalName.NameString, []string{"krbtgt", holder.Realm}) &&
			entry.EndTime.After(time.Now()) {
			return holder, ticket{entry.Ticket, entry.Key, entry.EndTime}, nil
		}
	}
	return holder, granting, fmt.Errorf("the ticket of %s in %s has expired; %w", holder, file, ErrNoTicket)
}

// recovering turns a panic into an error. Parts of gokrb5 index past the end of input that is cut short.
func recovering(parse func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is damaged")
		}
	}()
	return parse()
}
