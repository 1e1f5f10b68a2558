package gpu

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// An Inventory is what this process can find of its node's GPUs, whoever holds them.
type Inventory struct {
	// Driver is the version of NVIDIA's kernel module, or empty if that is not loaded.
	Driver string
	// Cards counts the NVIDIA cards on the PCI bus, which needs no driver.
	Cards int
	// Isolated says that a devices cgroup or Docker may keep some cards from this process.
	Isolated bool
	Devices  []Sample
}

// TakeInventory reserves nothing. Its error is why no tool could list the devices, and the other
// fields are good even then. Environ is as in a [Request].
func TakeInventory(ctx context.Context, tools Tools, environ []string) (Inventory, error) {
	return takeInventory(ctx, newQuerier(tools, environ), countDeviceFiles("/dev", checkAccess), "/sys")
}

func takeInventory(ctx context.Context, querier *querier, files deviceFiles, sysfs string) (Inventory, error) {
	attribute := func(path ...string) string {
		content, _ := os.ReadFile(filepath.Join(path...)) // what is not there has no attributes
		return strings.TrimSpace(string(content))
	}
	inventory := Inventory{
		Driver: attribute(sysfs, "module/nvidia/version"), Isolated: isolates(files, querier.environ, 0, 0),
	}
	const nvidia, displayClass = "0x10de", "0x03"
	slots, _ := filepath.Glob(filepath.Join(sysfs, "bus/pci/devices/*")) // the pattern is well formed
	for _, slot := range slots {
		if attribute(slot, "vendor") == nvidia && strings.HasPrefix(attribute(slot, "class"), displayClass) {
			inventory.Cards++
		}
	}
	found, err := querier.query(ctx)
	for _, device := range found {
		inventory.Devices = append(inventory.Devices, device.Sample)
	}
	return inventory, err
}
