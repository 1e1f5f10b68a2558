package staging

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"io"
	"time"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	"github.com/treadle-ml/treadle/internal/job/archive"
	"github.com/treadle-ml/treadle/internal/storage"
)

// packingVersion is part of every key in a cache. Raise it when the same source would be validated or packed
// differently.
const packingVersion = 1

func keyOf(parts ...any) string { return filecache.Key(hashOf(packingVersion, parts)) }

// timeGranularity is how coarse a file system's times may be. A file that changed more recently than this could
// change again and keep its times. That includes the bundle, if the jar has just unpacked it.
const timeGranularity = 2 * time.Second

// metadata is what reading a source has shown. It is saved if reading may take long, so that the same version is not
// read again. It is saved with gob, which stores the names of these fields.
type metadata struct {
	// Digest is the hash of the content, for a local source that is cached. Otherwise it is the source's version.
	Digest string
	// Format is set for an archive, and Listing for an archive or a folder.
	Format  archive.Format
	Listing *archive.Listing
	// Taken is when the metadata was last saved, and zero if the source has just been read.
	Taken time.Time
}

// metadataFile is where an item's metadata is saved, or "" if it is not saved. That of a remote archive is in the
// staging folder, so that it serves the submitter on any machine.
func (p *Plan) metadataFile(each *item) string {
	folder := p.userCache
	switch {
	case !each.source.isLocal() && each.Archive:
		folder = p.cache
	case folder == "", !each.source.isLocal(), each.source.Size < largeBytes:
		return ""
	}
	return storage.Join(folder, keyOf(each.source.version, each.Archive)+filecache.MetadataSuffix)
}

// fillMetadata loads an item's saved metadata, or else reads its source.
func (p *Plan) fillMetadata(ctx context.Context, each *item, progress io.Writer) error {
	now := p.manifest.Submitted
	if name := p.metadataFile(each); name != "" {
		if saved, err := p.loadMetadata(ctx, name); err == nil {
			// Saving it again keeps it from expiring.
			each.savesMetadata = now.Sub(saved.Taken) > filecache.MinIdleTime/2
			each.metadata = saved
			return nil
		}
		each.savesMetadata = now.Sub(each.source.changed) > timeGranularity
	}
	meter := newMeter(progress, "reading "+each.title(), each.source.Size)
	defer meter.finish()
	if err := each.readSource(ctx, meter); err != nil {
		return err
	}
	if each.savesMetadata {
		each.savesMetadata = each.source.checkUnchanged(ctx) == nil
	}
	return nil
}

// loadMetadata refuses a file that another user could have written, since its digest picks the cached entry.
func (p *Plan) loadMetadata(ctx context.Context, name string) (saved metadata, _ error) {
	content, err := p.store.ReadFile(ctx, name)
	if err == nil {
		err = p.store.CheckOwners(ctx, name)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(content)).Decode(&saved)
	}
	return saved, err
}

// readSource sets the item's metadata. It hashes and lists the source in one pass where it can.
func (i *item) readSource(ctx context.Context, meter *meter) (err error) {
	from, digest := i.source, sha256.New()
	if i.Archive && !from.IsDir {
		i.Format, err = from.detectFormat(ctx)
		if err != nil {
			return err
		}
	}
	hashed := from.isLocal() && i.Cached
	switch {
	case i.Format == archive.Tar || i.Format == archive.TarGz:
		err = from.read(ctx, meter, func(file io.Reader) (err error) {
			i.Listing, err = archive.OfTar(io.TeeReader(file, digest), i.Format).List()
			return err
		})
	case from.IsDir:
		i.Listing, err = from.content(ctx, "", nil).List()
		if err == nil && hashed {
			err = from.content(ctx, "", meter).WriteTar(digest)
		}
	default:
		if i.Archive {
			i.Listing, err = from.content(ctx, i.Format, nil).List()
		}
		if err == nil && hashed {
			err = from.copyTo(ctx, meter, digest)
		}
	}
	i.Digest = from.version
	if hashed {
		i.Digest = hex.EncodeToString(digest.Sum(nil))
	}
	return err
}

// saveMetadata says whether it has used the user's cache. It ignores errors, which only make the next submission
// slower.
func (p *Plan) saveMetadata(ctx context.Context) (inUserCache bool) {
	for _, each := range p.items {
		if !each.savesMetadata {
			continue
		}
		if each.source.isLocal() {
			inUserCache = p.store.MakePrivateFolder(ctx, p.userCache) == nil
		}
		saved := each.metadata
		saved.Taken = p.manifest.Submitted
		encode := func(to io.Writer) error { return gob.NewEncoder(to).Encode(saved) }
		_ = p.store.Write(ctx, p.metadataFile(each), encode)
	}
	return inUserCache
}
