//go:build !amd64

package blockio

func computeSideBySide(_, _ []byte) (chunks int) { return 0 }
