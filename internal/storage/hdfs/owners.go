package hdfs

import (
	"cmp"
	"context"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

func (c cluster) Ownership(ctx context.Context, name string) (storage.Ownership, error) {
	status, err := c.NameNode.Stat(ctx, name)
	if err != nil {
		return storage.Ownership{}, err
	}
	found := storage.Ownership{Mode: status.Mode(), Owner: status.Owner()}
	// With an ACL, the group's bits are its mask.
	if !status.IsDir() || found.Mode&0o020 == 0 {
		return found, nil
	}
	entries, err := c.NameNode.ACL(ctx, name)
	if len(entries) == 0 {
		found.Writers = []storage.Principal{{Name: status.Group(), IsGroup: true}}
	}
	for _, entry := range entries {
		if entry.MayWrite {
			writer := storage.Principal{Name: cmp.Or(entry.Name, status.Group()), IsGroup: entry.IsGroup}
			found.Writers = append(found.Writers, writer)
		}
	}
	return found, err
}

// Trust assumes that the root folder's owner is the superuser, since a NameNode does not say who that is.
func (c cluster) Trust(ctx context.Context) (storage.Trust, error) {
	root, err := c.NameNode.Stat(ctx, "/")
	superusers := []string{root.Owner(), "hdfs"}
	return storage.Trust{
		User: c.user, Superusers: superusers, CommandPrefix: "hdfs dfs -",
		// By custom, a group with a user's name is that user's alone.
		Groups: append([]string{cmp.Or(c.Hadoop.Get("dfs.permissions.superusergroup"), "supergroup"), c.user},
			superusers...),
		IgnoresPermissions: strings.EqualFold(c.Hadoop.Get("dfs.permissions.enabled"), "false"),
	}, err
}
