package spec

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// VenvDir is where a task finds --python_venv.
const VenvDir = "venv"

// Build makes a job of flags and the files of settings. Its warnings name the keys that have no
// effect. Its errors are UsageErrors.
func Build(flags *Flags) (_ *Spec, warnings []string, _ error) {
	interpreter, script := interpreterAndScript(flags)
	var command string
	if flags.Executes != "" {
		// As in TonY nothing is quoted: the parts are shell text.
		command = strings.TrimSpace(interpreter + " " + flags.Executes + " " + flags.TaskParams)
	}
	values, err := mergeSettings(flags, map[string]string{
		commandKey: command, logDirKey: flags.LogDir, principalKey: flags.Principal, keytabKey: flags.Keytab,
	})
	if err != nil {
		return nil, nil, err
	}
	d, err := newDraft(values, referredKeys(flags))
	if err != nil {
		return nil, nil, err
	}
	if flags.Executes == "" && flags.TaskParams != "" {
		d.warnf("--task_params has no effect without --executes")
	}
	d.Gang = d.mode == "GANG"
	d.CommandTimeout = cmp.Or(d.CommandTimeout, d.oldCommandTimeout)
	d.serversInMaster = d.serversInMaster && !flags.Local // where every task is the master's child
	d.addSidecar(cmp.Or(d.sidecarInterpreter, interpreter, defaultInterpreter(flags)))
	addVariables := func() error { return d.addVariables(flags) }
	steps := []func() error{d.addTypes, d.hostServers, d.checkFramework, d.checkCaps, d.checkKeytab, addVariables}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, d.warnings, err
		}
	}
	if flags.Executes != "" && slices.ContainsFunc(d.Types, func(t TaskType) bool { return t.Command == d.command }) {
		d.Interpreter, d.Script = interpreter, script
	}
	d.Source, d.Venv = flags.SrcDir, flags.PythonVenv
	var classpath []string
	_ = paths(&classpath)(flags.HDFSClasspath) // any text is a list
	d.addFiles(FileList{Origin: resourcesKey, Items: d.files})
	for at, archive := range d.hadoopArchive {
		if !strings.Contains(archive, "#") {
			d.hadoopArchive[at] += "#archive"
		}
	}
	d.addFiles(FileList{Origin: "tony.application.hadoop.location", Items: d.hadoopArchive})
	d.addFiles(FileList{Origin: "--hdfs_classpath", Items: classpath, Optional: true})
	d.Secrets = d.secrets()
	d.PublicSettings = d.publicSettings()
	d.Settings = d.Settings.WithoutSecrets()
	return &d.Spec, d.warnings, nil
}

// Settings is [Build] for the commands that only look for jobs. Its Spec has the settings, and no tasks.
func Settings(flags *Flags) (*Spec, error) {
	values, err := mergeSettings(flags, nil)
	if err != nil {
		return nil, err
	}
	d, err := newDraft(values, referredKeys(flags))
	if err != nil {
		return nil, err
	}
	return &d.Spec, nil
}

func (d *draft) checkKeytab() (err error) {
	if (d.Principal == "") != (d.Keytab == "") {
		return Usagef("--principal and --keytab go together; give both, or neither and run kinit")
	}
	if d.Keytab != "" { // A local job's processes work in other folders.
		d.Keytab, err = filepath.Abs(strings.TrimPrefix(d.Keytab, "FILE:"))
	}
	return err
}

func (d *draft) addFiles(list FileList) {
	if len(list.Items) > 0 {
		d.Files = append(d.Files, list)
	}
}

func (d *draft) addVariables(flags *Flags) error {
	for _, variable := range slices.Concat(flags.ContainerEnv, flags.ShellEnv) {
		if name, value, _ := strings.Cut(variable, "="); secondVariable.MatchString(value) {
			d.warnf("%s is one variable whose value has commas, where TonY would make several; "+
				"give the flag once for each", name)
		}
	}
	d.Env = map[string]string{}
	fromNode := map[string]bool{}
	for _, layer := range []struct {
		key       string
		variables []string
	}{
		{containerEnvKey, slices.Concat(d.containerEnv, flags.ContainerEnv)},
		{executionEnvKey, slices.Concat(d.executionEnv, flags.ShellEnv)},
	} {
		for _, variable := range layer.variables {
			name, value, _ := strings.Cut(variable, "=")
			if !assignment.MatchString(name + "=") {
				return Usagef("%q is not the name of an environment variable; write NAME=VALUE", name)
			}
			d.Env[name] = d.Settings.Expand(value)
			fromNode[name] = layer.key == containerEnvKey
		}
		if len(layer.variables) > 0 {
			d.Settings[layer.key] = strings.Join(layer.variables, ",")
		}
	}
	maps.DeleteFunc(fromNode, func(_ string, expands bool) bool { return !expands })
	d.NodeEnv = slices.Sorted(maps.Keys(fromNode))
	return nil
}

func interpreterAndScript(flags *Flags) (interpreter, script string) {
	interpreter = flags.PythonBinaryPath
	script, _, _ = strings.Cut(strings.TrimSpace(flags.Executes), " ")
	switch {
	case interpreter == "" && strings.HasSuffix(script, ".py") && !runsByItself(flags.SrcDir, script):
		interpreter = defaultInterpreter(flags)
	case interpreter != "" && flags.PythonVenv != "" && !path.IsAbs(interpreter):
		interpreter = path.Join(VenvDir, interpreter)
	}
	return interpreter, script
}

func defaultInterpreter(flags *Flags) string {
	if flags.PythonVenv != "" {
		return VenvDir + "/bin/python"
	}
	return "python3"
}

// runsByItself says whether a script starts with #!. One that cannot be read here is taken to be a program if it is
// named by a path.
func runsByItself(source, script string) bool {
	content, err := os.ReadFile(filepath.Join(source, script))
	if err != nil {
		return strings.HasPrefix(script, "./") || path.IsAbs(script)
	}
	return strings.HasPrefix(string(content), "#!")
}
