package probe

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/text/plural"
)

const (
	systemCheck    check.Name = "os"
	processorCheck check.Name = "cpu"
	memoryCheck    check.Name = "memory"
	diskCheck      check.Name = "disk"

	toolTimeout = 10 * time.Second
	oldestLibc  = "2.17"
	// dockerSharedMemory is Docker's default for /dev/shm.
	dockerSharedMemory = 64 << 20
	// A NodeManager gives up on a disk that is 90% full, by default.
	fullDiskPercent, minDiskBytes = 85, 1 << 30
)

// readFile returns a file of the system, or "" if there is none to read.
func (c *checker) readFile(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(c.root, filepath.Join(path...)))
	return strings.TrimSpace(string(content))
}

// field finds the first line with this name in a file such as /proc/meminfo.
func field(content, name, separator string) string {
	for line := range strings.Lines(content) {
		if key, value, _ := strings.Cut(line, separator); strings.TrimSpace(key) == name {
			return strings.Trim(value, " \t\n\"")
		}
	}
	return ""
}

// isOlder compares the numbers with which two versions start.
func isOlder(version, than string) bool {
	numbers := func(version string) (parsed []int) {
		for part := range strings.SplitSeq(version, ".") {
			var number int
			_, _ = fmt.Sscanf(part, "%d", &number) // a part without one counts as 0
			parsed = append(parsed, number)
		}
		return parsed
	}
	return slices.Compare(numbers(version), numbers(than)) < 0
}

func (c *checker) checkSystem(ctx context.Context) check.Check {
	ctx, cancel := context.WithTimeout(ctx, toolTimeout)
	defer cancel()
	answer, _ := exec.CommandContext(ctx, "getconf", "GNU_LIBC_VERSION").Output() // not every system has it
	libc := strings.TrimSpace(strings.TrimPrefix(string(answer), "glibc"))
	name := cmp.Or(field(c.readFile("etc/os-release"), "PRETTY_NAME", "="), c.readFile("etc/system-release"),
		"an unknown distribution")
	kernel := c.readFile("proc/sys/kernel/osrelease")
	c.addFact("os.name", name)
	c.addFact("os.kernel", kernel)
	c.addFact("os.glibc", libc)
	c.addFact("os.uid", strconv.Itoa(os.Getuid()))
	c.addFact("os.limits", c.readFile("proc/self/limits"))
	c.addFact("os.cgroups", c.readFile("proc/self/cgroup"))
	c.addFact("os.load", c.readFile("proc/loadavg"))
	c.addInterfaceFacts()

	found := fmt.Sprintf("%s, Linux %s, %s, glibc %s", name, kernel, runtime.GOARCH, cmp.Or(libc, "unknown"))
	if _, err := exec.LookPath("bash"); err != nil {
		return systemCheck.Failf("%s; there is no bash on the PATH", found).
			WithFix("Install bash, under which every task's command runs.")
	}
	if libc != "" && isOlder(libc, oldestLibc) {
		return systemCheck.Failf("%s", found).
			WithFix("Treadle's libraries need glibc " + oldestLibc + ". Upgrade the node, or run tasks in Docker.")
	}
	return systemCheck.Passf("%s", found)
}

func (c *checker) addInterfaceFacts() {
	interfaces, _ := net.Interfaces() // they are only for the archive
	for _, each := range interfaces {
		addresses, _ := each.Addrs()
		description := fmt.Sprintf("%v, MTU %d, %s", addresses, each.MTU, each.Flags)
		if speed, err := strconv.Atoi(c.readFile("sys/class/net", each.Name, "speed")); err == nil && speed > 0 {
			description += fmt.Sprintf(", %d Mb/s", speed)
		}
		c.addFact("network."+each.Name, description)
	}
}

func (c *checker) checkProcessors() check.Check {
	info := c.readFile("proc/cpuinfo")
	model := cmp.Or(field(info, "model name", ":"), runtime.GOARCH)
	flags := strings.Fields(field(info, "flags", ":"))
	c.addFact("cpu.model", model)
	c.addFact("cpu.flags", cmp.Or(strings.Join(flags, " "), field(info, "Features", ":")))
	found := fmt.Sprintf("%s of %s", plural.Count(runtime.NumCPU(), "core"), model)
	for _, extension := range []string{"avx512f", "avx2", "avx"} {
		if slices.Contains(flags, extension) {
			found += ", with " + strings.ToUpper(extension)
			break
		}
	}
	if offered := c.config.Offered.VCores; offered > 0 {
		found += "; YARN offers " + plural.Count(offered, "vcore")
	}
	if len(flags) > 0 && !slices.Contains(flags, "avx") { // only x86 has that line
		return c.warnUnlessTensorFlow(processorCheck.Failf("%s; it lacks AVX", found)).
			WithFix("TensorFlow's own builds need AVX. In a virtual machine, pass the host's CPU through.")
	}
	return processorCheck.Passf("%s", found)
}

func (c *checker) checkMemory() check.Check {
	info := c.readFile("proc/meminfo")
	c.addFact("memory.info", info)
	amount := func(name string) int64 {
		text := strings.TrimSuffix(field(info, name, ":"), " kB")
		kilobytes, _ := strconv.ParseInt(text, 10, 64) // 0 stands for unknown
		return kilobytes << 10
	}
	total, offered := amount("MemTotal"), c.config.Offered.MemoryMB<<20
	found := fmt.Sprintf("%s, of which %s is available",
		humanize.IBytes(uint64(total)), humanize.IBytes(uint64(amount("MemAvailable"))))
	if offered > 0 {
		found += "; YARN offers " + humanize.IBytes(uint64(offered))
	}
	ring, err := unix.MemfdCreate("treadle-probe", unix.MFD_CLOEXEC)
	if err != nil {
		return memoryCheck.Failf("%s; memfd_create: %v", found, err).
			WithFix("The feed's shared memory needs that call, which is in Linux 3.17. " +
				"Upgrade the kernel, or allow it in the seccomp profile.")
	}
	_ = unix.Close(ring) // it holds no data
	shared, _, err := diskSpace(filepath.Join(c.root, "dev/shm"))
	if err == nil {
		c.addFact("memory.shm", humanize.IBytes(uint64(shared)))
	}
	switch {
	case total > 0 && offered > total:
		return memoryCheck.Warnf("%s", found).
			WithFix("When the node fills up, the kernel will kill tasks. Lower yarn.nodemanager.resource.memory-mb.")
	case err == nil && shared <= dockerSharedMemory && c.config.Offered.GPUs > 0:
		return memoryCheck.Warnf("%s; /dev/shm has only %s", found, humanize.IBytes(uint64(shared))).
			WithFix("NCCL needs more between a node's GPUs. Enlarge /dev/shm, or set NCCL_SHM_DISABLE=1.")
	}
	return memoryCheck.Passf("%s", found)
}

func diskSpace(folder string) (total, free int64, _ error) {
	var system unix.Statfs_t
	err := unix.Statfs(folder, &system)
	return int64(system.Blocks) * system.Bsize, int64(system.Bavail) * system.Bsize, err
}

// checkDisks looks at each disk that YARN may give a task, and reports the fullest.
func (c *checker) checkDisks() check.Check {
	const fix = "Free some space, or mend the disk. It holds tasks' environments and files " +
		"(yarn.nodemanager.local-dirs, or TMPDIR with --local)."
	folders := []string{c.workDir}
	if listed := c.variable("LOCAL_DIRS"); listed != "" && !c.manifest.Local {
		folders = strings.Split(listed, ",")
	}
	var fullest check.Check
	mostPercent := int64(-1)
	for _, folder := range folders {
		total, free, err := diskSpace(folder)
		if err == nil {
			err = tryWriting(folder)
		}
		if err != nil {
			return diskCheck.Failf("cannot write in %s: %v", folder, err).WithFix(fix)
		}
		percent := 100 - free*100/max(total, 1)
		found := fmt.Sprintf("%s free of %s", humanize.IBytes(uint64(free)), humanize.IBytes(uint64(total)))
		c.addFact("disk."+folder, found)
		if len(folders) > 1 {
			found += fmt.Sprintf(" on the fullest of %d disks", len(folders))
		}
		if free < minDiskBytes {
			return diskCheck.Warnf("only %s, at %s", found, folder).WithFix(fix)
		}
		if percent <= mostPercent {
			continue
		}
		mostPercent = percent
		fullest = diskCheck.Passf("%s", found)
		if percent >= fullDiskPercent && !c.manifest.Local {
			fullest = diskCheck.Warnf("%s; by default YARN stops using a disk that is 90%% full", found).WithFix(fix)
		}
	}
	return fullest
}

func tryWriting(folder string) error {
	file, err := os.CreateTemp(folder, "treadle-probe-")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return cmp.Or(err, file.Sync(), file.Close(), os.Remove(file.Name()))
}
