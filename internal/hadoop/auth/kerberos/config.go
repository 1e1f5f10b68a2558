package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
)

const maxIncludeDepth = 8

// Config is the part of krb5.conf that a client needs. It is read here because gokrb5 follows no
// include, and refuses settings that MIT's library accepts.
type Config struct {
	// Settings has every value of each key, in order, under names such as "realms/EXAMPLE.COM/kdc".
	Settings map[string][]string `json:"settings"`
}

// LoadConfig reads the files of KRB5_CONFIG, or else /etc/krb5.conf. Like MIT's library, it skips
// those that are missing.
func LoadConfig(getenv func(string) string) (Config, error) {
	c := Config{Settings: map[string][]string{}}
	for _, file := range filepath.SplitList(cmp.Or(getenv("KRB5_CONFIG"), "/etc/krb5.conf")) {
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := c.read(file, 0); err != nil {
			return c, fmt.Errorf("cannot read Kerberos's configuration; mend it, or set KRB5_CONFIG: %w", err)
		}
	}
	return c, nil
}

var (
	includeLine  = regexp.MustCompile(`^(include|includedir)\s+([^=\s].*)$`)
	includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
)

func (c Config) read(file string, depth int) error {
	if depth > maxIncludeDepth {
		return fmt.Errorf("%s includes itself", file)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var scope []string
	for line := range strings.Lines(string(content)) {
		line = strings.TrimSpace(line)
		name, value, isSetting := strings.Cut(line, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch include := includeLine.FindStringSubmatch(line); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case include != nil:
			if err := c.include(include[2], include[1] == "includedir", depth+1); err != nil {
				return err
			}
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			scope = []string{section}
		case line[0] == '}' && len(scope) > 1:
			scope = scope[:len(scope)-1]
		case isSetting && value == "{":
			scope = append(scope, name)
		case isSetting && value != "" && len(scope) > 0 &&
			slices.Contains([]string{"libdefaults", "realms", "domain_realm"}, scope[0]):
			key := strings.Join(scope, "/") + "/" + name
			c.Settings[key] = append(c.Settings[key], strings.Trim(value, `"`))
		}
	}
	return nil
}

func (c Config) include(name string, isFolder bool, depth int) error {
	if !isFolder {
		return c.read(name, depth)
	}
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
			err = c.read(filepath.Join(name, entry.Name()), depth)
		}
	}
	return err
}

// get returns a key's first value, which is the one that counts.
func (c Config) get(key string) string { return cmp.Or(c.Settings[key]...) }

// DefaultRealm returns krb5.conf's default_realm, which may be empty.
func (c Config) DefaultRealm() string { return c.get("libdefaults/default_realm") }

// realmOf returns the realm that [domain_realm] gives a host, or "" if it gives none.
func (c Config) realmOf(host string) string {
	for domain := strings.ToLower(host); domain != ""; {
		if realm := c.get("domain_realm/" + domain); realm != "" {
			return realm
		}
		if domain[0] == '.' {
			domain = domain[1:]
		} else if dot := strings.IndexByte(domain, '.'); dot >= 0 {
			domain = domain[dot:]
		} else {
			break
		}
	}
	return ""
}

// keyTypes are those that gokrb5 has, the strongest first.
var keyTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192,
	etypeID.AES128_CTS_HMAC_SHA256_128,
	etypeID.DES3_CBC_SHA1_KD, etypeID.RC4_HMAC,
}

// overAnyTransport tries TCP and then UDP. TCP comes first because gokrb5 truncates a large datagram. The fallback
// is done here because gokrb5's own fallback from TCP throws the answer away.
func (c Config) overAnyTransport(exchange func(*config.Config) error) error {
	const onlyTCP, firstUDP = 1, 32700
	library := c.forLibrary()
	library.LibDefaults.UDPPreferenceLimit = onlyTCP
	err := exchange(library)
	if err != nil && strings.Contains(err.Error(), "with KDC via TCP") &&
		c.get("libdefaults/udp_preference_limit") != "1" {
		library.LibDefaults.UDPPreferenceLimit = firstUDP
		return exchange(library)
	}
	return err
}

func (c Config) forLibrary() *config.Config {
	library := config.New()
	defaults := &library.LibDefaults
	defaults.DefaultRealm, defaults.DefaultTGSEnctypeIDs = c.DefaultRealm(), keyTypes
	defaults.DNSLookupKDC = !slices.Contains([]string{"false", "no", "n", "off", "nil", "0"},
		strings.ToLower(c.get("libdefaults/dns_lookup_kdc")))
	for key, addresses := range c.Settings {
		parts := strings.Split(key, "/")
		if len(parts) != 3 || parts[0] != "realms" || parts[2] != "kdc" {
			continue
		}
		realm := config.Realm{Realm: parts[1]}
		for _, address := range addresses {
			address = strings.TrimPrefix(strings.TrimPrefix(address, "tcp/"), "udp/")
			if _, _, err := net.SplitHostPort(address); err != nil {
				address = net.JoinHostPort(strings.Trim(address, "[]"), "88")
			}
			realm.KDC = append(realm.KDC, address)
		}
		library.Realms = append(library.Realms, realm)
	}
	return library
}
