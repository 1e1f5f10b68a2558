package yarn

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// Launch says how to start a container.
//
// Args and the values of Env reach the process exactly as given, with no expansion of any kind.
// Both are copied into the container's logs, so secrets belong in Credentials.
type Launch struct {
	Files []LocalResource
	Env   map[string]string
	// Args[0] is looked up on PATH unless it has a slash, so one of Files is run as "./name".
	Args []string
	// Stdout and Stderr name files in the log folder. Left empty, they are YARN's prelaunch logs.
	Stdout, Stderr string
	Credentials    *credentials.Credentials
	// Viewers is an ACL of those who may see the application and its logs, besides its user.
	Viewers string
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

	variablesSetByYARN = []string{
		"CONTAINER_ID", credentials.FileVariable, "HOME", "JVM_PID", "LOCAL_DIRS", "LOCAL_USER_DIRS",
		"LOCALIZATION_COUNTERS", "LOG_DIRS", "LOGNAME", "NM_HOST", "NM_HTTP_PORT", "NM_PORT", "PWD", "USER",
	}

	// A NodeManager writes a bash script with these lines, and escapes nothing:
	//
	//	export NAME="value"
	//	exec /bin/bash -c "command"
	//
	// Before that it rewrites {{, }}, <LOG_DIR>, <CPS> and the like. An empty "" after their first
	// character hides them from it, and means nothing to bash.
	scriptEscaper = strings.NewReplacer(
		`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`",
		`{`, `{""`, `}`, `}""`, `<`, `<""`,
	)
)

func (l Launch) toWire() (*wire.LaunchContext, error) {
	command, err := l.command()
	if err != nil {
		return nil, err
	}
	environment, err := l.environment()
	if err != nil {
		return nil, err
	}
	files, err := filesToWire(l.Files)
	if err != nil {
		return nil, err
	}
	launch := &wire.LaunchContext{Command: []string{command}, Environment: environment, Files: files}
	if l.Viewers != "" {
		const viewAccess int32 = 1
		launch.Acls = []*wire.LaunchContext_Acl{{Access: new(viewAccess), Acl: &l.Viewers}}
	}
	if l.Credentials != nil {
		launch.TokenFile = l.Credentials.Marshal()
	}
	return launch, nil
}

func (l Launch) command() (string, error) {
	if len(l.Args) == 0 {
		return "", errors.New("there is no command to run")
	}
	words := []string{"exec", "--"}
	for _, arg := range l.Args {
		if err := checkText(arg); err != nil {
			return "", fmt.Errorf("the argument %q %w", arg, err)
		}
		words = append(words, commandWord(arg))
	}
	for i, name := range []string{l.Stdout, l.Stderr} {
		if name == "" {
			continue
		}
		if checkText(name) != nil || path.Base(name) != name {
			return "", fmt.Errorf("the log %q must be a file name with no folder", name)
		}
		// Appending lets both streams share a file.
		words = append(words, fmt.Sprintf("%d>>'<LOG_DIR>'/%s", i+1, commandWord(name)))
	}
	return strings.Join(words, " "), nil
}

// commandWord quotes a word for the inner bash, and the result for the script.
func commandWord(word string) string {
	return scriptEscaper.Replace("'" + strings.ReplaceAll(word, "'", `'\''`) + "'")
}

func (l Launch) environment() ([]*wire.LaunchContext_Variable, error) {
	var variables []*wire.LaunchContext_Variable
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		if !variableName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot name a variable; use letters, digits and underscores", name)
		}
		if slices.Contains(variablesSetByYARN, name) {
			return nil, fmt.Errorf("the variable %s cannot be set, because YARN overwrites it", name)
		}
		if err := checkText(l.Env[name]); err != nil {
			return nil, fmt.Errorf("the variable %s %w", name, err)
		}
		variables = append(variables,
			&wire.LaunchContext_Variable{Name: &name, Value: new(scriptEscaper.Replace(l.Env[name]))})
	}
	return variables, nil
}

func checkText(value string) error {
	if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
		return errors.New("must be UTF-8 with no NUL, or YARN would corrupt it")
	}
	return nil
}
