package taskenv

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/treadle-ml/treadle/internal/job/control"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// taskPathKey is in Hadoop's configuration, like yarn.application.classpath, since it describes the
// nodes. A PATH in tony-site.xml would not do: the user's own list of variables replaces the site's.
const taskPathKey = "treadle.task.path"

// nodeReference is $NAME, ${NAME} or YARN's {{NAME}}.
var nodeReference = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}|\{\{(\w+)\}\}`)

// expand replaces references to variables. A reference to an unset variable stays as it is written.
func expand(text string, variables map[string]string) string {
	return nodeReference.ReplaceAllStringFunc(text, func(reference string) string {
		if value, isSet := variables[strings.Trim(reference, "${}")]; isSet {
			return value
		}
		return reference
	})
}

// userVariables starts from the container's variables, then sets our defaults, and then the user's.
func (t *Task) userVariables(inherited []string) map[string]string {
	spec := t.Manifest.Spec
	variables := map[string]string{}
	for _, pair := range inherited {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	// The first is YARN's setting for JVMs, and slows TensorFlow down. The others would be those of
	// a job from which this one was submitted.
	for _, name := range []string{
		"MALLOC_ARENA_MAX", "IS_CHIEF", "TB_PORT", "TF_CONFIG", "CLUSTER_SPEC", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
	} {
		delete(variables, name)
	}
	variables["PYTHONUNBUFFERED"] = "1"
	maps.Copy(variables, t.Endpoint.Variables(spec.Framework))
	if !t.Manifest.Local {
		variables["HADOOP_USER_NAME"] = t.Manifest.User.Name
		if folders := t.Manifest.Hadoop.Get(taskPathKey); folders != "" {
			variables["PATH"] = folders + ":" + variables["PATH"]
		}
	}
	if spec.Venv != "" { // for "#!/usr/bin/env python"
		bin := filepath.Join(jobspec.VenvDir, "bin")
		if strings.HasPrefix(spec.Interpreter, jobspec.VenvDir+"/") {
			bin = filepath.Dir(strings.Fields(spec.Interpreter)[0])
		}
		variables["PATH"] = filepath.Join(t.WorkDir, bin) + ":" + variables["PATH"]
		// A conda environment's Python looks for these where it was built.
		for name, inside := range map[string]string{
			"SSL_CERT_FILE": "ssl/cacert.pem", "PYTHONTZPATH": "share/zoneinfo",
		} {
			path := filepath.Join(t.WorkDir, filepath.Dir(bin), inside)
			if _, err := os.Stat(path); err == nil && variables[name] == "" {
				variables[name] = path
			}
		}
	}
	pending := map[string]string{}
	for _, name := range spec.NodeEnv {
		pending[name] = spec.Env[name]
	}
	classpath, setsClasspath := pending["CLASSPATH"]
	delete(pending, "CLASSPATH")
	for _, name := range spec.NodeEnv {
		expandPending(name, pending, variables)
	}
	if !t.Manifest.Local {
		variables["CLASSPATH"] = t.classpath(variables)
	}
	if setsClasspath {
		variables["CLASSPATH"] = expand(classpath, variables)
	}
	for name, value := range spec.Env {
		if !slices.Contains(spec.NodeEnv, name) {
			variables[name] = value
		}
	}
	return variables
}

// expandPending expands a pending variable after those that it refers to, as YARN orders them. A variable's
// reference to itself stands for the node's value.
func expandPending(name string, pending, variables map[string]string) {
	value, isPending := pending[name]
	if !isPending {
		return
	}
	delete(pending, name)
	for _, reference := range nodeReference.FindAllString(value, -1) {
		expandPending(strings.Trim(reference, "${}"), pending, variables)
	}
	variables[name] = expand(value, variables)
}

// UserEnviron is the container's variables with the user's, before those that describe the task.
func (t *Task) UserEnviron(inherited []string) []string { return pairsOf(t.userVariables(inherited)) }

// Environ is the environment of one run. The variables that describe the task override those in
// others, which override the user's.
func (t *Task) Environ(inherited []string, desired control.DesiredState, others ...map[string]string) []string {
	spec, variables := t.Manifest.Spec, t.userVariables(inherited)
	for _, each := range others {
		maps.Copy(variables, each)
	}
	maps.Copy(variables, t.tensorBoardVariables())
	maps.Copy(variables, frameworkVariables(spec, t.ID, desired.Cluster.Addresses()))
	masterHost, masterPort, _ := net.SplitHostPort(t.Master)
	maps.Copy(variables, map[string]string{
		"JOB_ID": t.Manifest.ID, "appid": t.Manifest.ID, "JOB_NAME": t.ID.Type,
		"TASK_INDEX": strconv.Itoa(t.ID.Index), "TASK_NUM": strconv.Itoa(trackedTasks(spec)),
		"SESSION_ID": strconv.Itoa(desired.GangRestarts), "ATTEMPT_NUMBER": "0", "DISTRIBUTED_MODE": "FCFS",
		"AM_HOST": masterHost, "AM_PORT": masterPort, "METRICS_RPC_PORT": masterPort,
		TaskFileVariable: t.taskFile(), StacksFileVariable: t.StacksFile(),
		// The shipped package comes first, since it alone is sure to match this runner.
		"PYTHONPATH": strings.TrimSuffix(filepath.Join(t.WorkDir, jobmanifest.PythonDir)+":"+variables["PYTHONPATH"],
			":"),
	})
	setIf := func(condition bool, name, value string) {
		if condition {
			variables[name] = value
		}
	}
	setIf(spec.Gang, "DISTRIBUTED_MODE", "GANG")
	setIf(spec.IsChief(t.ID), "IS_CHIEF", "true")
	setIf(desired.GangRestarts > 0, "NUM_AM_RETRIES", strconv.Itoa(desired.GangRestarts))
	setIf(desired.ModelParameters != "", "MODEL_PARAMS", desired.ModelParameters)
	setIf(t.TensorBoardPort != 0, "TB_PORT", strconv.Itoa(t.TensorBoardPort))
	setIf(spec.LogDir != "", "TB_LOG_DIR", t.tensorBoardFolder())
	setIf(t.ID.Type == jobspec.Solo, "PREPROCESSING_JOB", "true")
	setIf(t.ID.Type == jobspec.Solo, "HOME", t.WorkDir)
	if !t.Manifest.Local {
		addHadoopLibraries(variables)
	}
	return pairsOf(variables)
}

// CheckLengths names a variable that is too long for Linux, whose own error would not name it.
func CheckLengths(pairs []string) error {
	limit := 32 * os.Getpagesize()
	for _, pair := range pairs {
		if name, _, _ := strings.Cut(pair, "="); len(pair) >= limit {
			fix := "put its value in a file"
			if name == "TF_CONFIG" || name == "CLUSTER_SPEC" {
				fix = "use fewer tasks, or set tony.application.framework=standalone " +
					"and take the addresses from treadle.task().cluster"
			}
			return fmt.Errorf("%s has %d KiB, and Linux allows a variable %d; %s", name, len(pair)>>10, limit>>10, fix)
		}
	}
	return nil
}

func pairsOf(variables map[string]string) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		pairs = append(pairs, name+"="+variables[name])
	}
	return pairs
}
