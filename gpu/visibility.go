package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var cardFile = regexp.MustCompile(`^nvidia[0-9]+$`)

// deviceFiles counts the cards' files in /dev.
type deviceFiles struct {
	usable    int
	isolated  int // by a devices cgroup
	forbidden int // by their mode
}

// checkAccess does not open the file, since that would wake a card, which can take seconds.
func checkAccess(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

func countDeviceFiles(folder string, access func(path string) error) (files deviceFiles) {
	entries, _ := os.ReadDir(folder) // without a listing there are none to count
	for _, entry := range entries {
		if !cardFile.MatchString(entry.Name()) {
			continue
		}
		switch err := access(filepath.Join(folder, entry.Name())); {
		case err == nil:
			files.usable++
		case errors.Is(err, unix.EPERM):
			files.isolated++
		default:
			files.forbidden++
		}
	}
	return files
}

// isolates reports whether a cgroup or Docker limits this container to its own devices. If more are
// reachable than it asked for, the limit is on the whole NodeManager, whose containers must still share.
func isolates(files deviceFiles, environ []string, reachable, asked int) bool {
	list, _ := variable(environ, "NVIDIA_VISIBLE_DEVICES")
	byDocker := !slices.Contains([]string{"", "all", "none", "void"}, list)
	return (files.isolated > 0 || byDocker) && reachable <= asked
}

// selectVisible applies a CUDA_VISIBLE_DEVICES: indexes and beginnings of UUIDs, up to the first
// entry that names nothing or is ambiguous.
func selectVisible(found []reading, list string) (visible []reading) {
	for entry := range strings.SplitSeq(list, ",") {
		named := devicesNamed(found, strings.TrimSpace(entry))
		if len(named) == 0 {
			break
		}
		for _, device := range named {
			if !slices.Contains(visible, device) {
				visible = append(visible, device)
			}
		}
	}
	return visible
}

func devicesNamed(found []reading, entry string) (named []reading) {
	index, notIndex := strconv.Atoi(entry)
	for _, device := range found {
		switch {
		case notIndex == nil && device.Index == index,
			strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(device.Card, entry):
			if len(named) > 0 && named[0].Card != device.Card {
				return nil
			}
			named = append(named, device)
		case strings.HasPrefix(entry, "MIG-") && strings.HasPrefix(device.UUID, entry):
			if len(named) > 0 {
				return nil
			}
			named = append(named, device)
		}
	}
	return named
}

func variable(environ []string, name string) (value string, set bool) {
	for _, entry := range slices.Backward(environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}
