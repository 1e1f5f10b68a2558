package submit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/jobspec"
	"github.com/treadle-ml/treadle/internal/staging"
)

func findInputs(flags *jobspec.Flags) (inputs staging.Inputs, err error) {
	if inputs.Source, err = localInput("src_dir", flags.SrcDir, true, ".zip"); err != nil {
		return inputs, err
	}
	if inputs.Venv, err = localInput("python_venv", flags.PythonVenv, false, ".zip", ".tar.gz", ".tgz"); err != nil {
		return inputs, err
	}
	if inputs.Binary, err = os.Executable(); err != nil {
		return inputs, err
	}
	inputs.Package, err = findPackage(inputs.Binary)
	return inputs, err
}

func localInput(flag, name string, mayBeFolder bool, suffixes ...string) (string, error) {
	if name = strings.TrimPrefix(name, "file://"); name == "" {
		return "", nil
	}
	if strings.Contains(name, "://") {
		return "", jobspec.Usagef("--%s must be on this machine, not %s", flag, name)
	}
	info, err := os.Stat(name)
	if err != nil {
		return "", jobspec.Usagef("--%s: %w", flag, err)
	}
	isArchive := slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
	if info.IsDir() && mayBeFolder || !info.IsDir() && isArchive {
		return name, nil
	}
	wanted := "a " + strings.Join(suffixes, " or ") + " file"
	if mayBeFolder {
		wanted = "a folder or " + wanted
	}
	return "", jobspec.Usagef("--%s must be %s, which %s is not", flag, wanted, name)
}

// findPackage finds the Python package beside the binary, as a checkout or the jar has it, or
// around it, as a wheel does.
func findPackage(binary string) (string, error) {
	root := filepath.Dir(filepath.Dir(binary))
	beside := filepath.Join(root, "python", "treadle")
	for _, folder := range []string{beside, root} {
		if _, err := os.Stat(filepath.Join(folder, "lib", "libtreadle_client.so")); err == nil {
			return folder, nil
		}
	}
	return "", fmt.Errorf("the Python package is not built in %s; run `make setup`, and link to the treadle command rather than copying it", beside)
}
