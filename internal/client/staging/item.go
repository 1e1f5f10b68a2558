package staging

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	"github.com/treadle-ml/treadle/internal/job/archive"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/storage"
)

// largeBytes is the size from which a file goes through the cache. A smaller one is sent about as
// quickly as it is looked up.
const largeBytes = 1 << 20

// An item is a file on its way from its source to containers.
type item struct {
	jobmanifest.File
	// origin is the flag or key that names it.
	origin string
	source *source
	metadata
	// savesMetadata says that the metadata is to be saved for later submissions.
	savesMetadata bool
	// inPlace says that nodes fetch it from its source.
	inPlace bool
}

func (i *item) file() jobmanifest.File { return i.File }

func (i *item) title() string {
	if i.Name == jobmanifest.BundleName {
		return "Treadle"
	}
	return path.Base(i.source.Path)
}

func (i *item) hasContentOf(other *item) bool {
	return i.Archive == other.Archive && i.source.Path == other.source.Path
}

// needsRepacking is true of a folder or an archive that YARN cannot be given as it is.
func (i *item) needsRepacking() bool {
	if !i.Archive {
		return false
	}
	return i.source.IsDir || i.Format == archive.Zip || i.Listing.Irregular || i.Listing.HasPinnedScripts()
}

var plainExtension = regexp.MustCompile(`\.\w{1,16}$`)

// storedName is the item's file name on storage. It is the same for the same content, whatever the source is called.
func (i *item) storedName() string {
	switch {
	case !i.Archive:
		return "file" + plainExtension.FindString(i.source.Path)
	case i.Ready:
		return "files"
	case i.needsRepacking():
		return "files" + string(archive.TarGz)
	default:
		return "files" + string(i.Format)
	}
}

func (i *item) key() string { return keyOf(i.Digest, i.storedName(), i.Archive, i.Ready) }

func (i *item) placeInCache(cache string, local bool) {
	i.Ready = local
	entry := storage.Join(cache, i.key())
	i.Path = storage.Join(entry, i.storedName())
	i.Marker = entry + filecache.MarkerSuffix
}

func (i *item) placeInJob(folder string, index int) {
	i.Cached, i.Ready, i.Marker = false, false, ""
	i.Path = storage.Join(folder, fmt.Sprintf("%d-%s", index, i.storedName()))
}

// content is what the item's folder or archive holds, with an environment's scripts relocated.
func (i *item) content(ctx context.Context, meter *meter) archive.Content {
	return i.source.content(ctx, i.Format, meter).Relocated(i.Listing)
}

// write writes the item in the form in which YARN fetches it.
func (i *item) write(ctx context.Context, meter *meter, to io.Writer) error {
	if i.needsRepacking() {
		return i.content(ctx, meter).WriteTarGz(to)
	}
	return i.source.copyTo(ctx, meter, to)
}
