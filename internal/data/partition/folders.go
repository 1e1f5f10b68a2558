// Package partition gives the columns that key=value folders stand for, as Hive and Spark write them.
// It knows no file format.
//
// Start reading at [Table], which finds a file's folders and infers their columns. A [Binding] then writes one
// file's values into each of its rows. A table with a filter also says which folders need not be listed (filter.go).
package partition

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/treadle-ml/treadle/internal/storage"
)

const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// A Folder is one key=value folder above a file.
type Folder struct {
	// Name is as it is stored, and is empty for a key that only other files have a folder for.
	Name string
	// Key and Value are unescaped. An empty value is null.
	Key, Value string
	// IsNamed says that the user's path spells the folder out. Otherwise a listing has found it.
	IsNamed bool
	// isCommon says that every one of the user's paths spells it out.
	isCommon bool
}

// A Table is the paths of one input: files, folders or globs.
type Table struct {
	paths  []string
	filter [][]condition

	once sync.Once
	// prefixes counts, for each folder, the paths that spell it out.
	prefixes map[string]int

	mu sync.Mutex
	// pruned has the values of the folders that the filter has left out, and lastPruned names the greatest of them.
	pruned     []Column
	lastPruned string
}

// NewTable returns the table of some paths. It costs nothing until a file turns out to have a key=value folder.
func NewTable(paths []string) *Table { return &Table{paths: paths} }

// Folders gives a file's key=value folders, outermost first. They are those below the folder that
// a path spells out, and any that it ends in. So /runs/lr=0.1/data has none, and /table/dt=1 has one.
func (t *Table) Folders(file string) ([]Folder, error) {
	if !strings.Contains(file, "=") {
		return nil, nil
	}
	t.once.Do(t.countPrefixes)
	var folders []Folder
	for at := parent(withinSystem(file)); at != ""; at = parent(at) {
		folder, isPartition := parseFolder(at[len(parent(at))+1:])
		folder.IsNamed = t.prefixes[at] > 0
		folder.isCommon = t.prefixes[at] == len(t.paths)
		if folder.IsNamed && !isPartition {
			break
		}
		inner := slices.IndexFunc(folders, func(other Folder) bool { return other.Key == folder.Key })
		switch {
		case !isPartition:
		case inner < 0:
			folders = append(folders, folder)
		case folders[inner].Value != folder.Value && !folder.IsNamed:
			return nil, fmt.Errorf("its folders %s and %s give one column two values; "+
				"rename one, or give the outer folder as the path", folder.Name, folders[inner].Name)
		}
	}
	slices.Reverse(folders)
	return folders, nil
}

// countPrefixes treats a glob like any other path. The prefixes that have a wildcard then match no file's folder.
func (t *Table) countPrefixes() {
	t.prefixes = map[string]int{}
	for _, path := range t.paths {
		for at := withinSystem(path); at != ""; at = parent(at) {
			t.prefixes[at]++
		}
	}
}

// withinSystem drops the scheme and the host, which a path and its listing may spell differently.
func withinSystem(path string) string {
	_, rest, _ := strings.Cut(storage.URL(storage.Join(path)), "://")
	_, rest, _ = strings.Cut(rest, "/")
	return "/" + rest
}

func parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 0)] }

func parseFolder(name string) (_ Folder, isPartition bool) {
	key, value, hasSign := strings.Cut(name, "=")
	if value == hiveNull {
		value = ""
	}
	folder := Folder{Name: name, Key: strings.ToValidUTF8(unescape(key), "?"), Value: unescape(value)}
	return folder, hasSign && key != ""
}

// unescape undoes %XX escapes. Unlike in a URL, a % that starts no escape is kept, as Hive and Spark keep it.
func unescape(text string) string {
	var plain []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if decoded, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				plain = append(plain, decoded[0])
				i += 2
				continue
			}
		}
		plain = append(plain, text[i])
	}
	return string(plain)
}

// WithKeys adds a stand-in for each key that a file has no folder for.
func WithKeys(folders []Folder, keys []string) []Folder {
	for _, key := range keys {
		if !slices.ContainsFunc(folders, func(folder Folder) bool { return strings.EqualFold(folder.Key, key) }) {
			folders = append(folders, Folder{Key: key})
		}
	}
	return folders
}
