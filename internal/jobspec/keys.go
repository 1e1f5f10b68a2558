package jobspec

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A setting is one key, bound to where its value goes.
type setting struct {
	key, fallback string
	set           func(value string) error
}

// draft is a Spec with the settings that only serve to build it.
type draft struct {
	Spec
	command                    string
	untracked, sidecars        []string
	containerEnv, executionEnv []string
}

func (d *draft) settings() []setting {
	return []setting{
		{"tony.application.name", "TensorFlowApplication", text(&d.Name)},
		{"tony.application.type", "TONY", text(&d.Kind)},
		{"tony.application.tags", "", list(&d.Tags)},
		{"tony.application.timeout", "0", timeout(&d.Timeout)},
		{"tony.application.untracked.jobtypes", ParameterServer, list(&d.untracked)},
		{"tony.application.sidecar.jobtypes", TensorBoard, list(&d.sidecars)},
		{"tony.yarn.queue", "default", text(&d.Queue)},
		{"tony.am.memory", "1g", megabytes(&d.AM.MemoryMB)},
		{"tony.am.vcores", "1", atLeast(1, &d.AM.VCores)},
		{"tony.containers.command", "", text(&d.command)},
		{"tony.containers.envs", "", variables(&d.containerEnv)},
		{"tony.execution.envs", "", variables(&d.executionEnv)},
		{"tony.container.allocation.timeout", "0", timeout(&d.AllocationTimeout)},
		{"tony.container.registration.timeout", "0", timeout(&d.RegistrationTimeout)},
		{"tony.task.heartbeat-interval-ms", "1000", interval(&d.HeartbeatInterval)},
		{"tony.task.max-missed-heartbeats", "25", atLeast(0, &d.MaxMissedHeartbeats)},
		{"tony.task.executor.execution.error-message-max-depth", "20", atLeast(0, &d.StderrLines)},
		{"treadle.stop.grace", "5s", duration(&d.StopGrace)},
		{"treadle.control.ports", "", ports(&d.ControlPorts)},
		{"treadle.staging.dir", "", text(&d.StagingDir)},
		{"treadle.history.dir", "", text(&d.HistoryDir)},
		{"treadle.history.max-log-size", "64m", megabytes(&d.HistoryLogMB)},
	}
}

func (t *TaskType) settings() []setting {
	prefix := "tony." + t.Name
	return []setting{
		{prefix + ".instances", "0", atLeast(0, &t.Instances)},
		{prefix + ".memory", "2g", megabytes(&t.Resources.MemoryMB)},
		{prefix + ".vcores", "1", atLeast(1, &t.Resources.VCores)},
		{prefix + ".gpus", "0", atLeast(0, &t.Resources.GPUs)},
		{prefix + ".command", "", text(&t.Command)},
	}
}

func text(target *string) func(string) error {
	return func(value string) error {
		*target = value
		return nil
	}
}

func list(target *[]string) func(string) error {
	return func(value string) error {
		*target = strings.FieldsFunc(value, func(c rune) bool { return c == ',' || c == ' ' })
		return nil
	}
}

var assignment = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// variables splits only at a comma that NAME= follows, so that values may hold commas.
func variables(target *[]string) func(string) error {
	return func(value string) error {
		for part := range strings.SplitSeq(strings.TrimSuffix(value, ","), ",") {
			switch trimmed := strings.TrimLeft(part, " \t\n"); {
			case assignment.MatchString(trimmed):
				*target = append(*target, trimmed)
			case len(*target) > 0:
				(*target)[len(*target)-1] += "," + part
			case part != "":
				return errors.New("a list such as A=1,B=2")
			}
		}
		return nil
	}
}

func atLeast(least int, target *int) func(string) error {
	return func(value string) error {
		number, err := strconv.ParseInt(value, 10, 32)
		if *target = int(number); err != nil || *target < least {
			return fmt.Errorf("a whole number of at least %d", least)
		}
		return nil
	}
}

var memoryPattern = regexp.MustCompile(`(?i)^([1-9][0-9]{0,8})(?:(m|g)b?)?$`)

func megabytes(target *int64) func(string) error {
	return func(value string) error {
		match := memoryPattern.FindStringSubmatch(value)
		if match == nil {
			return errors.New("a size such as 512m or 4g")
		}
		*target, _ = strconv.ParseInt(match[1], 10, 64) // the pattern allows only numbers that fit
		if strings.EqualFold(match[2], "g") {
			*target <<= 10
		}
		return nil
	}
}

func duration(target *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *target, err = time.ParseDuration(value); err != nil || *target < 0 {
			return errors.New("a duration with its unit, such as 30s")
		}
		return nil
	}
}

// timeout takes TonY's bare milliseconds, of which any negative number means none.
func timeout(target *time.Duration) func(string) error {
	return func(value string) error {
		if milliseconds, err := strconv.ParseInt(value, 10, 64); err == nil {
			value = fmt.Sprintf("%dms", max(milliseconds, 0))
		}
		if duration(target)(value) != nil {
			return errors.New("milliseconds, or a duration such as 30s")
		}
		return nil
	}
}

func interval(target *time.Duration) func(string) error {
	return func(value string) error {
		if timeout(target)(value) != nil || *target <= 0 {
			return errors.New("a positive number of milliseconds")
		}
		return nil
	}
}

func ports(target *PortRange) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		first, last, isRange := strings.Cut(value, "-")
		if !isRange {
			last = first
		}
		if atLeast(1, &target.First)(first) != nil || atLeast(target.First, &target.Last)(last) != nil || target.Last > 65535 {
			return errors.New("a port, or a range such as 41000-41099")
		}
		return nil
	}
}
