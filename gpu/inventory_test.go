package gpu

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnInventoryShowsCardsThatNoToolCanList(t *testing.T) {
	sysfs := t.TempDir()
	for name, content := range map[string]string{
		"module/nvidia/version":    "550.54.15\n",
		"bus/pci/devices/a/vendor": "0x10de\n", "bus/pci/devices/a/class": "0x030200\n",
		"bus/pci/devices/b/vendor": "0x10de\n", "bus/pci/devices/b/class": "0x040300\n", // the card's sound device
		"bus/pci/devices/c/vendor": "0x8086\n", "bus/pci/devices/c/class": "0x030000\n",
	} {
		path := filepath.Join(sysfs, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	broken := newQuerier(Tools{SMI: script(t, smiName, "echo 'version mismatch'; exit 18")}, []string{})
	found, err := takeInventory(t.Context(), broken, deviceFiles{isolated: 1}, sysfs)
	expectError(t, err, "version mismatch")
	if found.Driver != "550.54.15" || found.Cards != 1 || !found.Isolated || found.Devices != nil {
		t.Errorf("got %+v", found)
	}

	found, err = takeInventory(t.Context(), newQuerier(Tools{SMI: script(t, smiName, oneCardXML)}, []string{}),
		deviceFiles{usable: 1}, sysfs)
	if err != nil || found.Isolated || len(found.Devices) != 1 {
		t.Errorf("got %+v, %v", found, err)
	}
}
