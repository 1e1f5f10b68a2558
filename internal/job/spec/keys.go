package spec

// A setting is one key, bound to where its value goes. TYPE and GROUP in a key stand for a name, and
// a last * for anything. A setting without set has no effect, and its help says why.
type setting struct {
	key, fallback, help string
	set                 func(value string) error
}

type section struct {
	title    string
	settings []setting
}

const (
	commandKey      = "tony.containers.command"
	containerEnvKey = "tony.containers.envs"
	executionEnvKey = "tony.execution.envs"
	resourcesKey    = "tony.containers.resources"
	principalKey    = "treadle.kerberos.principal"
	keytabKey       = "treadle.kerberos.keytab"
	logDirKey       = "tony.application.tensorboard-log-dir"

	noJVM    = "no container has a JVM"
	noPortal = "it is for TonY's portal, which `treadle history` replaces"
)

// OpenFilesKey takes up to MaxOpenFiles.
const (
	OpenFilesKey = "treadle.feed.open-files"
	MaxOpenFiles = 64
)

// table is every key. It drives parsing, validation, suggestions and docs/reference/configuration.md.
// T and g take the values of the keys with TYPE and GROUP.
func (d *draft) table(t *typeDraft, g *groupDraft) []section {
	return []section{
		{"Task types", []setting{
			{"tony.TYPE.instances", "0", "How many tasks.", atLeast(0, &t.Instances)},
			{"tony.TYPE.memory", "2g", "Each container's memory.", memory(&t.Resources.MemoryMB)},
			{
				"tony.TYPE.vcores", "1", "Each container's cores. The TensorBoard sidecar's default is 2.",
				atLeast(1, &t.Resources.VCores),
			},
			{"tony.TYPE.gpus", "0", "Each container's `yarn.io/gpu`.", atLeast(0, &t.Resources.GPUs)},
			{"tony.TYPE.command", "", "The type's whole command, in place of `--executes`.", text(&t.Command)},
			{"tony.TYPE.resources", "", "[Files](files.md) for this type.", paths(&t.files)},
			{"tony.TYPE.node-label", "", "The partition that its containers come from.", text(&t.Label)},
			{
				"tony.TYPE.placement-spec", "", "A YARN placement constraint, such as `NOTIN,NODE,worker`.",
				text(&t.Placement),
			},
			{"tony.TYPE.allocation-tags", "", "The tags that constraints refer to.", list(&t.Tags)},
			{"tony.docker.TYPE.image", "", "The type's Docker image.", text(&t.Image)},
			{
				"treadle.TYPE.max-restarts", "0", "How often each task is restarted by itself. For asynchronous jobs.",
				atLeast(0, &t.MaxRestarts),
			},
		}},
		{"All tasks", []setting{
			{commandKey, "", "The command when `--executes` is not given.", text(&d.command)},
			{containerEnvKey, "", "`A=1,B=2`, as `--container_env`.", variables(&d.containerEnv)},
			{executionEnvKey, "", "`A=1,B=2`, as `--shell_env`.", variables(&d.executionEnv)},
			{resourcesKey, "", "[Files](files.md) for every task.", paths(&d.files)},
			{"tony.containers.placement-spec", "", "For types that have none.", text(&d.placement)},
			{"tony.containers.allocation-tags", "", "For types that have none.", list(&d.allocationTags)},
			{"tony.docker.enabled", "false", "Use YARN's Docker runtime.", boolean(&d.docker)},
			{
				"tony.docker.containers.image", "", "The image of types that have none, and of the master.",
				text(&d.image),
			},
			{"tony.docker.containers.mount", "", "Mounts, as YARN takes them.", text(&d.Mounts)},
			{
				"treadle.network.interface", "",
				"[The network](jobs.md#choosing-a-network) on which tasks reach each other, such as `ib0`, `ib*,eth0` or `10.1.0.0/16`.", interfaces(&d.Interfaces),
			},
			{
				"treadle.port.hold", "true",
				"Keep a task's ports reserved while it runs. A server then needs `SO_REUSEADDR`.", boolean(&d.HoldPort),
			},
			{
				OpenFilesKey, "0",
				"How many files a feed [reads ahead in](feed.md#many-small-files), up to 64. 0 leaves that to the feed.", between(0, MaxOpenFiles, &d.FeedOpenFiles),
			},
		}},
		{"The application", []setting{
			{"tony.application.name", "TensorFlowApplication", "The name in YARN.", text(&d.Name)},
			{"tony.application.type", "TONY", "The application type in YARN.", text(&d.Kind)},
			{"tony.application.tags", "", "YARN tags, separated by commas.", list(&d.Tags)},
			{"tony.yarn.queue", "default", "The queue.", text(&d.Queue)},
			{"tony.application.node-label", "", "The partition for all containers.", text(&d.Label)},
			{
				"tony.application.placement-spec", "", "A further constraint, for types without allocation tags.",
				text(&d.applicationPlacement),
			},
			{
				"tony.application.framework", TensorFlow, "Or `pytorch`, `mxnet` or `standalone`.",
				oneOf(&d.Framework, TensorFlow, PyTorch, MXNet, "horovod", Standalone),
			},
			{
				"tony.application.distributed-mode", "GANG",
				"`FCFS` starts each task at once, without the cluster's addresses.", oneOf(&d.mode, "GANG", "FCFS"),
			},
			{logDirKey, "", "Runs TensorBoard on this folder, as a sidecar.", text(&d.LogDir)},
			{"tony.python-exec-path", "", "TensorBoard's interpreter, if not the tasks'.", text(&d.sidecarInterpreter)},
			{"tony.application.hdfs-conf-path", "", "A further `hdfs-site.xml`.", paths(&d.HadoopFiles)},
			{"tony.application.yarn-conf-path", "", "A further `yarn-site.xml`.", paths(&d.HadoopFiles)},
			{
				"tony.application.hadoop.location", "",
				"An archive of Hadoop for every task, unpacked under its own name, or that of `URL#name`.",
				paths(&d.hadoopArchive),
			},
			{"tony.application.hadoop.classpath", "", "The tasks' `CLASSPATH`, if not YARN's.", text(&d.Classpath)},
		}},
		{"The application master", []setting{
			{
				"tony.am.memory", "1g",
				"Its memory, or that of a single-node or preprocessing task, whose default is 2g.",
				memory(&d.AM.MemoryMB),
			},
			{"tony.am.vcores", "1", "Its cores, or that task's.", atLeast(1, &d.AM.VCores)},
			{"tony.am.gpus", "0", "That task's GPUs.", atLeast(0, &d.AM.GPUs)},
			{"tony.am.command", "", "That task's command, in place of `--executes`.", text(&d.soloCommand)},
			{"tony.am.resources", "", "That task's files.", paths(&d.soloFiles)},
			{
				"tony.docker.am.image", "",
				"The Docker image of the master and that task. Without any, they run outside Docker.", text(&d.AMImage),
			},
			{"tony.am.node-label", "", "The partition for the master and that task.", text(&d.AMLabel)},
			{
				inMasterKey, "false",
				"Run the `ps` tasks [in its container](jobs.md#parameter-servers), which grows by their memory and cores.", boolean(&d.serversInMaster),
			},
			{
				"treadle.control.ports", "",
				"The master's port, or a range such as `41000-41099`. By default any free one.", ports(&d.ControlPorts),
			},
		}},
		{"Order and outcome", []setting{
			{
				"tony.application.enable-preprocess", "false", "Run the command once before all tasks.",
				boolean(&d.preprocess),
			},
			{"tony.application.prepare-stage", "", "Types that run first.", list(&d.preparing)},
			{
				"tony.application.training-stage", "", "Types that wait for those. Either list implies the other.",
				list(&d.training),
			},
			{
				"tony.application.untracked.jobtypes", ParameterServer,
				"Types that the job does not wait for. Their failure fails it.", list(&d.untracked),
			},
			{
				"tony.application.sidecar.jobtypes", TensorBoard,
				"Types that the job does not wait for, and that may fail.", list(&d.sidecars),
			},
			{
				"tony.application.fail-on-worker-failure-enabled", "",
				"`false` lets tasks other than the chief fail. `true` lets not even a sidecar.",
				oneOf(&d.failOnAny, "true", "false"),
			},
			{
				"tony.application.stop-on-failure-jobtypes", ParameterServer,
				"Types whose failure fails the job even then.", list(&d.vital),
			},
			{"tony.application.group.GROUP", "", "Names a list of types.", list(&g.types)},
			{
				"tony.application.dependency.TYPE.timeout.after.GROUP", "",
				"Seconds that the type may outlive the group before the job fails.", seconds(&t.deadline(g.name).Limit),
			},
			{
				"tony.application.dependency.TYPE.timeout.after.GROUP.ignored", "false",
				"Stop waiting for the type then, rather than fail.", boolean(&t.deadline(g.name).Lenient),
			},
		}},
		{"Failures", []setting{
			{
				"tony.am.retry-count", "0", "How often all tasks are started again after a failure.",
				atLeast(0, &d.Retries),
			},
			{
				"treadle.max-interruptions", "25", "How many preemptions and lost nodes a job with restarts survives.",
				atLeast(0, &d.MaxInterruptions),
			},
			{
				"treadle.am.max-attempts", "5",
				"How many failures of the master end the job. The cluster's own limit, often 2, caps it.",
				atLeast(1, &d.MaxAttempts),
			},
			{
				"treadle.am.failure-window", "10m",
				"How long a failure of the master counts. 0 is for good, as it always is with treadle.ps.in-am.",
				duration(&d.FailureWindow),
			},
			{
				"treadle.am.recovery-timeout", "20m",
				"How long tasks run on without a master, for YARN to start another.", duration(&d.RecoveryTimeout),
			},
			{
				"treadle.node.max-failures", "2", "After this many failures on a node, it is avoided. 0 is never.",
				atLeast(0, &d.MaxNodeFailures),
			},
			{
				"treadle.stall.timeout", "10m", "How long tasks may be idle before that is reported.",
				duration(&d.StallTimeout),
			},
			{
				"treadle.stall.fail", "false",
				"Treat a stall as a failure, and likewise a task that is idle after the chief.", boolean(&d.StallFails),
			},
			{
				"treadle.stop.grace", "5s", "Time from SIGTERM to SIGKILL when Treadle stops a task.",
				duration(&d.StopGrace),
			},
			{
				"tony.task.executor.execution.error-message-max-depth", "20",
				"How many of a failed task's last lines of stderr are quoted.", atLeast(0, &d.StderrLines),
			},
		}},
		{"Time limits", []setting{
			{"tony.application.timeout", "0", "For the whole job.", timeout(&d.Timeout)},
			{"tony.am.startup-timeout", "0", "Until the master runs.", timeout(&d.StartupTimeout)},
			{
				"tony.container.allocation.timeout", "0", "Until a gang has all its containers ready.",
				timeout(&d.AllocationTimeout),
			},
			{
				"treadle.gang.patience", "20s",
				"How long part of a gang keeps its containers before it lets other jobs have them. It doubles each time.", duration(&d.GangPatience),
			},
			{
				"tony.container.registration.timeout", "0", "From a container's grant until its runner reports.",
				timeout(&d.RegistrationTimeout),
			},
			{
				"tony.task.executor.registry-timeout-sec", "0", "Seconds that a runner waits at the gang barrier.",
				seconds(&d.BarrierTimeout),
			},
			{"tony.task.executor.execution-timeout-ms", "0", "For each task's command.", timeout(&d.CommandTimeout)},
			{"tony.worker.timeout", "0", "The same, as TonY 0.4 called it.", timeout(&d.oldCommandTimeout)},
			{
				"tony.task.heartbeat-interval-ms", "1000",
				"The time between a runner's heartbeats. With over 1,000 tasks it grows, up to a fifth of their limit.",
				interval(&d.HeartbeatInterval),
			},
			{
				"tony.task.max-missed-heartbeats", "25", "After this many (3 at least), the master gives a runner up.",
				atLeast(0, &d.MaxMissedHeartbeats),
			},
		}},
		{"Caps", []setting{
			{"tony.TYPE.max-instances", "-1", "On the type's tasks. -1 is none.", atLeast(-1, &t.maxInstances)},
			{"tony.task.max-total-instances", "-1", "On all tasks.", atLeast(-1, &d.maxTasks)},
			{"tony.task.max-total-memory", "-1", "On the sum of their memory.", memoryCap(&d.maxTotal.MemoryMB)},
			{"tony.task.max-total-vcores", "-1", "On the sum of their cores.", atLeast(-1, &d.maxTotal.VCores)},
			{"tony.task.max-total-gpus", "-1", "On the sum of their GPUs.", atLeast(-1, &d.maxTotal.GPUs)},
		}},
		{"Sampling and storage", []setting{
			{
				"tony.task.metrics-interval-ms", "5000",
				"How often a task's use of CPU, memory and GPUs is sampled. Early in a run it is more often.",
				interval(&d.SampleInterval),
			},
			{"tony.task.gpu-metrics.enabled", "true", "Whether its GPUs are.", boolean(&d.SampleGPUs)},
			{"tony.gpu-exec-path", "nvidia-smi", "Where `nvidia-smi` is on the nodes.", text(&d.NvidiaSMI)},
			{
				"treadle.filesystem.enabled", "true",
				"Whether TensorFlow can open `hdfs://` and `s3://` paths through Treadle.", boolean(&d.RemoteFiles),
			},
			{
				"treadle.staging.dir", "",
				"Where a job's files are put. By default `.treadle` in your home: on the default file system, or on this machine with `--local`.", text(&d.StagingDir),
			},
			{
				"treadle.cache.retention", "168h", "How long an unused environment stays in the cache there.",
				duration(&d.CacheRetention),
			},
			{
				"treadle.history.dir", "",
				"Where jobs' events, samples and output are kept. By default `history` in the staging folder. To share one among users, have the superuser create it, with mode 1777.", text(&d.HistoryDir),
			},
			{
				"treadle.history.max-log-size", "64m",
				"How much of a job's output is kept there: its start and its end.", megabytes(&d.HistoryLogMB),
			},
		}},
		{"Secure clusters", []setting{
			{
				principalKey, "",
				"Who [logs in with the keytab](security.md#jobs-that-outlive-their-tokens), as `--principal`.",
				text(&d.Principal),
			},
			{keytabKey, "", "That file, on the submitter's machine, as `--keytab`.", text(&d.Keytab)},
			{
				"treadle.acls.view", "",
				"Who else may see [the job's page](history.md#who-may-see-it) and its logs in YARN: `user1,user2 group1,group2`, or `*`.", acl(&d.Viewers),
			},
			{
				"tony.other.namenodes", "",
				"Further file systems that tasks need tokens for, such as `hdfs://archive`.", list(&d.OtherFileSystems),
			},
		}},
		{"Keys without effect", []setting{
			{key: "tony.application.security.enabled", help: "security is detected from Hadoop's configuration"},
			{
				key:  "tony.application.mapred-conf-path",
				help: "MapReduce's settings are not read; set tony.application.hadoop.location and .classpath",
			},
			{
				key:  "tony.application.num-client-rm-connect-retries",
				help: "yarn.resourcemanager.connect.max-wait.ms sets that limit",
			},
			{key: "tony.am.wait-client-signal-stop-timeout-sec", help: "the master does not wait for its client"},
			{key: "tony.TYPE.depends-on", help: "TonY never read it either; use tony.application.prepare-stage"},
			{key: "tony.task.executor.jvm.opts", help: noJVM},
			{key: "tony.task.am.jvm.opts", help: noJVM},
			{key: "tony.task.default.jvm.opts", help: noJVM},
			{key: "tony.horovod.*", help: "Horovod is not supported"},
			{key: "tony.version-info.*", help: "it describes a build of TonY"},
			{key: "tony.history.*", help: "history is kept in treadle.history.dir"},
			{key: "tony.portal.*", help: noPortal},
			{key: "tony.keytab.*", help: noPortal + "; a job takes --principal and --keytab"},
			{key: "tony.http.*", help: noPortal},
			{key: "tony.https.*", help: noPortal},
			{key: "tony.secret.key", help: noPortal},
		}},
	}
}
