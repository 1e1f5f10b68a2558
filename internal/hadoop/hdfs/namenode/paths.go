package namenode

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Status describes a file or a folder. It is an fs.FileInfo.
type Status struct {
	name string
	wire *wire.FileStatus
}

// Name is the last element of the path.
func (s Status) Name() string { return s.name }

// Size leaves out most of the last block of a file that is being written.
func (s Status) Size() int64 { return int64(s.wire.GetSize()) }

// BlockBytes is the size of a file's full blocks.
func (s Status) BlockBytes() int64 { return int64(s.wire.GetBlockBytes()) }

// ModTime is when a file was last closed, or a folder's entries changed.
func (s Status) ModTime() time.Time { return time.UnixMilli(int64(s.wire.GetModifiedMs())) }

// IsDir says that it is a folder.
func (s Status) IsDir() bool { return s.wire.GetKind() == wire.FileStatus_FOLDER }

// Mode has the permissions.
func (s Status) Mode() fs.FileMode {
	mode := fs.FileMode(s.wire.GetPermission().GetBits()).Perm()
	if s.IsDir() {
		mode |= fs.ModeDir
	}
	if s.wire.GetPermission().GetBits()&stickyBit != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

// Owner is a user's short name.
func (s Status) Owner() string { return s.wire.GetOwner() }

// Group is the name of the file's own group.
func (s Status) Group() string { return s.wire.GetGroup() }

// Sys is nil.
func (Status) Sys() any { return nil }

// ID stays with a file when it is renamed, and is never given to another.
func (s Status) ID() uint64 { return s.wire.GetId() }

// Equal says that nothing has changed between two descriptions, not even the permissions.
func (s Status) Equal(other Status) bool { return proto.Equal(s.wire, other.wire) }

// Children counts a folder's entries.
func (s Status) Children() int { return int(s.wire.GetChildren()) }

// These are Hadoop's numbers for its usual cipher, and for the protocol of its zones.
const aesCTR, encryptionZones = 2, 2

// Encryption is how a file in an encryption zone is stored.
type Encryption struct {
	// IsAESCTR holds for Hadoop's usual cipher.
	IsAESCTR                bool
	EncryptedKey, IV        []byte
	ZoneKey, ZoneKeyVersion string
}

// Encryption is nil for a plain file.
func (s Status) Encryption() *Encryption {
	given := s.wire.GetEncryption()
	if given == nil {
		return nil
	}
	return &Encryption{
		IsAESCTR:     given.GetSuite() == aesCTR && given.GetProtocol() == encryptionZones,
		EncryptedKey: given.GetEncryptedKey(), IV: given.GetIv(), ZoneKey: given.GetZoneKey(),
		ZoneKeyVersion: given.GetZoneKeyVersion(),
	}
}

// Coding is how an erasure-coded file is stored. It has no units if the policy is not known.
type Coding struct {
	Codec                  string
	DataUnits, ParityUnits int
	CellBytes              int64
}

// systemPolicies are Hadoop's built-in policies by their ids, since a NameNode sends only the id of such a policy.
var systemPolicies = map[uint32]Coding{
	1: {"rs", 6, 3, 1 << 20}, 2: {"rs", 3, 2, 1 << 20}, 3: {"rs-legacy", 6, 3, 1 << 20}, 4: {"xor", 2, 1, 1 << 20},
	5: {"rs", 10, 4, 1 << 20},
}

// Coding is nil for a replicated file.
func (s Status) Coding() *Coding {
	policy := s.wire.GetCoding()
	if policy == nil {
		return nil
	}
	if schema := policy.GetSchema(); schema != nil {
		return &Coding{
			schema.GetCodec(), int(schema.GetDataUnits()), int(schema.GetParityUnits()), int64(policy.GetCellBytes()),
		}
	}
	return new(systemPolicies[policy.GetId()])
}

// Stat describes a file or a folder.
func (c *Client) Stat(ctx context.Context, name string) (Status, error) {
	var response wire.StatusResponse
	err := c.call(ctx, "getFileInfo", &wire.PathRequest{Path: &name}, &response)
	if err == nil && response.GetStatus() == nil {
		err = fs.ErrNotExist
	}
	return Status{path.Base(name), response.GetStatus()}, err
}

// ListAfter visits, in order, the entries of a folder whose names sort after the given one. If the path is a file,
// it visits that file with an empty name.
func (c *Client) ListAfter(ctx context.Context, folder, after string, visit func(Status) error) error {
	for {
		var response wire.ListingResponse
		request := &wire.ListingRequest{Folder: &folder, After: append([]byte{}, after...), WithBlocks: new(false)}
		if err := c.call(ctx, "getListing", request, &response); err != nil {
			return err
		}
		if response.GetPage() == nil {
			return fs.ErrNotExist
		}
		for _, entry := range response.GetPage().GetEntries() {
			after = string(entry.GetName())
			if err := visit(Status{after, entry}); err != nil {
				return err
			}
		}
		if response.GetPage().GetRemaining() == 0 || len(response.GetPage().GetEntries()) == 0 {
			return nil
		}
	}
}

// IsClosed says whether a file's writer has finished it.
func (c *Client) IsClosed(ctx context.Context, file string) (bool, error) {
	var response wire.BoolResponse
	err := c.call(ctx, "isFileClosed", &wire.PathRequest{Path: &file}, &response)
	return response.GetResult(), err
}

// MakeFolder creates a folder and its parents, if they are missing. A default ACL takes the place of the umask.
func (c *Client) MakeFolder(ctx context.Context, folder string, mode, umask fs.FileMode) error {
	request := &wire.PermissionRequest{
		Path: &folder, Permission: permission(mode &^ umask), Unmasked: permission(mode), WithParents: new(false),
	}
	err := c.call(ctx, "mkdirs", request, &emptypb.Empty{})
	if !errors.Is(err, fs.ErrNotExist) || folder == "/" {
		return err
	}
	// Older NameNodes apply the umask to the parents that they create themselves, even under a default ACL.
	if err := c.MakeFolder(ctx, path.Dir(folder), mode, umask); err != nil {
		return err
	}
	return c.call(ctx, "mkdirs", request, &emptypb.Empty{})
}

// SetMode changes the permissions of a file or a folder.
func (c *Client) SetMode(ctx context.Context, name string, mode fs.FileMode) error {
	return c.call(ctx, "setPermission", &wire.PermissionRequest{Path: &name, Permission: permission(mode)},
		&emptypb.Empty{})
}

// Rename moves a file or a folder. With replaces, it may replace a file or an empty folder.
func (c *Client) Rename(ctx context.Context, from, to string, replaces bool) error {
	return c.call(ctx, "rename2", &wire.RenameRequest{From: &from, To: &to, Replaces: &replaces}, &emptypb.Empty{})
}

// Delete removes a file or a folder, which must be empty unless recursive is set.
func (c *Client) Delete(ctx context.Context, name string, recursive bool) error {
	var response wire.BoolResponse
	err := c.call(ctx, "delete", &wire.DeleteRequest{Path: &name, Recursive: &recursive}, &response)
	if err == nil && !response.GetResult() {
		return fs.ErrNotExist
	}
	return err
}
