//go:build !amd64

package unsnap

import "github.com/klauspost/compress/snappy"

// Decode fills plain from a block that has exactly its size.
func Decode(plain, block []byte) error {
	if size, err := snappy.DecodedLen(block); err != nil || size != len(plain) {
		return errCorrupt
	}
	_, err := snappy.Decode(plain, block)
	return err
}

func decodeBulk(_ []byte, written int, _ []byte) (_, read int) { return written, 0 }
