package unit

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/text/plural"
)

// Stored positions depend on these, and on how files are hashed.
const (
	digestBuckets   = 64
	orderMultiplier = 0x01000193
	// maxNameBytes bounds the names that a digest keeps.
	maxNameBytes = 4 << 10
)

// A Digest stands for the paths, sizes and times of a listing's files. It is small whatever their number, and yet it
// can usually name a file that has changed.
//
// Files fall into buckets by their paths. A bucket has the sum of its files' hashes, and the sum of those hashes times
// the hashes of their paths. If one of its files changes, the two differences give away the hash of its path.
type Digest struct {
	Files int `json:"files"`
	// Sums has the two sums of each bucket, as little-endian 64-bit numbers.
	Sums []byte `json:"sums"`
	// Order is a hash of the paths in their order, which the sums do not depend on.
	Order uint32 `json:"order"`
	// Names has the last part of each path, if they are few, since the sums cannot name a file that has gone.
	Names []string `json:"names,omitempty"`
}

// hashesOf leaves out the fingerprint and the fraction of a second, which a faithful copy does not keep.
func hashesOf(file Unit) (ofPath, ofVersion uint64) {
	text := []byte(strings.Join(append([]string{file.Path}, file.Joined...), "\x00"))
	sum := sha256.Sum256(text)
	text = append(text[:0], sum[:8]...)
	ofPath = binary.LittleEndian.Uint64(text)
	for _, version := range file.Versions {
		text = binary.LittleEndian.AppendUint64(text, uint64(version.Size))
		text = binary.LittleEndian.AppendUint64(text, uint64(version.Time/int64(time.Second)))
	}
	sum = sha256.Sum256(text)
	return ofPath, binary.LittleEndian.Uint64(sum[:])
}

func digestOf(files Sequence) Digest {
	var sums [2 * digestBuckets]uint64
	digest, nameBytes := Digest{Files: files.Len()}, 0
	for i := range files.Len() {
		file := files.At(i)
		ofPath, ofVersion := hashesOf(file)
		sums[ofPath%digestBuckets*2] += ofVersion
		sums[ofPath%digestBuckets*2+1] += ofVersion * ofPath
		digest.Order = digest.Order*orderMultiplier + uint32(ofPath)
		if nameBytes <= maxNameBytes {
			digest.Names = append(digest.Names, nameOf(file))
			nameBytes += len(nameOf(file))
		}
	}
	if nameBytes > maxNameBytes {
		digest.Names = nil
	}
	for _, sum := range sums {
		digest.Sums = binary.LittleEndian.AppendUint64(digest.Sums, sum)
	}
	return digest
}

// nameOf gives a name that JSON does not change.
func nameOf(file Unit) string { return strings.ToValidUTF8(path.Base(file.Path), "?") }

// Difference says how a listing differs from the one that the digest was made of, or returns "".
func (d Digest) Difference(now *Listing) string {
	current := now.Digest()
	switch {
	case len(d.Sums) != len(current.Sums):
		return "its digest of the files is damaged"
	case slices.Equal(d.Sums, current.Sums) && d.Order == current.Order:
		return ""
	case slices.Equal(d.Sums, current.Sums):
		return "the same files are given in another order"
	}
	change := func(index uint64) uint64 {
		return binary.LittleEndian.Uint64(current.Sums[8*index:]) - binary.LittleEndian.Uint64(d.Sums[8*index:])
	}
	names := map[string]bool{}
	for i := range now.Len() {
		file := now.At(i)
		ofPath, ofVersion := hashesOf(file)
		bucket := ofPath % digestBuckets * 2
		switch {
		case change(bucket) == 0 || change(bucket)*ofPath != change(bucket+1):
		case change(bucket) == ofVersion:
			return file.Path + " is not among the files that were read then"
		default:
			return strings.Join(append([]string{file.Path}, file.Joined...), " or ") + " has changed its size or time"
		}
		if d.Names != nil {
			names[nameOf(file)] = true
		}
	}
	if at := slices.IndexFunc(d.Names, func(name string) bool { return !names[name] }); at >= 0 {
		return d.Names[at] + " is no longer among the files"
	}
	return fmt.Sprintf("files have changed or gone: there were %s, and there are now %d, from %s on",
		plural.Count(d.Files, "file"), now.Len(), now.At(0).Path)
}
