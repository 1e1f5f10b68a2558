//go:build !purego

package inflate

import "golang.org/x/sys/cpu"

var fastestBulkLoop = func() bulkLoop {
	if cpu.X86.HasBMI2 && cpu.X86.HasSSSE3 {
		return bmi2BulkLoop
	}
	return portableBulkLoop
}()

//go:noescape
func bmi2BulkLoop(block *codes, past *history, in []byte, position int, out []byte, n int) (newPosition, newN int)

// A repeat says how to write a match that is less than a register's width from its source.
type repeat struct { //nolint:unused // the assembly reads it
	// shuffle fills a register with the source, over and over.
	shuffle [wideBytes]byte
	// stride is how much of that register is whole repeats.
	stride int
}

var repeats = func() (byDistance [wideBytes]repeat) { //nolint:unused // the assembly reads it
	for distance := 1; distance < wideBytes; distance++ {
		for i := range wideBytes {
			byDistance[distance].shuffle[i] = byte(i % distance)
		}
		byDistance[distance].stride = wideBytes - wideBytes%distance
	}
	return byDistance
}()
