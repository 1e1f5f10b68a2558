package staging

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/treadle-ml/treadle/internal/job/archive"
)

// findBundle lists Treadle's own files. In a checkout and in the jar, the Python package is beside the binary's
// folder. In a wheel, the package contains that folder.
func findBundle(binary string) ([]archive.Tree, error) {
	root := filepath.Dir(filepath.Dir(binary))
	beside := filepath.Join(root, "python", "treadle")
	for _, folder := range []string{beside, root} {
		if !exists(filepath.Join(folder, "lib", "libtreadle_client.so")) {
			continue
		}
		// A wheel has the binaries inside the package, and they need not travel twice.
		trees := []archive.Tree{
			{Name: "bin/treadle", Path: binary},
			{Name: "python/treadle", Path: folder, Except: []string{filepath.Dir(binary)}},
		}
		for _, optional := range []archive.Tree{
			{Name: "bin/treadle-nvml", Path: filepath.Join(filepath.Dir(binary), "treadle-nvml")},
			{Name: "python/sitecustomize.py", Path: filepath.Join(folder, "_sitecustomize.py")},
		} {
			if exists(optional.Path) {
				trees = append(trees, optional)
			}
		}
		return trees, nil
	}
	return nil, fmt.Errorf("the Python package is not built in %s; "+
		"run `make setup`, and link to the treadle command rather than copying it", beside)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
