// Package probe checks one node, from a container that is set up as a task's is.
//
// Start at checker.run, in probe.go, which lists the checks. [Run] takes them on YARN, where package sweep is the
// master, and also tests the network:
//
//	peer probe            probe                                master
//	    │                   ├─ Register: address, clock ─────────►│
//	    │                   │◄─────────────────────────── Config ─┤
//	    │                   │  (the checks start)                 │
//	    │                   ├─ Sync: findings, peers reached ────►│ ╮ on each change, and twice a second,
//	    │                   │◄──────────────────── peers to call ─┤ ╯ until the master releases the container
//	    │◄───── identify ───┤                                     │
//	    ├────── identify ──►│                                     │
//
// [RunAlone] takes the same checks for --local, with the Config on its input and the Findings on its output.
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
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const taskCheck check.Name = "task"

// A DryRun sets a working directory up as a runner would. It returns the host by which the task's peers would know it,
// and the task's environment, even with an error.
type DryRun func(ctx context.Context, workDir string) (host string, environ []string, _ error)

// A checker runs the checks of one node, and collects their findings.
type checker struct {
	manifest *jobmanifest.Manifest
	config   Config
	// root is where /proc, /sys, /etc and /dev are.
	root, workDir string
	host          string
	environ       []string
	findings      Findings
	// publish gets a copy of the findings whenever they have grown.
	publish func(Findings)
}

func newChecker(ctx context.Context, dryRun DryRun) (_ *checker, err error) {
	c := &checker{root: "/", findings: Findings{Facts: map[string]string{}}}
	c.workDir, err = os.Getwd()
	if err != nil {
		return nil, err
	}
	c.manifest, err = jobmanifest.Load(c.workDir)
	if err != nil {
		return nil, err
	}
	if err := storage.AdoptCloudSettings(c.manifest.Spec.Env); err != nil {
		return nil, err
	}
	c.host, c.environ, err = dryRun(ctx, c.workDir)
	if err != nil {
		c.findings.Checks = append(c.findings.Checks, taskCheck.Failf("%v", err))
	}
	return c, nil
}

// RunAlone checks this machine, with the job that is staged in the working directory. It reads a Config as JSON, and
// writes all the Findings again whenever they have grown.
func RunAlone(ctx context.Context, dryRun DryRun, config io.Reader, findings io.Writer) error {
	c, err := newChecker(ctx, dryRun)
	if err != nil {
		return err
	}
	if err := json.NewDecoder(config).Decode(&c.config); err != nil {
		return errors.New("this command is for `treadle diagnose` to run")
	}
	c.publish = func(found Findings) { err = errors.Join(err, json.NewEncoder(findings).Encode(found)) }
	c.run(ctx)
	return err
}

func (c *checker) run(ctx context.Context) {
	c.addVariableFacts()
	c.add(c.checkSystem(ctx), c.checkProcessors(), c.checkMemory(), c.checkDisks(), c.checkInfiniBand())
	limited, cancel := context.WithTimeoutCause(ctx, c.config.Limit,
		errors.New("it was not done in "+c.config.Limit.String()+" (--timeout)"))
	defer cancel()
	c.checkStorage(limited)
	gpus := c.checkGPUs(limited)
	defer gpus.release()
	c.checkPython(limited, gpus)
	if ctx.Err() == nil {
		c.findings.Complete = true
		c.add()
	}
}

// add records checks, and publishes all the findings so far.
func (c *checker) add(checks ...check.Check) {
	c.findings.Checks = append(c.findings.Checks, checks...)
	copied := c.findings
	copied.Checks, copied.Facts = slices.Clone(copied.Checks), maps.Clone(copied.Facts)
	c.publish(copied)
}

func (c *checker) addFact(fact, value string) {
	if value != "" {
		c.findings.Facts[fact] = value
	}
}

// shownVariables say where programs and libraries are found. Only their values are reported, since any other variable's
// may be a secret.
var shownVariables = []string{
	"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME", "JAVA_HOME", "HADOOP_HOME", "HADOOP_HDFS_HOME",
	"HADOOP_CONF_DIR", "ARROW_LIBHDFS_DIR", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES",
	"NCCL_SOCKET_IFNAME", "LANG", "LOCAL_DIRS",
}

func (c *checker) addVariableFacts() {
	var names []string
	for _, pair := range c.environ {
		name, value, _ := strings.Cut(pair, "=")
		names = append(names, name)
		if slices.Contains(shownVariables, name) {
			c.addFact("env."+name, value)
		}
	}
	c.addFact("env", strings.Join(names, " "))
}

func (c *checker) variable(name string) (value string) {
	for _, pair := range c.environ {
		if rest, found := strings.CutPrefix(pair, name+"="); found {
			value = rest
		}
	}
	return value
}

// warnUnlessTensorFlow turns a failure into a warning if the job uses another framework.
func (c *checker) warnUnlessTensorFlow(found check.Check) check.Check {
	if found.Status == check.Fail && c.manifest.Spec.Framework != jobspec.TensorFlow {
		found.Status = check.Warn
	}
	return found
}
