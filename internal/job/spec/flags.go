package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/text/spelling"
)

// Flags are the arguments of `treadle submit`.
type Flags struct {
	Executes, TaskParams         string
	PythonBinaryPath, PythonVenv string
	SrcDir, ConfFile             string
	HDFSClasspath, LogDir        string
	Principal, Keytab            string
	Conf, ShellEnv, ContainerEnv []string
	Local, Detach, DryRun        bool
	Debug, Help                  bool
}

// A UsageError is a mistake in the flags or the configuration.
type UsageError struct{ Cause error }

func (e UsageError) Error() string { return e.Cause.Error() }
func (e UsageError) Unwrap() error { return e.Cause }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

type flag struct {
	name, argument, help string
	// target is a *string, a *[]string or a *bool.
	target any
}

func (f *Flags) table() []flag {
	return []flag{
		{"executes", "COMMAND", "the script or shell command that each task runs, under bash -c", &f.Executes},
		{"task_params", "TEXT", "text to append to that command", &f.TaskParams},
		{"src_dir", "DIR", "a folder or zip whose content each task finds in its working directory", &f.SrcDir},
		{"python_binary_path", "PATH", "the Python to run; a relative path is inside --python_venv",
			&f.PythonBinaryPath},
		{"python_venv", "FILE", "a zip or tar.gz of a Python environment, unpacked as ./venv", &f.PythonVenv},
		{"conf_file", "FILE", "settings in Hadoop's XML; a local path or a URL", &f.ConfFile},
		{"conf", "KEY=VALUE", "a setting; may be repeated", &f.Conf},
		{"shell_env", "NAME=VALUE", "a variable for each task, not expanded; may be repeated", &f.ShellEnv},
		{"container_env", "NAME=VALUE", "like --shell_env, which overrides it; $NAME is expanded on the node",
			&f.ContainerEnv},
		{"hdfs_classpath", "PATHS", "files or folders for every task; missing ones are skipped", &f.HDFSClasspath},
		{"sidecar_tensorboard_log_dir", "DIR", "run TensorBoard on this folder beside the job", &f.LogDir},
		{"principal", "NAME", "the Kerberos principal of --keytab", &f.Principal},
		{"keytab", "FILE", "log in to Kerberos with this file, so the job can outlive its tokens", &f.Keytab},
		{"local", "", "run on this machine, without Hadoop", &f.Local},
		{"detach", "", "print the job's id and leave it running", &f.Detach},
		{"dry-run", "", "check the job and print the plan, without running it", &f.DryRun},
		{"debug", "", "keep the merged settings, as tony-final.xml", &f.Debug},
		{"help", "", "print this text", &f.Help},
	}
}

// FlagUsage describes the flags, one on a line.
func FlagUsage() string {
	var usage strings.Builder
	for _, known := range new(Flags).table() {
		fmt.Fprintf(&usage, "  --%-33s%s\n", known.name+" "+known.argument, known.help)
	}
	return usage.String()
}

// ParseFlags takes -x v, --x v, -x=v and --x=v, as TonY does. Of a repeated flag that holds one
// value, the first counts.
func ParseFlags(args []string) (*Flags, error) {
	flags := &Flags{}
	table := flags.table()
	find := func(arg string) (found *flag, value string, hasValue bool) {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-"), "=")
		if alias, known := map[string]string{"h": "help", "dry_run": "dry-run"}[name]; known {
			name = alias
		}
		if i := slices.IndexFunc(table, func(f flag) bool { return f.name == name }); i >= 0 && arg[0] == '-' {
			found = &table[i]
		}
		return found, value, hasValue
	}
	var unknown []string
	for ; len(args) > 0; args = args[1:] {
		known, value, hasValue := find(args[0])
		if known == nil {
			unknown = append(unknown, args[0])
			continue
		}
		if known.argument == "" && hasValue {
			return nil, Usagef("--%s takes no value", known.name)
		}
		if known.argument != "" && !hasValue {
			args = args[1:]
			if len(args) == 0 {
				return nil, Usagef("--%s needs a value: %s", known.name, known.argument)
			}
			if next, _, _ := find(args[0]); next != nil {
				return nil, Usagef("--%s needs a value; if that is %s, write --%[1]s=%[2]s", known.name, args[0])
			}
			value = args[0]
		}
		if len(value) > 1 && value[0] == '"' && strings.IndexByte(value[1:], '"') == len(value)-2 {
			value = value[1 : len(value)-1]
		}
		switch target := known.target.(type) {
		case *bool:
			*target = true
		case *[]string:
			*target = append(*target, value)
		case *string:
			if *target == "" {
				*target = value
			}
		}
	}
	if len(unknown) > 0 {
		return nil, unknownFlag(unknown, flags.TaskParams, table)
	}
	return flags, nil
}

var plainWord = regexp.MustCompile(`^[\w./:=,+@%-]+$`)

// shellQuote makes text one word of a shell's.
func shellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// suggestTaskParams returns the flag that would pass the unknown arguments to the script, after those that it gets
// already.
func suggestTaskParams(unknown []string, taskParams string) string {
	if len(unknown) > 1 && unknown[0] == "--" {
		unknown = unknown[1:]
	}
	for _, arg := range unknown {
		taskParams += " " + shellQuote(arg) // the task's shell will split them again
	}
	return "--task_params=" + shellQuote(strings.TrimSpace(taskParams))
}

// unknownFlag names the first of the arguments that submit does not know.
func unknownFlag(unknown []string, taskParams string, table []flag) error {
	arg := unknown[0]
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	var names []string
	for _, known := range table {
		names = append(names, known.name)
	}
	meant := spelling.Nearest(name, names)
	at := slices.IndexFunc(names, func(known string) bool { return strings.HasPrefix(known, name) })
	if meant == "" && name != "" && at >= 0 {
		meant = names[at]
	}
	advice := "`treadle submit --help` lists them."
	if !strings.HasPrefix(arg, "-") {
		advice = "a value with spaces needs quotes, and --conf takes one setting at a time."
	} else if meant != "" {
		advice = "did you mean --" + meant + "?"
	}
	return Usagef("%q is not a flag of submit; %s If it is for your script, write %s",
		arg, advice, suggestTaskParams(unknown, taskParams))
}
