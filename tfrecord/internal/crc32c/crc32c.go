// Package crc32c computes CRC-32C. For a record of a few hundred bytes it is much faster than hash/crc32, which
// is its specification.
package crc32c

import "hash/crc32"

var table = crc32.MakeTable(crc32.Castagnoli)

// Sum returns the checksum of data.
func Sum(data []byte) uint32 { return sum(data) }
