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

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/job/control"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// taskPathKey is in Hadoop's configuration, like yarn.application.classpath, since it describes the
// nodes. In tony-site.xml, a PATH would replace the variables of the user's own file.
const taskPathKey = "treadle.task.path"

// nodeReference is $NAME, ${NAME} or YARN's {{NAME}}.
var nodeReference = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}|\{\{(\w+)\}\}`)

// expand leaves a reference to what is not set as it is written.
func expand(text string, variables map[string]string) string {
	return nodeReference.ReplaceAllStringFunc(text, func(reference string) string {
		if value, isSet := variables[strings.Trim(reference, "${}")]; isSet {
			return value
		}
		return reference
	})
}

// userVariables layers, from the weakest: the container's variables, our defaults, and the user's.
func (r *runner) userVariables(inherited []string) map[string]string {
	spec := r.manifest.Spec
	variables := map[string]string{}
	for _, pair := range inherited {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	// The first is YARN's setting for JVMs, and slows TensorFlow down. The others would be those of
	// a job from which this one was submitted.
	for _, name := range []string{"MALLOC_ARENA_MAX", "IS_CHIEF", "TB_PORT", "TF_CONFIG", "CLUSTER_SPEC"} {
		delete(variables, name)
	}
	variables["PYTHONUNBUFFERED"] = "1"
	maps.Copy(variables, r.endpoint.variables(spec.Framework))
	if !r.manifest.Local {
		variables["HADOOP_USER_NAME"] = r.manifest.User.Name
		if folders := r.manifest.Hadoop.Get(taskPathKey); folders != "" {
			variables["PATH"] = folders + ":" + variables["PATH"]
		}
	}
	if spec.Venv != "" { // for "#!/usr/bin/env python"
		bin := filepath.Join(jobspec.VenvDir, "bin")
		if strings.HasPrefix(spec.Interpreter, jobspec.VenvDir+"/") {
			bin = filepath.Dir(strings.Fields(spec.Interpreter)[0])
		}
		variables["PATH"] = filepath.Join(r.workDir, bin) + ":" + variables["PATH"]
		// A conda environment's Python looks for these where it was built.
		for name, inside := range map[string]string{
			"SSL_CERT_FILE": "ssl/cacert.pem", "PYTHONTZPATH": "share/zoneinfo",
		} {
			path := filepath.Join(r.workDir, filepath.Dir(bin), inside)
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
		settle(name, pending, variables)
	}
	if !r.manifest.Local {
		variables["CLASSPATH"] = r.classpath(variables)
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

// settle expands a pending variable after those that it refers to, as YARN orders them. Its own name
// in it stands for the node's value.
func settle(name string, pending, variables map[string]string) {
	value, isPending := pending[name]
	if !isPending {
		return
	}
	delete(pending, name)
	for _, reference := range nodeReference.FindAllString(value, -1) {
		settle(strings.Trim(reference, "${}"), pending, variables)
	}
	variables[name] = expand(value, variables)
}

// environment is the user's variables, under those that say which task this is.
func (r *runner) environment(inherited []string, orders control.Orders, others ...map[string]string) []string {
	spec, variables := r.manifest.Spec, r.userVariables(inherited)
	for _, each := range append(others, frameworkVariables(spec, r.Task, orders.Cluster.Addresses())) {
		maps.Copy(variables, each)
	}
	masterHost, masterPort, _ := net.SplitHostPort(r.master)
	maps.Copy(variables, map[string]string{
		"JOB_ID": r.manifest.ID, "appid": r.manifest.ID, "JOB_NAME": r.Task.Type,
		"TASK_INDEX": strconv.Itoa(r.Task.Index), "TASK_NUM": strconv.Itoa(trackedTasks(spec)),
		"SESSION_ID": strconv.Itoa(orders.GangRestarts), "ATTEMPT_NUMBER": "0", "DISTRIBUTED_MODE": "FCFS",
		"AM_HOST": masterHost, "AM_PORT": masterPort, "METRICS_RPC_PORT": masterPort,
		taskFileVariable: r.taskFile(), "TREADLE_STACKS_FILE": r.stacksFile(),
		// The shipped package comes first, since it alone is sure to match this runner.
		"PYTHONPATH": strings.TrimSuffix(filepath.Join(r.workDir, staging.PythonDir)+":"+variables["PYTHONPATH"], ":"),
	})
	setIf := func(condition bool, name, value string) {
		if condition {
			variables[name] = value
		}
	}
	setIf(spec.Gang, "DISTRIBUTED_MODE", "GANG")
	setIf(spec.IsChief(r.Task), "IS_CHIEF", "true")
	setIf(orders.GangRestarts > 0, "NUM_AM_RETRIES", strconv.Itoa(orders.GangRestarts))
	setIf(orders.ModelParameters != "", "MODEL_PARAMS", orders.ModelParameters)
	setIf(r.boardPort != 0, "TB_PORT", strconv.Itoa(r.boardPort))
	setIf(spec.LogDir != "", "TB_LOG_DIR", r.boardFolder())
	setIf(r.Task.Type == jobspec.Solo, "PREPROCESSING_JOB", "true")
	setIf(r.Task.Type == jobspec.Solo, "HOME", r.workDir)
	if !r.manifest.Local {
		addHadoopLibraries(variables)
	}
	return pairsOf(variables)
}

// checkLengths says which variable Linux would refuse, as it does not.
func checkLengths(pairs []string) error {
	limit := 32 * os.Getpagesize()
	for _, pair := range pairs {
		if name, _, _ := strings.Cut(pair, "="); len(pair) >= limit {
			fix := "put its value in a file"
			if name == "TF_CONFIG" || name == "CLUSTER_SPEC" {
				fix = "use fewer tasks, or set tony.application.framework=standalone and take the addresses from treadle.task().cluster"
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
