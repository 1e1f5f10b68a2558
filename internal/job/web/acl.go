package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

const lookUpTimeout = 10 * time.Second

// Guard admits the job's owner, its viewers and the cluster's administrators, as YARN's proxy names them. The name
// comes in a cookie that anybody could forge, so site must be beneath a path that only the proxy knows. The proxy's
// error pages can give that path away, so a request must also come from the proxy's address. On a cluster that
// restricts nobody, Guard returns site as it is, unless the job names viewers.
func Guard(site http.Handler, owner, viewers string, hadoop hadoopconf.Conf) http.Handler {
	// Hadoop's default makes everybody an administrator, which must not open a secure cluster's jobs.
	administrators, isSet := hadoop["yarn.admin.acl"]
	isOpenToAll := !isSet || strings.TrimSpace(administrators) == "*"
	if isOpenToAll {
		administrators = ""
	}
	hasACLs := strings.EqualFold(hadoop.Get("yarn.acl.enable"), "true") && !isOpenToAll
	if viewers == "" && !hasACLs && !hadoop.UsesKerberos() {
		return site
	}
	proxies := proxyHosts(hadoop)
	return http.HandlerFunc(func(reply http.ResponseWriter, call *http.Request) {
		if !isFrom(call, proxies) {
			http.Error(reply,
				"This page is served only through YARN's proxy. If that runs apart from the ResourceManager, "+
					"the submitter's yarn-site.xml must have yarn.web-proxy.address.", http.StatusForbidden)
			return
		}
		var user string
		if cookie, err := call.Cookie("proxy-user"); err == nil {
			user, _ = url.QueryUnescape(cookie.Value) // a damaged name is nobody's
		}
		if user == owner || admits(call.Context(), viewers, user) ||
			admits(call.Context(), hadoop.Expand(administrators), user) {
			site.ServeHTTP(reply, call)
			return
		}
		refusal := fmt.Sprintf("YARN's proxy knows you as %q, who may not view this job.", user)
		if user == "" {
			refusal = "YARN's proxy does not know who you are, and not everybody may view this job."
		}
		http.Error(reply,
			refusal+" Its owner can name viewers with treadle.acls.view when submitting, "+
				"or see it with `treadle history`.", http.StatusForbidden)
	})
}

// admits says whether an ACL allows a user. The ACL is in Hadoop's form: users, a space, and groups.
func admits(ctx context.Context, acl, user string) bool {
	userList, groupList, _ := strings.Cut(acl, " ")
	split := func(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
	users, groups := split(userList), split(groupList)
	switch {
	case slices.Contains(users, "*") || slices.Contains(groups, "*") || slices.Contains(users, user):
		return true
	case user == "" || len(groups) == 0:
		return false
	}
	// Unlike os/user in a static binary, id knows of LDAP and its like.
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	own, _ := exec.CommandContext(ctx, "id", "-Gn", "--", user).Output() // an unknown user is in no group
	return slices.ContainsFunc(strings.Fields(string(own)), func(group string) bool {
		return slices.Contains(groups, group)
	})
}
