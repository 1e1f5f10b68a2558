package staging

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"io"
	"time"

	"github.com/treadle-ml/treadle/internal/job/archive"
	"github.com/treadle-ml/treadle/internal/storage"
)

// packing is part of every name in a cache. Raise it when the same source would be vetted or packed
// differently.
const packing = 1

// settleTime is how coarse a file system's times may be. A file that changed more recently could
// change again and keep them. That includes the bundle, if the jar has just unpacked it.
const settleTime = 2 * time.Second

// A survey is what reading a source has shown. One that took long is saved, so that the same version
// is not read again.
type survey struct {
	// Digest is of the content of a local source that is cached, and otherwise of its version.
	Digest string
	// Format is an archive's, and Listing an archive's or a folder's.
	Format  archive.Format
	Listing *archive.Listing
	Taken   time.Time
}

// surveyFile is where an item's survey is saved, and "" if nowhere. A remote archive's is in the
// staging folder, to serve the submitter on any machine.
func (p *Plan) surveyFile(each *item) string {
	folder := p.userCache
	switch {
	case !each.source.isLocal() && each.Archive:
		folder = p.cache
	case folder == "", !each.source.isLocal(), each.source.Size < largeBytes:
		return ""
	}
	return storage.Join(folder, keyOf(each.source.version, each.Archive)+surveySuffix)
}

func (p *Plan) survey(ctx context.Context, each *item, progress io.Writer) error {
	now := p.manifest.Submitted
	if name := p.surveyFile(each); name != "" {
		if saved, err := p.loadSurvey(ctx, name); err == nil {
			// Saving it again keeps it from expiring.
			each.survey, each.savesSurvey = saved, now.Sub(saved.Taken) > minIdleTime/2
			return nil
		}
		each.savesSurvey = now.Sub(each.source.changed) > settleTime
	}
	meter := newMeter(progress, "reading "+each.title(), each.source.Size)
	defer meter.finish()
	if err := each.read(ctx, meter); err != nil {
		return err
	}
	if each.savesSurvey && each.source.checkUnchanged(ctx) != nil {
		each.savesSurvey = false
	}
	return nil
}

// loadSurvey refuses one that another user could have written, since its digest picks the cached entry.
func (p *Plan) loadSurvey(ctx context.Context, name string) (saved survey, _ error) {
	content, err := p.store.ReadFile(ctx, name)
	if err == nil {
		err = p.store.CheckOwners(ctx, name)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(content)).Decode(&saved)
	}
	return saved, err
}

// read hashes and lists in one pass where it can.
func (i *item) read(ctx context.Context, meter *meter) (err error) {
	from, digest := i.source, sha256.New()
	if i.Archive && !from.IsDir {
		i.Format, err = from.detect(ctx)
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

// saveSurveys cannot fail: without them, the next submission is only slower.
func (p *Plan) saveSurveys(ctx context.Context) (inUserCache bool) {
	for _, each := range p.items {
		if !each.savesSurvey {
			continue
		}
		if each.source.isLocal() {
			inUserCache = p.store.MakePrivateFolder(ctx, p.userCache) == nil
		}
		saved := each.survey
		saved.Taken = p.manifest.Submitted
		_ = p.store.Write(ctx, p.surveyFile(each), func(to io.Writer) error { return gob.NewEncoder(to).Encode(saved) })
	}
	return inUserCache
}
