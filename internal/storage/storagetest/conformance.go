// Package storagetest has the conformance test that every storage back end must pass, and helpers for other tests of
// storage. Start reading at [Run].
package storagetest

import (
	"testing"

	"github.com/treadle-ml/treadle/internal/storage"
)

// Run checks a back end in the empty folder root. It calls newStore for each store that it needs, and closes them.
// The back end's servers must be on loopback.
func Run(t *testing.T, newStore func() *storage.Store, root string) {
	store := OnLoopback(t, newStore())
	checkFiles(t, store, root)
	checkFolders(t, store, root)
	checkPins(t, store, storage.Join(root, "pinned"))
	checkRanges(t, store, storage.Join(root, "ranges"))
	checkRenames(t, store, storage.Join(root, "renames"))
	checkWatching(t, store, storage.Join(root, "watched"))
	if !storage.IsLocal(root) {
		checkFaults(t, store, newStore, root)
		checkRangeTraffic(t, store, newStore, storage.Join(root, "traffic"))
	}
}
