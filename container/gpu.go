package container

import (
	"os"
	"path/filepath"
	"regexp"
)

var gpuDevice = regexp.MustCompile(`^nvidia[0-9]+$`)

// countGPUs counts the devices that this container can open. Where YARN isolates GPUs, that is
// the ones granted to it.
func countGPUs(deviceDir string) (count int) {
	entries, _ := os.ReadDir(deviceDir) // without a listing there are none to count
	for _, entry := range entries {
		if !gpuDevice.MatchString(entry.Name()) {
			continue
		}
		if device, err := os.Open(filepath.Join(deviceDir, entry.Name())); err == nil {
			_ = device.Close() // it was not even read
			count++
		}
	}
	return count
}
