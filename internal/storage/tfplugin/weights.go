package tfplugin

import (
	"encoding/binary"
	"errors"
	"strings"
)

// Keras 3 saves weights to a local file, and copies that even if an exception has cut the save short.
// The superblock at the start of an HDF5 file gives such a copy away.
const (
	hdf5Signature   = "\x89HDF\r\n\x1a\n"
	superblockBytes = 56
)

var errUnfinishedWeights = errors.New(
	"these weights are incomplete, as after an interrupted save, so the path is left as it was")

// checkWeights looks at Keras 3's files alone, since old HDF5 libraries leave a closed file marked as open.
func (w *writer) checkWeights() error {
	if !w.grows && strings.HasSuffix(w.name, ".weights.h5") && (w.written > 0 || w.replaces) &&
		isUnfinishedHDF5(w.head, w.written) {
		return errUnfinishedWeights
	}
	// A .keras file is written in one call, which an interrupt can only come before.
	if w.replaces && w.written == 0 && strings.HasSuffix(w.name, ".keras") {
		return errUnfinishedWeights
	}
	return nil
}

func isUnfinishedHDF5(head []byte, size int64) bool {
	if !strings.HasPrefix(hdf5Signature, string(head[:min(len(head), len(hdf5Signature))])) {
		return false
	}
	if len(head) < superblockBytes {
		return true
	}
	var widthAt, flagsAt, endAt int
	switch version := head[len(hdf5Signature)]; version {
	case 0, 1:
		widthAt, flagsAt, endAt = 13, 20, 40+4*int(version)
	case 2, 3:
		widthAt, flagsAt, endAt = 9, 11, 28
	default:
		return false
	}
	const openForWriting = 1
	return head[flagsAt]&openForWriting != 0 ||
		head[widthAt] == 8 && binary.LittleEndian.Uint64(head[endAt:]) > uint64(size)
}
