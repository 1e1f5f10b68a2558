//go:build !amd64

package crc32c

import "hash/crc32"

func sum(data []byte) uint32 { return crc32.Checksum(data, table) }
