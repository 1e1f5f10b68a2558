//go:build !amd64

package unsnap

const hasBulk = false

func decodeBulk(_ []byte, written int, _ []byte) (_, read int) { return written, 0 }
