// Package sidefile finds, by names and sizes alone, the files of a listing that may not be data:
// statistics, indexes, manifests and the like. It also finds a glob that leaves them out.
//
// Start reading at [Pick]. Package scan opens the files that it picks, and decides by their content.
package sidefile

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/treadle-ml/treadle/internal/data/codec"
)

// A Kind is what the names of one writer's parts have in common.
type Kind struct {
	// Stem is the letters that a name starts with. Suffix has neither a compression's nor a shard's number.
	Stem, Suffix string
	// Role is what such a name stands for, if that is not data.
	Role string
	// IsDoubtful says that a name such as stats.csv is data only if its columns are those of the data.
	IsDoubtful bool
}

var doubtfulStems = []string{
	"stats", "statistics", "summary", "describe", "index", "manifest", "metadata", "schema", "readme", "checksum",
	"checksums", "labels", "classes", "vocab", "vocabulary", "counts", "nrows", "rowcount", "totals", "mean", "means",
	"std",
}

var rolesBySuffix = map[string]string{
	".md": "documentation", ".rst": "documentation", ".html": "documentation", ".pdf": "documentation",
	".names": "documentation",
	".json":  "metadata", ".yaml": "metadata", ".yml": "metadata", ".toml": "metadata", ".xml": "metadata",
	".pb": "statistics or a schema", ".pbtxt": "statistics or a schema",
	".idx": "an index", ".index": "an index", ".tfindex": "an index", ".manifest": "a manifest",
	".crc": "a checksum", ".md5": "a checksum", ".sha1": "a checksum", ".sha256": "a checksum", ".sha512": "a checksum",
	".dvc": "a DVC pointer", ".py": "a script", ".sh": "a script", ".sql": "a script", ".ipynb": "a script",
}

// rolesByName are for names that end in .txt or in nothing. A license.csv may well be data.
var rolesByName = []struct {
	pattern *regexp.Regexp
	role    string
}{
	{regexp.MustCompile(`^(readme.*|licen[cs]e|copying|notice|changelog|citation)$`), "documentation"},
	{regexp.MustCompile(`manifest$`), "a manifest"},
	{regexp.MustCompile(`^(checksums?|(md5|sha\d+)(sums?)?)$`), "a checksum list"},
	{regexp.MustCompile(`^(index|metadata|schema|stats|statistics)$`), "metadata"},
}

// hashDigits at the start of a name make it a hash or a UUID, whose first letters are chance.
const hashDigits = 8

// KindOf returns the kind of the name at the end of a path.
func KindOf(file string) Kind {
	name := strings.ToLower(path.Base(file))
	if codec.HasSuffix(name) {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	suffix := path.Ext(name)
	kind := Kind{Stem: leadingLetters(name), Role: rolesBySuffix[suffix]}
	if start := name[:min(len(name), hashDigits)]; len(start) == hashDigits &&
		strings.Trim(start, "0123456789abcdef") == "" {
		kind.Stem = ""
	}
	if suffix != "" {
		kind.Suffix = leadingLetters(suffix[1:])
	}
	kind.IsDoubtful = slices.Contains(doubtfulStems, kind.Stem) || slices.Contains(doubtfulStems, kind.Suffix)
	if stem := strings.TrimSuffix(name, ".txt"); !strings.Contains(stem, ".") && kind.Stem != "part" {
		for _, known := range rolesByName {
			if known.pattern.MatchString(stem) {
				kind.Role = known.role
			}
		}
	}
	return kind
}

func leadingLetters(name string) string {
	return strings.TrimSuffix(name, strings.TrimLeftFunc(name, unicode.IsLetter))
}

// MayBePointer says that a file has the size of a Git LFS pointer.
func MayBePointer(size int64) bool { return size >= 126 && size <= 140 }

const (
	// maxKinds bounds the memory for names that are all different, and maxUnusual the files that are opened.
	maxKinds, maxUnusual = 1024, 8
)

// A group is the files of one kind.
type group struct {
	Kind
	files int
	bytes int64
	// largest and smallest are indexes of files that are not empty.
	largest, smallest     int
	mostBytes, leastBytes int64
}

// Pick gives the index of a file that is typical of the data, or -1 if every name has a role, and of a
// few whose names or sizes are unusual. Empty files are neither.
func Pick(count int, at func(index int) (path string, size int64)) (typical int, unusual []int) {
	groups, pointer, files := map[Kind]*group{}, -1, 0
	for i := range count {
		file, size := at(i)
		if size == 0 {
			continue
		}
		files++
		if pointer < 0 && MayBePointer(size) {
			pointer = i
		}
		kind := KindOf(file)
		if groups[kind] == nil && len(groups) >= maxKinds {
			kind.Stem = ""
		}
		if groups[kind] == nil && len(groups) < 2*maxKinds {
			groups[kind] = &group{Kind: kind, smallest: i, leastBytes: size}
		}
		if found := groups[kind]; found != nil {
			found.add(i, size)
		}
	}
	// The most usual come first.
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.doubt(), b.doubt()), cmp.Compare(b.files, a.files), cmp.Compare(b.bytes, a.bytes),
			cmp.Compare(a.largest, b.largest))
	})
	typical, usual := -1, group{}
	if len(sorted) > 0 && sorted[0].Role == "" {
		at := max(slices.IndexFunc(sorted, sorted[0].isOutweighedBy), 0)
		typical, usual = sorted[at].largest, *sorted[at]
		sorted = slices.Delete(sorted, at, at+1)
	}
	var otherStems []int
	for _, other := range slices.Backward(sorted) {
		if other.doubt() > 0 || other.Suffix != usual.Suffix {
			unusual = append(unusual, other.smallest)
		} else {
			otherStems = append(otherStems, other.smallest)
		}
	}
	// Where most of many names differ anyway, a stem does not stand out.
	if 2*usual.files >= files || files <= maxUnusual {
		unusual = append(unusual, otherStems...)
	}
	unusual = unusual[:min(len(unusual), maxUnusual)]
	if pointer >= 0 && !slices.Contains(unusual, pointer) {
		unusual = append(unusual, pointer)
	}
	return typical, unusual
}

// isOutweighedBy keeps a few small notes from being taken for the data, beside one big file or beside
// stats_2025.csv and stats_2026.csv.
func (g *group) isOutweighedBy(other *group) bool {
	const manyTimes = 100
	return other.Role == "" && (other.files > g.files && other.bytes > g.bytes || other.bytes/manyTimes > g.bytes)
}

// doubt ranks kinds by how unlikely their files are to be data.
func (k Kind) doubt() int {
	switch {
	case k.Role != "":
		return 2
	case k.IsDoubtful:
		return 1
	default:
		return 0
	}
}

func (g *group) add(index int, size int64) {
	g.files++
	g.bytes += size
	if size > g.mostBytes {
		g.largest, g.mostBytes = index, size
	}
	if size < g.leastBytes {
		g.smallest, g.leastBytes = index, size
	}
}
