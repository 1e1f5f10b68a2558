// Package identity works out which Hadoop user a process acts as.
package identity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/credentials"
	"github.com/treadle-ml/treadle/internal/hadoopconf"
)

// User is a Hadoop user.
type User struct {
	// Name is the short name, as in /user/<name>.
	Name string `json:"name"`
	// RealName is who acts on Name's behalf. It is set only for a proxy user.
	RealName string `json:"real_name,omitempty"`
	// Source says where Name came from, for messages.
	Source string `json:"source"`
}

// Resolve returns the owner of a delegation token in the token file, if there is one. Otherwise it
// returns who is logged in: on a secure cluster the holder of the Kerberos ticket, and elsewhere
// HADOOP_USER_NAME or else the operating system's user. That user acts for HADOOP_PROXY_USER if it
// is set.
func Resolve(conf hadoopconf.Conf, getenv func(string) string) (User, error) {
	owner, err := tokenOwner(getenv(credentials.FileVariable))
	if err != nil || owner.Name != "" {
		return owner, err
	}
	login, err := loggedIn(conf, getenv)
	if proxied := getenv("HADOOP_PROXY_USER"); err == nil && proxied != "" {
		return User{Name: proxied, RealName: login.Name, Source: "HADOOP_PROXY_USER"}, nil
	}
	return login, err
}

// tokenOwner returns the zero User if there is no delegation token.
func tokenOwner(file string) (User, error) {
	tokens, err := credentials.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) { // Hadoop also carries on without it.
		return User{}, nil
	}
	if err != nil {
		return User{}, fmt.Errorf("%s: %w", credentials.FileVariable, err)
	}
	owner, realUser, err := tokens.Owner()
	if err != nil {
		return User{}, fmt.Errorf("%s: %w", file, err)
	}
	if owner == "" {
		return User{}, nil
	}
	return User{Name: shortName(owner), RealName: shortName(realUser), Source: "token file"}, nil
}

func loggedIn(conf hadoopconf.Conf, getenv func(string) string) (User, error) {
	if conf.UsesKerberos() {
		principal, err := ticketHolder(getenv("KRB5CCNAME"))
		if err != nil {
			return User{}, fmt.Errorf("the cluster uses Kerberos, but %w", err)
		}
		return User{Name: shortName(principal), Source: "Kerberos ticket"}, nil
	}
	if name := getenv("HADOOP_USER_NAME"); name != "" {
		return User{Name: name, Source: "HADOOP_USER_NAME"}, nil
	}
	name, err := accountName(os.Getuid())
	if err != nil {
		return User{}, err
	}
	return User{Name: name, Source: "operating system"}, nil
}

// shortName applies the default rule of hadoop.security.auth_to_local: name/host@REALM is name.
func shortName(principal string) string {
	if end := strings.IndexAny(principal, "/@"); end >= 0 {
		return principal[:end]
	}
	return principal
}

func accountName(uid int) (string, error) {
	id := strconv.Itoa(uid)
	if account, err := user.LookupId(id); err == nil {
		return account.Username, nil
	}
	// A static binary sees only /etc/passwd. Accounts kept in LDAP take the system's own tool.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, "id", "-un", id).Output()
	if err != nil {
		return "", fmt.Errorf("user id %d has no name; set HADOOP_USER_NAME", uid)
	}
	return strings.TrimSpace(string(output)), nil
}
