package filecache

import (
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/storage"
)

// keyPrefix starts every name in a cache, since that folder may hold others' files too.
const keyPrefix = "treadle-"

// The names in a cache, after an entry's key.
const (
	usedSuffix     = ".used"
	expiringSuffix = ".expiring-"
	surveySuffix   = ".survey"
	draftSuffix    = ".tmp"
	sweptFile      = keyPrefix + "swept"
)

const keyPattern = keyPrefix + `[0-9a-f]{32}`

var (
	keyedName = regexp.MustCompile(`^(` + keyPattern + `)(.*)$`)
	// A draft is named after what it is to become, here as in storage.
	draftName = regexp.MustCompile(`^\.(` + keyPattern + `|` + sweptFile + `)\..+` + regexp.QuoteMeta(draftSuffix) +
		`$`)
)

func keyOf(parts ...any) string { return keyPrefix + hashOf(packing, parts) }

func newDraft(cache, key string) string {
	return storage.Join(cache, "."+key+"."+rand.Text()+draftSuffix)
}

// A cacheListing is a cache folder at one moment.
type cacheListing struct {
	folder string
	// now is when this submitter last wrote there. Ages are measured on the storage's clock, which may not be ours.
	now, swept time.Time
	entries    map[string]*cacheEntry
	// litter expires by its own age: drafts, surveys and notices.
	litter []storage.Info
}

type cacheEntry struct {
	// used is zero without a marker, and noticed without a notice of expiry.
	used, noticed time.Time
}

// listCache tells the time by a file that has just been written there, or else by the latest.
func listCache(ctx context.Context, store *storage.Store, folder, written string) (*cacheListing, error) {
	infos, err := store.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	listing := &cacheListing{folder: folder, entries: map[string]*cacheEntry{}}
	for _, info := range infos {
		listing.now = later(listing.now, info.ModTime)
		name := info.Name()
		match := keyedName.FindStringSubmatch(name)
		switch {
		case name == sweptFile:
			listing.swept = info.ModTime
		case draftName.MatchString(name), match != nil && match[2] == surveySuffix:
			listing.litter = append(listing.litter, info)
		case match == nil:
		case match[2] == "":
			listing.entry(match[1])
		case match[2] == usedSuffix:
			listing.entry(match[1]).used = info.ModTime
		case strings.HasPrefix(match[2], expiringSuffix):
			entry := listing.entry(match[1])
			entry.noticed = later(entry.noticed, info.ModTime)
			listing.litter = append(listing.litter, info)
		}
	}
	if index := slices.IndexFunc(infos, func(info storage.Info) bool { return info.Path == written }); index >= 0 {
		listing.now = infos[index].ModTime
	}
	return listing, nil
}

func (l *cacheListing) entry(key string) *cacheEntry {
	if l.entries[key] == nil {
		l.entries[key] = &cacheEntry{}
	}
	return l.entries[key]
}

// isContested says that an entry which has just been marked may be removed all the same.
func (l *cacheListing) isContested(key string) bool {
	entry := l.entries[key]
	return entry == nil || entry.used.IsZero() || l.now.Sub(entry.noticed) < noticeLife
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
