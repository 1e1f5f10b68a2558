package identity

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	krb5 "github.com/jcmturner/gokrb5/v8/credentials"
)

// ticketHolder returns the principal of a ticket cache, named as in KRB5CCNAME.
func ticketHolder(cacheName string) (string, error) {
	file, isFile := strings.CutPrefix(cacheName, "FILE:")
	if kind, _, hasKind := strings.Cut(cacheName, ":"); !isFile && hasKind && !strings.Contains(kind, "/") {
		return "", fmt.Errorf("a ticket cache of type %s cannot be read; set KRB5CCNAME to FILE:<path> and run kinit", kind)
	}
	if file == "" {
		file = fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid())
	}
	cache, err := loadTicketCache(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no ticket cache at %s; run kinit", file)
	}
	if err != nil {
		return "", fmt.Errorf("the ticket cache %s cannot be read (%w); run kinit", file, err)
	}
	principal := cache.GetClientPrincipalName().PrincipalNameString() + "@" + cache.GetClientRealm()
	if !slices.ContainsFunc(cache.GetEntries(), func(c *krb5.Credential) bool { return c.EndTime.After(time.Now()) }) {
		return "", fmt.Errorf("the ticket of %s in %s has expired; run kinit", principal, file)
	}
	return principal, nil
}

func loadTicketCache(file string) (cache *krb5.CCache, err error) {
	defer func() {
		if recover() != nil { // gokrb5 indexes past the end of a truncated file.
			err = errors.New("it is damaged")
		}
	}()
	return krb5.LoadCCache(file)
}
