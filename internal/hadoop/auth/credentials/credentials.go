// Package credentials reads and writes Hadoop's token files, the form in which YARN carries tokens
// and secrets into a container. Start reading at [Credentials]; format.go has the file's layout.
package credentials

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// FileVariable is the environment variable that names a process's token file. YARN sets it in
// every container.
const FileVariable = "HADOOP_TOKEN_FILE_LOCATION"

// The kinds of token.
const (
	// KindAMRM is the token with which an application master acts for its application.
	KindAMRM = "YARN_AM_RM_TOKEN"
	// KindHDFS and KindRM stand in for a user's Kerberos ticket.
	KindHDFS = "HDFS_DELEGATION_TOKEN"
	KindRM   = "RM_DELEGATION_TOKEN"
)

// KeytabSecret is the alias of the Kerberos login that a submitter gives its application master.
const KeytabSecret = "treadle.am.keytab"

// A Token lets its holder log in to one Hadoop service.
type Token struct {
	Identifier []byte
	Password   []byte
	Kind       string
	Service    string
}

// String leaves out the password, so that a token is safe to log.
func (t Token) String() string {
	return fmt.Sprintf("%s for %q", t.Kind, t.Service)
}

// Credentials are tokens and secrets, each under an alias.
type Credentials struct {
	Tokens  map[string]Token
	Secrets map[string][]byte
}

// ReadFile reads a token file.
func ReadFile(path string) (*Credentials, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read Hadoop's token file: %w", err)
	}
	c, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// String leaves out passwords and secrets, so that credentials are safe to log.
func (c Credentials) String() string {
	return fmt.Sprintf("tokens %v, secrets %q", c.Tokens, slices.Sorted(maps.Keys(c.Secrets)))
}

// OfKind returns the token of a kind. Of several, it returns the one with the first alias.
func (c Credentials) OfKind(kind string) (Token, bool) {
	for _, alias := range slices.Sorted(maps.Keys(c.Tokens)) {
		if token := c.Tokens[alias]; token.Kind == kind {
			return token, true
		}
	}
	return Token{}, false
}

// Find returns the token of a kind for one of the services. Of several, it returns the newest.
func (c Credentials) Find(kind string, services []string) (newest Token, found bool) {
	for _, token := range c.Tokens {
		// The ResourceManagers of a cluster share a token, which lists them all.
		serves := slices.ContainsFunc(strings.Split(token.Service, ","), func(service string) bool {
			return slices.Contains(services, service)
		})
		if token.Kind == kind && serves && (!found || token.isNewerThan(newest)) {
			newest, found = token, true
		}
	}
	return newest, found
}

func (t Token) isNewerThan(other Token) bool {
	issued, _ := t.Life()
	otherIssued, _ := other.Life()
	return issued.After(otherIssued)
}

// With returns a copy that also has the other's tokens and secrets. Where both have a token under one alias, the
// newer token is kept.
func (c Credentials) With(other Credentials) Credentials {
	both := Credentials{Tokens: map[string]Token{}, Secrets: map[string][]byte{}}
	for _, each := range []Credentials{c, other} {
		maps.Copy(both.Secrets, each.Secrets)
		for alias, token := range each.Tokens {
			if !both.Tokens[alias].isNewerThan(token) {
				both.Tokens[alias] = token
			}
		}
	}
	return both
}

// ForWorkers returns a copy without what is for the application master alone: the keytab, the key
// stores of its web server, and every token for the ResourceManager.
func (c Credentials) ForWorkers() *Credentials {
	workers := &Credentials{Tokens: map[string]Token{}, Secrets: map[string][]byte{}}
	for alias, token := range c.Tokens {
		if token.Kind != KindAMRM && token.Kind != KindRM {
			workers.Tokens[alias] = token
		}
	}
	for alias, secret := range c.Secrets {
		if alias != KeytabSecret && !strings.HasPrefix(alias, "yarn.application.am.") {
			workers.Secrets[alias] = secret
		}
	}
	return workers
}
