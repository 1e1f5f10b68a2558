package hdfs

import (
	"cmp"
	"context"
	"strings"
)

func (h hdfsCluster) control(ctx context.Context, name string) (control, error) {
	status, err := h.NameNode.Stat(ctx, name)
	if err != nil {
		return control{}, err
	}
	found := control{mode: status.Mode(), owner: status.Owner()}
	// With an ACL, the group's bits are its mask.
	if !status.IsDir() || found.mode&0o020 == 0 {
		return found, nil
	}
	entries, err := h.NameNode.ACL(ctx, name)
	if len(entries) == 0 {
		found.writers = []principal{{status.Group(), true}}
	}
	for _, entry := range entries {
		if entry.MayWrite {
			found.writers = append(found.writers, principal{cmp.Or(entry.Name, status.Group()), entry.IsGroup})
		}
	}
	return found, err
}

// trust takes the root's owner for the superuser, since a NameNode does not say who that is.
func (h hdfsCluster) trust(ctx context.Context) (trust, error) {
	root, err := h.NameNode.Stat(ctx, "/")
	superusers := []string{root.Owner(), "hdfs"}
	return trust{
		user: h.user, superusers: superusers, commandPrefix: "hdfs dfs -",
		// By custom, a group with a user's name is that user's alone.
		groups: append([]string{cmp.Or(h.Hadoop.Get("dfs.permissions.superusergroup"), "supergroup"), h.user},
			superusers...),
		isMoot: strings.EqualFold(h.Hadoop.Get("dfs.permissions.enabled"), "false"),
	}, err
}
