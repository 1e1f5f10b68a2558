package jobspec

import (
	"fmt"
	"slices"
	"strings"
)

// Flags are the arguments of `treadle submit`.
type Flags struct {
	Executes, TaskParams         string
	PythonBinaryPath, PythonVenv string
	SrcDir, ConfFile             string
	Conf, ShellEnv, ContainerEnv []string
	Local, Help                  bool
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
		{"executes", "COMMAND", "the script or shell command that each task runs", &f.Executes},
		{"task_params", "TEXT", "text to append to that command", &f.TaskParams},
		{"src_dir", "DIR", "a folder or zip whose content each task finds in its working directory", &f.SrcDir},
		{"python_binary_path", "PATH", "the interpreter; a relative one is inside --python_venv", &f.PythonBinaryPath},
		{"python_venv", "FILE", "a zip or tar.gz of a Python environment, unpacked as ./venv", &f.PythonVenv},
		{"conf_file", "FILE", "settings in Hadoop's XML", &f.ConfFile},
		{"conf", "KEY=VALUE", "a setting; may be repeated", &f.Conf},
		{"shell_env", "NAME=VALUE", "a variable for each task; may be repeated", &f.ShellEnv},
		{"container_env", "NAME=VALUE", "the same, but --shell_env wins", &f.ContainerEnv},
		{"local", "", "run on this machine, without Hadoop", &f.Local},
		{"help", "", "print this text", &f.Help},
	}
}

// FlagUsage describes the flags, one on a line.
func FlagUsage() string {
	var usage strings.Builder
	for _, known := range new(Flags).table() {
		fmt.Fprintf(&usage, "  --%-26s%s\n", known.name+" "+known.argument, known.help)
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
		if arg == "-h" {
			name = "help"
		}
		if i := slices.IndexFunc(table, func(f flag) bool { return f.name == name }); i >= 0 && arg[0] == '-' {
			found = &table[i]
		}
		return found, value, hasValue
	}
	for ; len(args) > 0; args = args[1:] {
		known, value, hasValue := find(args[0])
		if known == nil {
			return nil, Usagef("%q is not a flag of submit; `treadle submit --help` lists them", args[0])
		}
		if known.argument == "" && hasValue {
			return nil, Usagef("--%s takes no value", known.name)
		}
		if known.argument != "" && !hasValue {
			if args = args[1:]; len(args) == 0 {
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
	return flags, nil
}
