// Package identity works out which Hadoop user a process acts as. Start reading at [Resolve].
package identity

import (
	"cmp"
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

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// User is a Hadoop user.
type User struct {
	// Name is the short name, as in /user/<name>.
	Name string `json:"name"`
	// RealName is who acts on Name's behalf. It is set only for a proxy user.
	RealName string `json:"real_name,omitempty"`
	// Source says where Name came from, for messages.
	Source string `json:"source"`
	// Proof is nil unless the cluster is secure. Each process has its own.
	Proof *Proof `json:"-"`
}

const proxyVariable = "HADOOP_PROXY_USER"

// Resolve returns the owner of a delegation token in the token file, if there is one. Otherwise it
// returns who is logged in: on a secure cluster the holder of the Kerberos ticket, and elsewhere
// HADOOP_USER_NAME or else the operating system's user. That user acts for HADOOP_PROXY_USER if it
// is set.
func Resolve(conf hadoopconf.Conf, getenv func(string) string) (User, error) {
	var realms kerberos.Config
	var login User
	var loginErr error
	if !conf.UsesKerberos() {
		login, loginErr = namedUser(getenv)
	} else {
		realms, loginErr = kerberos.LoadConfig(getenv)
		if loginErr == nil {
			login, loginErr = ticketHolder(conf, realms, getenv)
		}
	}
	file := getenv(credentials.FileVariable)
	owner, tokens, err := tokenOwner(conf, realms, file)
	if err != nil {
		return User{}, err
	}
	if owner.Name != "" {
		if conf.UsesKerberos() {
			owner.Proof = &Proof{file: file, held: *tokens}
			if loginErr == nil && login.Name == owner.Name && owner.RealName == "" {
				owner.Proof.Kerberos = login.Proof.Kerberos
			}
		}
		return owner, nil
	}
	if loginErr == nil && login.Proof != nil && tokens != nil {
		login.Proof.Add(*tokens) // those of other services, which the job's tasks may need
	}
	if proxied := getenv(proxyVariable); loginErr == nil && proxied != "" {
		return User{Name: proxied, RealName: login.Name, Source: proxyVariable, Proof: login.Proof}, nil
	}
	return login, loginErr
}

// FromKeytab returns a principal who logs in with a keytab, whatever the tickets and tokens at hand.
func FromKeytab(conf hadoopconf.Conf, getenv func(string) string, principal, keytab string) (User, error) {
	if getenv(proxyVariable) != "" {
		return User{}, errors.New("a job of a proxy user would get the real user's keytab; unset " + proxyVariable +
			", or use kinit")
	}
	realms, err := kerberos.LoadConfig(getenv)
	if err != nil {
		return User{}, err
	}
	login, err := kerberos.FromKeytab(realms, principal, keytab)
	if err != nil {
		return User{}, err
	}
	name, err := shortName(conf[rulesKey], realms.DefaultRealm(), login.Principal.String())
	return User{Name: name, Source: "keytab", Proof: &Proof{Kerberos: login}}, err
}

// tokenOwner returns the zero User if there is no delegation token.
func tokenOwner(conf hadoopconf.Conf, realms kerberos.Config, file string) (User, *credentials.Credentials, error) {
	tokens, err := credentials.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) { // Hadoop also carries on without it.
		return User{}, nil, nil
	}
	if err != nil {
		return User{}, nil, fmt.Errorf("%s: %w", credentials.FileVariable, err)
	}
	owner, realUser, err := tokens.Owner()
	if err != nil {
		return User{}, nil, fmt.Errorf("%s: %w", file, err)
	}
	name, err := shortName(conf[rulesKey], realms.DefaultRealm(), owner)
	realName, realErr := shortName(conf[rulesKey], realms.DefaultRealm(), realUser)
	return User{Name: name, RealName: realName, Source: "token file"}, tokens, cmp.Or(err, realErr)
}

func ticketHolder(conf hadoopconf.Conf, realms kerberos.Config, getenv func(string) string) (User, error) {
	login, err := kerberos.FromCache(realms, getenv)
	if err != nil {
		return User{}, fmt.Errorf("the cluster uses Kerberos, but %w", err)
	}
	name, err := shortName(conf[rulesKey], realms.DefaultRealm(), login.Principal.String())
	return User{Name: name, Source: "Kerberos ticket", Proof: &Proof{Kerberos: login}}, err
}

func namedUser(getenv func(string) string) (User, error) {
	if name := getenv("HADOOP_USER_NAME"); name != "" {
		return User{Name: name, Source: "HADOOP_USER_NAME"}, nil
	}
	name, err := accountName(os.Getuid())
	if err != nil {
		return User{}, err
	}
	return User{Name: name, Source: "operating system"}, nil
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
