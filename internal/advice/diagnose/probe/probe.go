// Package probe checks one node, from a container that is set up as a task's is.
package probe

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/client/staging"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const taskCheck check.Name = "task"

// A Rehearsal sets a working directory up as a runner would. It returns the host by which the task's
// peers would know it, and the task's environment, even with an error.
type Rehearsal func(
	ctx context.Context, manifest *staging.Manifest, workDir string,
) (host string, environ []string, _ error)

// An examination is one run of the checks.
type examination struct {
	manifest *staging.Manifest
	brief    Brief
	// root is where /proc, /sys, /etc and /dev are.
	root, workDir string
	host          string
	environ       []string
	findings      Findings
	// publish gets a copy of the findings whenever they have grown.
	publish func(Findings)
}

func newExamination(ctx context.Context, rehearse Rehearsal) (_ *examination, err error) {
	e := &examination{root: "/", findings: Findings{Facts: map[string]string{}}}
	e.workDir, err = os.Getwd()
	if err != nil {
		return nil, err
	}
	e.manifest, err = staging.Load(e.workDir)
	if err != nil {
		return nil, err
	}
	if err := storage.AdoptCloudSettings(e.manifest.Spec.Env); err != nil {
		return nil, err
	}
	e.host, e.environ, err = rehearse(ctx, e.manifest, e.workDir)
	if err != nil {
		e.findings.Checks = append(e.findings.Checks, taskCheck.Failf("%v", err))
	}
	return e, nil
}

// RunAlone checks this machine, with the job that is staged in the working directory. It reads a
// Brief, and writes the Findings again whenever they have grown.
func RunAlone(ctx context.Context, rehearse Rehearsal, brief io.Reader, findings io.Writer) error {
	e, err := newExamination(ctx, rehearse)
	if err != nil {
		return err
	}
	if err := json.NewDecoder(brief).Decode(&e.brief); err != nil {
		return errors.New("this command is for `treadle diagnose` to run")
	}
	e.publish = func(found Findings) { err = errors.Join(err, json.NewEncoder(findings).Encode(found)) }
	e.run(ctx)
	return err
}

func (e *examination) run(ctx context.Context) {
	e.noteVariables()
	e.add(e.checkSystem(ctx), e.checkProcessors(), e.checkMemory(), e.checkDisks(), e.checkInfiniBand())
	limited, cancel := context.WithTimeoutCause(ctx, e.brief.Limit,
		errors.New("it was not done in "+e.brief.Limit.String()+" (--timeout)"))
	defer cancel()
	e.checkStorage(limited)
	cards := e.checkGPUs(limited)
	defer cards.release()
	e.checkPython(limited, cards)
	if ctx.Err() == nil {
		e.findings.Complete = true
		e.add()
	}
}

func (e *examination) add(checks ...check.Check) {
	e.findings.Checks = append(e.findings.Checks, checks...)
	copied := e.findings
	copied.Checks, copied.Facts = slices.Clone(copied.Checks), maps.Clone(copied.Facts)
	e.publish(copied)
}

func (e *examination) note(fact, value string) {
	if value != "" {
		e.findings.Facts[fact] = value
	}
}

// shownVariables say where programs and libraries are found. Any other's value may be a secret.
var shownVariables = []string{
	"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME", "JAVA_HOME", "HADOOP_HOME", "HADOOP_HDFS_HOME",
	"HADOOP_CONF_DIR",
	"ARROW_LIBHDFS_DIR", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "NCCL_SOCKET_IFNAME", "LANG",
	"LOCAL_DIRS",
}

func (e *examination) noteVariables() {
	var names []string
	for _, pair := range e.environ {
		name, value, _ := strings.Cut(pair, "=")
		names = append(names, name)
		if slices.Contains(shownVariables, name) {
			e.note("env."+name, value)
		}
	}
	e.note("env", strings.Join(names, " "))
}

func (e *examination) variable(name string) (value string) {
	for _, pair := range e.environ {
		if rest, found := strings.CutPrefix(pair, name+"="); found {
			value = rest
		}
	}
	return value
}

// ofTensorFlow makes a failure a warning for a job of another framework.
func (e *examination) ofTensorFlow(found check.Check) check.Check {
	if found.Status == check.Fail && e.manifest.Spec.Framework != jobspec.TensorFlow {
		found.Status = check.Warn
	}
	return found
}
