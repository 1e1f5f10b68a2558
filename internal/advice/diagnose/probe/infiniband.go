package probe

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
)

const infiniBandCheck check.Name = "infiniband"

// checkInfiniBand also covers RoCE. It reads what the kernel says, and sends nothing.
func (c *checker) checkInfiniBand() check.Check {
	ports, _ := filepath.Glob(filepath.Join(c.root, "sys/class/infiniband/*/ports/*")) // the pattern is well formed
	if len(ports) == 0 {
		return infiniBandCheck.Skipf("there is no adapter")
	}
	var descriptions []string
	active := 0
	for _, port := range ports {
		port = strings.TrimPrefix(port, c.root)
		_, state, _ := strings.Cut(c.readFile(port, "state"), ": ") // as in "4: ACTIVE"
		description := fmt.Sprintf("%s port %s is %s",
			filepath.Base(filepath.Dir(filepath.Dir(port))), filepath.Base(port), strings.ToLower(state))
		if state == "ACTIVE" {
			active++
			description += fmt.Sprintf(" (%s, %s)", c.readFile(port, "link_layer"), c.readFile(port, "rate"))
		}
		descriptions = append(descriptions, description)
	}
	found := strings.Join(descriptions, ", ")
	if active == 0 {
		return infiniBandCheck.Warnf("%s", found).
			WithFix("NCCL will fall back to TCP. Check the cable and the subnet manager; `ibstat` shows the port.")
	}
	if !c.mayUseVerbs() {
		return infiniBandCheck.Warnf("%s; a task may open no /dev/infiniband/uverbs*", found).
			WithFix("NCCL will fall back to TCP. " +
				"Load ib_uverbs, and let YARN's containers read and write those devices.")
	}
	for line := range strings.Lines(c.readFile("proc/self/limits")) {
		rest, isLimit := strings.CutPrefix(line, "Max locked memory")
		if isLimit && !strings.HasPrefix(strings.TrimSpace(rest), "unlimited") {
			limit, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			return infiniBandCheck.Warnf("%s; a task may lock only %s bytes", found, limit).
				WithFix("RDMA locks its buffers. " +
					"Start the NodeManager with `ulimit -l unlimited`, or LimitMEMLOCK=infinity under systemd.")
		}
	}
	return infiniBandCheck.Passf("%s", found)
}

func (c *checker) mayUseVerbs() bool {
	devices, _ := filepath.Glob(filepath.Join(c.root, "dev/infiniband/uverbs*")) // the pattern is well formed
	for _, device := range devices {
		if unix.Access(device, unix.R_OK|unix.W_OK) == nil {
			return true
		}
	}
	return false
}
