package namenode

import (
	"context"
	"io/fs"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// FileMode is what a new file gets, before the umask or a default ACL takes from it.
const FileMode fs.FileMode = 0o666

const stickyBit = 0o1000

func permission(mode fs.FileMode) *wire.Permission {
	bits := uint32(mode.Perm())
	if mode&fs.ModeSticky != 0 {
		bits |= stickyBit
	}
	return &wire.Permission{Bits: &bits}
}

// An ACLEntry is what an access ACL gives a user or a group, before its mask.
type ACLEntry struct {
	// Name is empty for the file's own group.
	Name              string
	IsGroup, MayWrite bool
}

// ACL returns nothing for a file that has only its mode.
func (c *Client) ACL(ctx context.Context, name string) (entries []ACLEntry, _ error) {
	var response wire.AclResponse
	err := c.call(ctx, "getAclStatus", &wire.PathRequest{Path: &name}, &response)
	if HasThrown(err, "AclException") { // the cluster has ACLs turned off
		return nil, nil
	}
	for _, entry := range response.GetAcl().GetEntries() {
		if kind := entry.GetKind(); !entry.GetIsDefault() &&
			(kind == wire.AclResponse_Entry_USER || kind == wire.AclResponse_Entry_GROUP) {
			entries = append(entries, ACLEntry{
				entry.GetName(), kind == wire.AclResponse_Entry_GROUP, entry.GetBits()&0o2 != 0,
			})
		}
	}
	return entries, err
}
