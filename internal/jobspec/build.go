package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoopconf"
)

// VenvDir is where a task finds --python_venv.
const VenvDir = "venv"

var (
	instancesKey = regexp.MustCompile(`^tony\.([^.]+)\.instances$`)
	typeName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)
)

// Build makes a job of flags and the file that they name. Its warnings name the keys that have no
// effect. Its errors are UsageErrors.
func Build(flags *Flags) (_ *Spec, warnings []string, _ error) {
	values, err := gather(flags)
	if err != nil {
		return nil, nil, err
	}
	job := &draft{}
	var names []string
	for key := range values {
		if match := instancesKey.FindStringSubmatch(key); match != nil && match[1] != "am" {
			if !typeName.MatchString(match[1]) {
				return nil, nil, Usagef("%s: a task type is a letter, then letters, digits, - or _", key)
			}
			names = append(names, match[1])
		}
	}
	if err := apply(job.settings(), values); err != nil {
		return nil, nil, err
	}
	if flags.Executes != "" {
		job.command = command(flags)
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if err := job.addType(name, values); err != nil {
			return nil, nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(key, "treadle.") {
			return nil, nil, Usagef("%s is not a setting; docs/configuration.md lists them", key)
		}
		warnings = append(warnings, key+" has no effect")
	}
	if !slices.ContainsFunc(job.Types, func(t TaskType) bool { return t.Role == Tracked }) {
		return nil, nil, Usagef("the job has no task to wait for; add one, as in --conf tony.worker.instances=1")
	}
	job.Env = map[string]string{}
	for _, variable := range slices.Concat(job.containerEnv, flags.ContainerEnv, job.executionEnv, flags.ShellEnv) {
		name, value, _ := strings.Cut(variable, "=")
		if !assignment.MatchString(name + "=") {
			return nil, nil, Usagef("%q is not the name of an environment variable; write NAME=VALUE", name)
		}
		job.Env[name] = value
	}
	return &job.Spec, warnings, nil
}

func gather(flags *Flags) (map[string]string, error) {
	values := map[string]string{}
	if flags.ConfFile != "" {
		fromFile, err := hadoopconf.Load(flags.ConfFile)
		if err != nil {
			return nil, Usagef("--conf_file: %w", err)
		}
		maps.Copy(values, fromFile)
	}
	for _, pair := range flags.Conf {
		key, value, _ := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); (key == "tony.containers.envs" || key == "tony.execution.envs") && values[key] != "" {
			value = values[key] + "," + value
		}
		values[key] = value
	}
	return values, nil
}

// apply takes the settings' keys out of values.
func apply(settings []setting, values map[string]string) error {
	for _, each := range settings {
		value, given := values[each.key]
		if !given {
			value = each.fallback
		}
		delete(values, each.key)
		if err := each.set(strings.TrimSpace(value)); err != nil {
			return Usagef("%s is %q, but must be %w", each.key, value, err)
		}
	}
	return nil
}

func (d *draft) addType(name string, values map[string]string) error {
	taskType := TaskType{Name: name, Role: Tracked}
	if err := apply(taskType.settings(), values); err != nil || taskType.Instances == 0 {
		return err
	}
	if name == Chief && taskType.Instances > 1 {
		return Usagef("a job has one chief at most; lower tony.chief.instances")
	}
	if taskType.Command = cmp.Or(taskType.Command, d.command); taskType.Command == "" {
		return Usagef("%s tasks have nothing to run; give --executes or tony.%[1]s.command", name)
	}
	if slices.Contains(d.sidecars, name) {
		taskType.Role = Sidecar
	} else if slices.Contains(d.untracked, name) {
		taskType.Role = Untracked
	}
	d.Types = append(d.Types, taskType)
	return nil
}

// command joins interpreter, script and parameters without quoting, as TonY does: they are shell text.
func command(flags *Flags) string {
	interpreter := flags.PythonBinaryPath
	script, _, _ := strings.Cut(strings.TrimSpace(flags.Executes), " ")
	if interpreter == "" && strings.HasSuffix(script, ".py") && !hasShebang(filepath.Join(flags.SrcDir, script)) {
		if interpreter = "python3"; flags.PythonVenv != "" {
			interpreter = "bin/python"
		}
	}
	if interpreter != "" && flags.PythonVenv != "" && !path.IsAbs(interpreter) {
		interpreter = path.Join(VenvDir, interpreter)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", interpreter, flags.Executes, flags.TaskParams))
}

func hasShebang(script string) bool {
	content, err := os.ReadFile(script)
	return err == nil && strings.HasPrefix(string(content), "#!")
}
