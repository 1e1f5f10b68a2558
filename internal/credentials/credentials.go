// Package credentials reads and writes Hadoop's token files, the form in which YARN carries tokens
// and secrets into a container.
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

// KindAMRM is the kind of the token with which an application master acts for its application.
const KindAMRM = "YARN_AM_RM_TOKEN"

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

// ForWorkers returns a copy without what the ResourceManager added for the application master
// alone: its token, and the key stores of its web server.
func (c Credentials) ForWorkers() *Credentials {
	workers := &Credentials{Tokens: map[string]Token{}, Secrets: map[string][]byte{}}
	for alias, token := range c.Tokens {
		if token.Kind != KindAMRM {
			workers.Tokens[alias] = token
		}
	}
	for alias, secret := range c.Secrets {
		if !strings.HasPrefix(alias, "yarn.application.am.") {
			workers.Secrets[alias] = secret
		}
	}
	return workers
}
