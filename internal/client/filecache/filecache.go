// Package filecache names the entries of the cache of staged files, and removes those that jobs no longer use, together
// with the staging folders of dead jobs. Package staging fills the cache. Start reading at [Sweeper.Sweep].
//
//	<treadle.staging.dir>/cache/
//	    <key>/<name>          an entry, shared by the owner's jobs. It is never replaced or touched,
//	                          because YARN fails a job whose file has a new mtime.
//	    <key>.used            the entry's marker, which each job that uses the entry rewrites
//	    <key>.expiring-<any>  a notice that a sweep may be about to remove the entry
//	    <key>.survey          the metadata of one version of a source, such as what an archive holds
//	    .<key>.<any>.tmp      a draft, which is renamed when it is complete
//	    treadle-swept         rewritten by each sweep
//
// A key is "treadle-" and a hash. The folder may hold other programs' files too, which are left alone.
//
// Submissions and sweeps take no lock. Each side writes first and reads second, so at least one of them sees the other,
// and gives way:
//
//	a submission                             a sweep
//	1. writes its manifest and markers       1. writes a notice for each idle entry
//	2. lists the cache                       2. reads all manifests, and the marker again
//	3. if the entry has a notice, uploads    3. if either shows a use, keeps the entry,
//	   a copy to its own folder instead         and otherwise removes it
//	                                         4. removes its notices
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

// These suffixes follow a key in the names of a cache's files.
const (
	// MarkerSuffix names the file whose time says when an entry was last used.
	MarkerSuffix = ".used"
	// MetadataSuffix names the file that keeps what reading a source has shown.
	MetadataSuffix = ".survey"
	noticeSuffix   = ".expiring-"
	draftSuffix    = ".tmp"
)

const sweptFile = keyPrefix + "swept"

const keyPattern = keyPrefix + `[0-9a-f]{32}`

var (
	keyedName = regexp.MustCompile(`^(` + keyPattern + `)(.*)$`)
	// draftName matches the drafts of NewDraft and those of package storage. Both start with the final name.
	draftName = regexp.MustCompile(
		`^\.(` + keyPattern + `|` + sweptFile + `)\..+` + regexp.QuoteMeta(draftSuffix) + `$`)
)

// Key returns the key for a hash of 32 hexadecimal digits.
func Key(hash string) string { return keyPrefix + hash }

// NewDraft returns an unused path in a cache, at which an entry can be built or removed out of sight.
func NewDraft(cache, key string) string {
	return storage.Join(cache, "."+key+"."+rand.Text()+draftSuffix)
}

// A Listing is the content of a cache folder at one moment.
type Listing struct {
	folder string
	// now is when this submitter last wrote there. Ages are measured on the storage's clock, which may not be ours.
	now time.Time
	// swept is when the last sweep began.
	swept   time.Time
	entries map[string]*entryTimes
	// looseFiles are the drafts, metadata and notices, each of which expires by its own age.
	looseFiles []storage.Info
}

type entryTimes struct {
	// used is the time of the entry's marker, and noticed that of its latest notice. Each is zero if there is no such
	// file.
	used, noticed time.Time
}

// List reads a cache folder. Written is a file that has just been written there, whose time is taken as the present.
// Without that file, the time of the newest one is taken.
func List(ctx context.Context, store *storage.Store, folder, written string) (*Listing, error) {
	infos, err := store.List(ctx, folder)
	if err != nil {
		return nil, err
	}
	listing := &Listing{folder: folder, entries: map[string]*entryTimes{}}
	for _, info := range infos {
		listing.now = later(listing.now, info.ModTime)
		name := info.Name()
		match := keyedName.FindStringSubmatch(name)
		switch {
		case name == sweptFile:
			listing.swept = info.ModTime
		case draftName.MatchString(name), match != nil && match[2] == MetadataSuffix:
			listing.looseFiles = append(listing.looseFiles, info)
		case match == nil:
		case match[2] == "":
			listing.entry(match[1])
		case match[2] == MarkerSuffix:
			listing.entry(match[1]).used = info.ModTime
		case strings.HasPrefix(match[2], noticeSuffix):
			entry := listing.entry(match[1])
			entry.noticed = later(entry.noticed, info.ModTime)
			listing.looseFiles = append(listing.looseFiles, info)
		}
	}
	if index := slices.IndexFunc(infos, func(info storage.Info) bool { return info.Path == written }); index >= 0 {
		listing.now = infos[index].ModTime
	}
	return listing, nil
}

func (l *Listing) entry(key string) *entryTimes {
	if l.entries[key] == nil {
		l.entries[key] = &entryTimes{}
	}
	return l.entries[key]
}

// IsContested says that a sweep may remove an entry even though its marker has just been written.
func (l *Listing) IsContested(key string) bool {
	entry := l.entries[key]
	return entry == nil || entry.used.IsZero() || l.now.Sub(entry.noticed) < noticeLife
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
