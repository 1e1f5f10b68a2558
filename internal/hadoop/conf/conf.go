// Package conf reads Hadoop's XML configuration files. Start reading at [Load].
//
// Hadoop's built-in defaults live inside its jars and are not known here, so each reader of a key
// supplies that key's default. Deprecated names are replaced as the files are read.
package conf

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const defaultNameNodePort = "8020"

// Conf maps keys to values whose variables are already expanded. As in Hadoop, a value keeps the
// white space around it; Get and List remove it.
type Conf map[string]string

// Get returns a key's value without surrounding white space, or "" if it is not set.
func (c Conf) Get(key string) string {
	return strings.TrimSpace(c[key])
}

// List returns the non-empty items of a comma-separated value.
func (c Conf) List(key string) []string {
	var items []string
	for item := range strings.SplitSeq(c[key], ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Bytes returns a size such as 128m, or 0 if the key has none.
func (c Conf) Bytes(key string) int64 {
	text, shift := strings.ToLower(c.Get(key)), 0
	if last := len(text) - 1; last > 0 {
		if power := strings.IndexByte("kmgt", text[last]); power >= 0 {
			text, shift = text[:last], 10*(power+1)
		}
	}
	count, err := strconv.ParseUint(text, 10, 63-shift)
	if err != nil {
		return 0
	}
	return int64(count << shift)
}

// UsesKerberos reports whether the cluster authenticates its users with Kerberos.
func (c Conf) UsesKerberos() bool {
	return strings.EqualFold(c.Get("hadoop.security.authentication"), "kerberos")
}

// DefaultFS returns the URL of the file system that holds paths with no scheme, such as
// "hdfs://namenode:8020". It is "file:///" when none is configured.
func (c Conf) DefaultFS() string {
	url := c.Get("fs.defaultFS")
	switch {
	case url == "" || url == "local":
		return "file:///"
	case !strings.Contains(url, "/"): // Hadoop still accepts a bare host:port.
		return "hdfs://" + url
	}
	return url
}

// NameNodes returns the host:port of each NameNode behind the authority of an hdfs:// URL, which
// is a name service or host[:port]. An empty authority means the default file system; the result
// is then nil if that is not HDFS.
func (c Conf) NameNodes(authority string) []string {
	if authority == "" {
		rest, isHDFS := strings.CutPrefix(c.DefaultFS(), "hdfs://")
		authority, _, _ = strings.Cut(rest, "/")
		if !isHDFS || authority == "" {
			return nil
		}
	}
	service := strings.TrimSuffix(authority, ":"+defaultNameNodePort)
	addressKey := "dfs.namenode.rpc-address." + service
	var addresses []string
	for _, id := range c.List("dfs.ha.namenodes." + service) {
		if address := c.Get(addressKey + "." + id); address != "" {
			addresses = append(addresses, withNameNodePort(address))
		}
	}
	if len(addresses) > 0 {
		return addresses
	}
	if address := c.Get(addressKey); address != "" {
		return []string{withNameNodePort(address)}
	}
	return []string{withNameNodePort(authority)}
}

func withNameNodePort(address string) string {
	if _, rest, isURL := strings.Cut(address, "://"); isURL {
		address, _, _ = strings.Cut(rest, "/")
	}
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), defaultNameNodePort)
}

var secretKey = regexp.MustCompile(`(?i)` + strings.Join([]string{
	`(password|passwd|passphrase|[._-]pass|secret|credentials?)$`,
	`(secret|private|session|encryption|account)[._-]?key`,
	`access[._-]?key`,
	`(session|security|refresh|access|sas|fixed)[._-]?token$`,
	`^fs\.(azure|adl)\..*(oauth2|sas)\.`,
	`^hadoop\.tokens$`,
	`\.zk[.-]auth$`,
}, "|"))

// WithoutSecrets returns a copy that is safe to ship to containers and to show. It lacks
// passwords, secret keys and whatever matches hadoop.security.sensitive-config-keys.
func (c Conf) WithoutSecrets() Conf {
	patterns := []*regexp.Regexp{secretKey}
	siteList := strings.ReplaceAll(c["hadoop.security.sensitive-config-keys"], ",", " ")
	for expr := range strings.FieldsSeq(siteList) {
		pattern, err := regexp.Compile(expr)
		if err != nil { // Java's syntax is wider than Go's.
			pattern = regexp.MustCompile(regexp.QuoteMeta(expr))
		}
		patterns = append(patterns, pattern)
	}
	public := make(Conf, len(c))
	for key, value := range c {
		if !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(key) }) {
			public[key] = value
		}
	}
	return public
}
