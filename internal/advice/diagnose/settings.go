package diagnose

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/treadle-ml/treadle/internal/advice/diagnose/check"
	"github.com/treadle-ml/treadle/internal/client/submitter"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	"github.com/treadle-ml/treadle/internal/job/redact"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const (
	settingsCheck check.Name = "settings"
	hadoopCheck   check.Name = "hadoop"
	identityCheck check.Name = "identity"

	oneWorker = "tony.worker.instances=1"
	// A probe needs room for TensorFlow and CUDA, but not for a model.
	maxProbeMemoryMB, masterMemoryMB = 4096, 1024
)

// buildSpecs reads the settings as `treadle submit` does, for a job that only starts its interpreter.
func (d *diagnosis) buildSpecs(ctx context.Context) error {
	flags, discard, err := submitter.FetchConfFile(ctx, d.Flags)
	if err != nil {
		return err
	}
	defer discard()
	given, err := jobspec.Settings(flags)
	if err != nil {
		return err
	}
	flags.Executes = "-V"
	if flags.PythonVenv != "" {
		flags.PythonBinaryPath = cmp.Or(flags.PythonBinaryPath, "bin/python")
	}
	flags.PythonBinaryPath = cmp.Or(flags.PythonBinaryPath, "python3")
	build := func(overrides ...string) (*jobspec.Spec, []string, error) {
		changed := *flags
		changed.Conf = slices.Concat(flags.Conf, overrides)
		return jobspec.Build(&changed)
	}
	job, warnings, err := build()
	if err == nil && len(job.Types) == 1 && job.Types[0].Name == jobspec.Solo && job.Types[0].Resources.GPUs == 0 {
		job, warnings, err = build(oneWorker) // settings that name no tasks are taken for a worker's
	}
	var probes *jobspec.Spec
	if err == nil {
		probes, _, err = build(oneWorker, "tony.worker.command=", "tony.application.framework="+jobspec.TensorFlow)
	}
	if err != nil {
		for _, warning := range warnings { // a mistyped key is often the error's cause
			d.logf("warning: %s", warning)
		}
		return err
	}
	d.secrets.learn(given.Settings, job.Env)
	d.settings["settings.json"] = redact.Settings(given.Settings.WithoutSecrets(), job.Env)
	d.job = job
	d.manifest = &jobmanifest.Manifest{
		Submitted: time.Now(), Local: flags.Local, Spec: d.forProbes(probes, job.Framework),
	}
	if len(warnings) == 0 {
		d.add(settingsCheck.Passf("every key is known; the interpreter is %s", probes.Interpreter))
	}
	for _, warning := range warnings {
		d.add(settingsCheck.Warnf("%s", warning))
	}
	return nil
}

// forProbes turns a job's spec into the probes'. It keeps what shapes a worker's container.
func (d *diagnosis) forProbes(spec *jobspec.Spec, framework string) *jobspec.Spec {
	worker := spec.Type(jobspec.Worker)
	worker.Resources = jobspec.Resources{MemoryMB: min(worker.Resources.MemoryMB, maxProbeMemoryMB), VCores: 1}
	spec.Types = []jobspec.TaskType{worker}
	spec.Master = jobspec.Resources{MemoryMB: masterMemoryMB, VCores: 1}
	spec.Name = "treadle diagnose"
	spec.Framework = framework
	spec.LogDir = ""
	// A second attempt gets past a node on which no master can run.
	spec.MaxAttempts = 2
	for _, path := range slices.Concat(d.Paths.Read, d.Paths.Write) {
		if strings.HasPrefix(path, "hdfs://") && !strings.HasPrefix(path, "hdfs:///") {
			spec.OtherFileSystems = append(spec.OtherFileSystems, path)
		}
	}
	return spec
}

// checkIdentity checks Hadoop's configuration and finds who the user is. If that succeeds, it returns the user's home.
func (d *diagnosis) checkIdentity() (home string, resolved bool) {
	const fix = "Set HADOOP_CONF_DIR to a folder with the cluster's core-site.xml, hdfs-site.xml and yarn-site.xml, " +
		"or add --local to check this machine."
	m := d.manifest
	files := slices.Concat(hadoopconf.SiteFiles(os.Getenv), m.Spec.HadoopFiles)
	var paths []string
	for _, file := range files {
		paths = append(paths, storage.Join(file))
	}
	hadoop, unreadable := hadoopconf.Load(paths...)
	d.secrets.learn(hadoop, nil)
	d.settings["hadoop.json"] = redact.Settings(hadoop.WithoutSecrets())
	home, err := submitter.Resolve(m)
	switch {
	case m.Local && m.HadoopProblem != "":
		d.add(hadoopCheck.Warnf("a local job could not use HDFS: %s", m.HadoopProblem))
	case m.Local:
	case len(files) == 0:
		d.add(hadoopCheck.Failf("no configuration was found").WithFix(fix))
		return "", false
	case unreadable != nil:
		d.add(hadoopCheck.Failf("%v", unreadable).WithFix("Mend that file."))
		return "", false
	default:
		d.add(hadoopCheck.Passf("%s; the default file system is %s", describeFiles(paths), hadoop.DefaultFS()))
	}
	if err != nil {
		m.Hadoop = hadoop.WithoutSecrets()
		m.HadoopProblem = err.Error()
		d.add(identityCheck.Failf("%v", err))
		return "", false
	}
	if m.HadoopProblem == "" {
		d.add(identityCheck.Passf("%s", describeUser(m)))
	}
	return home, true
}

// describeFiles lists paths, and names the folder of the first only once.
func describeFiles(paths []string) string {
	var names []string
	folder := storage.Join(paths[0], "..")
	for _, path := range paths {
		names = append(names, strings.TrimPrefix(path, folder+"/"))
	}
	return strings.Join(names, ", ") + " in " + folder
}

func describeUser(m *jobmanifest.Manifest) string {
	text := m.User.Name + " (" + m.User.Source + ")"
	if m.User.RealName != "" {
		text += ", through " + m.User.RealName
	}
	switch proof := m.User.Proof; {
	case proof != nil && proof.Kerberos != nil:
		return text + ", as the principal " + proof.Kerberos.Principal.String()
	case proof != nil:
		return text + ", with tokens and no Kerberos ticket"
	case m.Local:
		return text
	}
	return text + "; the cluster asks for no proof"
}
