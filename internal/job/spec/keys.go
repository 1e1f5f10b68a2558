package spec

// A setting is one key, bound to where its value goes. TYPE and GROUP in a key stand for a name, and a final * for
// anything. A setting without a set function has no effect, and its help says why.
type setting struct {
	key, defaultValue, help string
	set                     func(value string) error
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
			{"tony.TYPE.instances", "0", "The number of tasks of this type.", atLeast(0, &t.Instances)},
			{"tony.TYPE.memory", "2g", "The memory of each task's container.", memory(&t.Resources.MemoryMB)},
			{
				"tony.TYPE.vcores", "1",
				"The cores of each task's container. The TensorBoard sidecar's default is 2.",
				atLeast(1, &t.Resources.VCores),
			},
			{
				"tony.TYPE.gpus", "0",
				"The GPUs of each task's container, as YARN's resource `yarn.io/gpu`.",
				atLeast(0, &t.Resources.GPUs),
			},
			{
				"tony.TYPE.command", "",
				"The whole command for this type's tasks, in place of `--executes`.",
				text(&t.Command),
			},
			{"tony.TYPE.resources", "", "[Files](files.md) to ship to this type's tasks.", paths(&t.files)},
			{
				"tony.TYPE.node-label", "",
				"The YARN node label of the nodes that this type's tasks run on.",
				text(&t.Label),
			},
			{
				"tony.TYPE.placement-spec", "",
				"A YARN placement constraint, such as `NOTIN,NODE,worker`.",
				text(&t.Placement),
			},
			{
				"tony.TYPE.allocation-tags", "",
				"Tags for this type's containers, which placement constraints can refer to.",
				list(&t.Tags),
			},
			{"tony.docker.TYPE.image", "", "The Docker image of this type's tasks.", text(&t.Image)},
			{
				"treadle.TYPE.max-restarts", "0",
				"How many times each failed task is restarted alone, while the others keep running. " +
					"For asynchronous jobs.",
				atLeast(0, &t.MaxRestarts),
			},
		}},
		{"All tasks", []setting{
			{commandKey, "", "The command that tasks run when `--executes` is not given.", text(&d.command)},
			{
				containerEnvKey, "",
				"Environment variables, written `A=1,B=2`. They work like `--container_env`.",
				variables(&d.containerEnv),
			},
			{
				executionEnvKey, "",
				"Environment variables, written `A=1,B=2`. They work like `--shell_env`.",
				variables(&d.executionEnv),
			},
			{resourcesKey, "", "[Files](files.md) to ship to every task.", paths(&d.files)},
			{
				"tony.containers.placement-spec", "",
				"The placement constraint of the task types that have none of their own.",
				text(&d.placement),
			},
			{
				"tony.containers.allocation-tags", "",
				"The allocation tags of the task types that have none of their own.",
				list(&d.allocationTags),
			},
			{"tony.docker.enabled", "false", "Use YARN's Docker runtime.", boolean(&d.docker)},
			{
				"tony.docker.containers.image", "",
				"The Docker image of the master, and of the task types that have none of their own.",
				text(&d.image),
			},
			{
				"tony.docker.containers.mount", "",
				"The folders to mount in Docker containers, in YARN's syntax.",
				text(&d.Mounts),
			},
			{
				"treadle.network.interface", "",
				"[The network](jobs.md#choosing-a-network) on which tasks reach each other, such as `ib0`, " +
					"`ib*,eth0` or `10.1.0.0/16`.",
				interfaces(&d.Interfaces),
			},
			{
				"treadle.port.hold", "true",
				"Keep a task's ports reserved while it runs. A server must then set `SO_REUSEADDR` to listen on one.",
				boolean(&d.HoldPort),
			},
			{
				CacheSizeKey, defaultCacheSize,
				"The most disk space that each task's [cache](cache.md) takes. With 0 no feed has one.",
				cacheSize(&d.FeedCacheMB),
			},
			{
				OpenFilesKey, "0",
				"Overrides how many files a feed [reads at once](feed.md#many-small-files), up to 64. " +
					"With 0 the feed adapts that to its storage.",
				between(0, MaxOpenFiles, &d.FeedOpenFiles),
			},
		}},
		{"The application", []setting{
			{"tony.application.name", "TensorFlowApplication", "The job's name in YARN.", text(&d.Name)},
			{"tony.application.type", "TONY", "The application type in YARN.", text(&d.Kind)},
			{"tony.application.tags", "", "YARN tags, separated by commas.", list(&d.Tags)},
			{"tony.yarn.queue", "default", "The YARN queue that the job runs in.", text(&d.Queue)},
			{
				"tony.application.node-label", "",
				"The YARN node label of the nodes that all containers run on.",
				text(&d.Label),
			},
			{
				"tony.application.placement-spec", "",
				"One more placement constraint, for the task types that have no allocation tags.",
				text(&d.applicationPlacement),
			},
			{
				"tony.application.framework", TensorFlow,
				"Decides which environment variables tasks get: `tensorflow`, `pytorch`, `mxnet` or `standalone`.",
				oneOf(&d.Framework, TensorFlow, PyTorch, MXNet, "horovod", Standalone),
			},
			{
				"tony.application.distributed-mode", "GANG",
				"`GANG` starts the tasks together. `FCFS` starts each once it has a container, " +
					"without the other tasks' addresses.",
				oneOf(&d.mode, "GANG", "FCFS"),
			},
			{logDirKey, "", "Runs TensorBoard on this folder, as a sidecar.", text(&d.LogDir)},
			{
				"tony.python-exec-path", "",
				"The Python that runs TensorBoard. By default it is the one that runs the tasks.",
				text(&d.sidecarInterpreter),
			},
			{
				"tony.application.hdfs-conf-path", "",
				"One more `hdfs-site.xml`, which is read after Hadoop's own.",
				paths(&d.HadoopFiles),
			},
			{
				"tony.application.yarn-conf-path", "",
				"One more `yarn-site.xml`, which is read after Hadoop's own.",
				paths(&d.HadoopFiles),
			},
			{
				"tony.application.hadoop.location", "",
				"An archive of Hadoop to ship to every task. " +
					"It is unpacked under its own name, or as `name` if you write `URL#name`.",
				paths(&d.hadoopArchive),
			},
			{
				"tony.application.hadoop.classpath", "",
				"The tasks' `CLASSPATH`, in place of the one that YARN gives them.",
				text(&d.Classpath),
			},
		}},
		{"The application master", []setting{
			{
				"tony.am.memory", "1g",
				"The master's memory. In a single-node or preprocessing job it is that task's memory, " +
					"with a default of 2g.",
				memory(&d.Master.MemoryMB),
			},
			{
				"tony.am.vcores", "1",
				"The cores of the master, or of the single-node or preprocessing task.",
				atLeast(1, &d.Master.VCores),
			},
			{"tony.am.gpus", "0", "The GPUs of the single-node or preprocessing task.", atLeast(0, &d.Master.GPUs)},
			{
				"tony.am.command", "",
				"The command of the single-node or preprocessing task, in place of `--executes`.",
				text(&d.soloCommand),
			},
			{"tony.am.resources", "", "Files to ship to the single-node or preprocessing task.", paths(&d.soloFiles)},
			{
				"tony.docker.am.image", "",
				"The Docker image of the master, and of the single-node or preprocessing task. " +
					"With no image here or in `tony.docker.containers.image`, they run outside Docker.",
				text(&d.MasterImage),
			},
			{
				"tony.am.node-label", "",
				"The YARN node label for the master, and for the single-node or preprocessing task.",
				text(&d.MasterLabel),
			},
			{
				inMasterKey, "false",
				"Run the `ps` tasks [in the master's container](jobs.md#parameter-servers), " +
					"which grows by their memory and cores.",
				boolean(&d.serversInMaster),
			},
			{
				"treadle.control.ports", "",
				"The master's port, or a range such as `41000-41099`. By default any free one.",
				ports(&d.ControlPorts),
			},
		}},
		{"Order and outcome", []setting{
			{
				"tony.application.enable-preprocess", "false",
				"Run the command once, in a preprocessing task, before all other tasks start.",
				boolean(&d.preprocess),
			},
			{
				"tony.application.prepare-stage", "",
				"The task types that run first, before those of the training stage.",
				list(&d.preparing),
			},
			{
				"tony.application.training-stage", "",
				"The task types that wait for the prepare stage to end. " +
					"If you set only one of the two lists, the other has all remaining types.",
				list(&d.training),
			},
			{
				"tony.application.untracked.jobtypes", ParameterServer,
				"The task types that the job does not wait for. If such a task fails, the job fails.",
				list(&d.untracked),
			},
			{
				"tony.application.sidecar.jobtypes", TensorBoard,
				"The task types that the job does not wait for, and that may fail without failing the job.",
				list(&d.sidecars),
			},
			{
				"tony.application.fail-on-worker-failure-enabled", "",
				"With `false`, the job goes on when a tracked task other than the chief fails. " +
					"With `true`, even a sidecar's failure fails the job.",
				oneOf(&d.failOnAny, "true", "false"),
			},
			{
				"tony.application.stop-on-failure-jobtypes", ParameterServer,
				"The task types whose failure fails the job even if `fail-on-worker-failure-enabled` is `false`.",
				list(&d.vital),
			},
			{
				"tony.application.group.GROUP", "",
				"Defines a group: a list of task types that a `dependency` key can refer to.",
				list(&g.types),
			},
			{
				"tony.application.dependency.TYPE.timeout.after.GROUP", "",
				"How many seconds this type's tasks may keep running after the group's tasks have ended. " +
					"Then the job fails.",
				seconds(&t.deadline(g.name).Limit),
			},
			{
				"tony.application.dependency.TYPE.timeout.after.GROUP.ignored", "false",
				"When that timeout passes, stop waiting for the type's tasks, rather than fail the job.",
				boolean(&t.deadline(g.name).Lenient),
			},
		}},
		{"Failures", []setting{
			{
				"tony.am.retry-count", "0",
				"How many times all tasks are started again after a failure.",
				atLeast(0, &d.Retries),
			},
			{
				"treadle.max-interruptions", "25",
				"How many preemptions and lost nodes a job with retries or restarts survives. They use up neither.",
				atLeast(0, &d.MaxInterruptions),
			},
			{
				"treadle.am.max-attempts", "5",
				"How many failures of the master end the job. The cluster's own limit, often 2, caps it.",
				atLeast(1, &d.MaxAttempts),
			},
			{
				"treadle.am.failure-window", "10m",
				"How long a failure of the master counts towards `treadle.am.max-attempts`. " +
					"With 0 it counts for ever, as it always does with `treadle.ps.in-am`.",
				duration(&d.FailureWindow),
			},
			{
				"treadle.am.recovery-timeout", "20m",
				"How long tasks keep running without a master, while they wait for YARN to start another.",
				duration(&d.RecoveryTimeout),
			},
			{
				"treadle.node.max-failures", "2",
				"The job avoids a node after this many failures on it. With 0 it never avoids a node.",
				atLeast(0, &d.MaxNodeFailures),
			},
			{
				"treadle.stall.timeout", "10m",
				"How long all tasks may be idle before the job reports a stall.",
				duration(&d.StallTimeout),
			},
			{
				"treadle.stall.fail", "false",
				"Treat a stall as a failure. A task that stays idle after the chief has finished then counts as " +
					"failed too.",
				boolean(&d.StallFails),
			},
			{
				"treadle.stop.grace", "5s",
				"Time from SIGTERM to SIGKILL when Treadle stops a task.",
				duration(&d.StopGrace),
			},
			{
				"tony.task.executor.execution.error-message-max-depth", "20",
				"How many of the last lines of a failed task's stderr are quoted in the job's report.",
				atLeast(0, &d.StderrLines),
			},
		}},
		{"Time limits", []setting{
			{"tony.application.timeout", "0", "How long the whole job may run.", timeout(&d.Timeout)},
			{
				"tony.am.startup-timeout", "0",
				"How long the job may wait for its master to start.",
				timeout(&d.StartupTimeout),
			},
			{
				"tony.container.allocation.timeout", "0",
				"How long a gang may wait until all its containers are ready.",
				timeout(&d.AllocationTimeout),
			},
			{
				"treadle.gang.patience", "20s",
				"How long a gang that has only some of its containers waits for another, " +
					"before it gives them back so that other jobs can start. The wait doubles each time.",
				duration(&d.GangPatience),
			},
			{
				"tony.container.registration.timeout", "0",
				"How long a runner may take to report to the master, from when its container is granted.",
				timeout(&d.RegistrationTimeout),
			},
			{
				"tony.task.executor.registry-timeout-sec", "0",
				"How many seconds a task that is ready may wait for the rest of its gang.",
				seconds(&d.BarrierTimeout),
			},
			{
				"tony.task.executor.execution-timeout-ms", "0",
				"How long each task's command may run.",
				timeout(&d.CommandTimeout),
			},
			{
				"tony.worker.timeout", "0",
				"TonY 0.4's name for `tony.task.executor.execution-timeout-ms`.",
				timeout(&d.oldCommandTimeout),
			},
			{
				"tony.task.heartbeat-interval-ms", "1000",
				"The time between a runner's heartbeats. In a job of over 1,000 tasks it grows, " +
					"up to a fifth of the time after which a silent runner counts as lost.",
				interval(&d.HeartbeatInterval),
			},
			{
				"tony.task.max-missed-heartbeats", "25",
				"A runner counts as lost after it has missed this many heartbeats, or 3 if that is more.",
				atLeast(0, &d.MaxMissedHeartbeats),
			},
		}},
		{"Caps", []setting{
			{
				"tony.TYPE.max-instances", "-1",
				"The most tasks that this type may have. -1 is no limit.",
				atLeast(-1, &t.maxInstances),
			},
			{"tony.task.max-total-instances", "-1", "The most tasks that the job may have.", atLeast(-1, &d.maxTasks)},
			{
				"tony.task.max-total-memory", "-1",
				"The most memory that all tasks together may ask for.",
				memoryCap(&d.maxTotal.MemoryMB),
			},
			{
				"tony.task.max-total-vcores", "-1",
				"The most cores that all tasks together may ask for.",
				atLeast(-1, &d.maxTotal.VCores),
			},
			{
				"tony.task.max-total-gpus", "-1",
				"The most GPUs that all tasks together may ask for.",
				atLeast(-1, &d.maxTotal.GPUs),
			},
		}},
		{"Sampling and storage", []setting{
			{
				"tony.task.metrics-interval-ms", "5000",
				"The time between samples of a task's use of CPU, memory and GPUs. " +
					"Early in a run, samples are more frequent.",
				interval(&d.SampleInterval),
			},
			{
				"tony.task.gpu-metrics.enabled", "true",
				"Whether a task's use of its GPUs is sampled.",
				boolean(&d.SampleGPUs),
			},
			{"tony.gpu-exec-path", "nvidia-smi", "Where `nvidia-smi` is on the nodes.", text(&d.NvidiaSMI)},
			{
				"treadle.filesystem.enabled", "true",
				"Whether TensorFlow can open `hdfs://` and `s3://` paths through Treadle.",
				boolean(&d.RemoteFiles),
			},
			{
				"treadle.staging.dir", "",
				"The staging folder, through which a job's files reach its containers. By default it is " +
					"`.treadle` in your home: on the default file system, or on this machine with `--local`.",
				text(&d.StagingDir),
			},
			{
				"treadle.cache.retention", "168h",
				"How long an unused Python environment stays in the staging folder's cache.",
				duration(&d.CacheRetention),
			},
			{
				"treadle.history.dir", "",
				"Where jobs' events, samples and output are kept. By default `history` in the staging folder. " +
					"To share one among users, have the superuser create it, with mode 1777.",
				text(&d.HistoryDir),
			},
			{
				"treadle.history.max-log-size", "64m",
				"How much of a job's output is kept in its history. Past that size, the start and the end are kept.",
				megabytes(&d.HistoryLogMB),
			},
		}},
		{"Secure clusters", []setting{
			{
				principalKey, "",
				"The Kerberos principal that [logs in with the " +
					"keytab](security.md#jobs-that-outlive-their-tokens). The same as `--principal`.",
				text(&d.Principal),
			},
			{
				keytabKey, "",
				"The keytab file, on the machine that you submit from. The same as `--keytab`.",
				text(&d.Keytab),
			},
			{
				"treadle.acls.view", "",
				"Who else may see [the job's page](history.md#who-may-see-it) and its logs in YARN: " +
					"`user1,user2 group1,group2`, or `*`.",
				acl(&d.Viewers),
			},
			{
				"tony.other.namenodes", "",
				"Further file systems that tasks need tokens for, such as `hdfs://archive`.",
				list(&d.OtherFileSystems),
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
