// Turns job.json into what is drawn. Times become seconds since the job's submission.

export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

export const maxOf = (items, measure) => items.reduce((top, item) => Math.max(top, measure(item)), 0);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

export function buildModel(job) {
  const origin = Date.parse(job.phases[0]?.start ?? job.runs[0]?.allocated ?? job.until);
  const at = (time) => (time ? Math.max(Date.parse(time) - origin, 0) / 1000 : undefined);
  const span = Math.max(at(job.until) || 0, 0.1);
  const runs = job.runs.map((run) => buildRun(run, job, at, span));
  const runsOf = groupBy(runs, (run) => run.task);
  // Tracked task types come first.
  const roleOf = ([type]) =>
    ["tracked", "untracked", "sidecar"].indexOf(job.types?.find(({ name }) => name === type)?.role);
  const types = Object.entries(job.instances ?? {}).sort((a, b) => roleOf(a) - roleOf(b));
  const tasks = types.flatMap(([type, instances]) =>
    Array.from({ length: instances }, (_, index) => {
      const own = runsOf.get(`${type}:${index}`) ?? [];
      return { name: `${type}:${index}`, type, runs: own, last: own.at(-1), state: stateOf(own.at(-1), job) };
    }),
  );
  const isShown = ({ name, start, end }) => name !== "finishing" || end !== start;
  const phases = job.phases.filter(isShown).map(({ name, start, end }) => ({ name, from: at(start), to: at(end) }));
  return { job, span, runs, types, tasks, phases };
}

function stateOf(run, job) {
  if (run?.result) return run.result;
  if (job.state === "unfinished") return "unknown";
  if (!run) return job.end ? "unstarted" : "waiting";
  return run.started ? "running" : "starting";
}

function buildRun(run, job, at, span) {
  const [started, end] = [at(run.started), at(run.ended) ?? span];
  const { usage } = run;
  let before = Object.fromEntries(job.point_columns.map((name) => [name, 0]));
  const samples = run.points.map((values) => {
    const now = Object.fromEntries(job.point_columns.map((name, column) => [name, values[column]]));
    const rate = (name) => Math.max(now[name] - before[name], 0) / Math.max(now.seconds - before.seconds, 0.001);
    const sample = {
      from: started + before.seconds,
      to: started + now.seconds,
      cpu: rate("cpu_seconds"),
      memory: now.memory_mb,
      gpu: Math.min(rate("gpu_seconds"), 1),
      gpuMemory: now.gpu_memory_mb,
      rows: rate("rows"),
      wait: Math.min(rate("input_wait_seconds"), 1),
    };
    before = now;
    return sample;
  });
  // While a run goes on, its usage covers only the time up to its last sample.
  const seconds = started === undefined ? 0 : before.seconds || end - started;
  return {
    ...run,
    times: { allocated: at(run.allocated), ready: at(run.ready), started, end },
    // The last sample ends with the run, and may be too short to have a rate.
    samples: samples.filter(({ from, to }) => to - from >= 0.4),
    seconds,
    feedSeconds: usage.first_batch_seconds ? Math.max(seconds - usage.first_batch_seconds, 0) : 0,
    cpuSeconds: usage.cpu_seconds + (usage.runner_cpu_seconds ?? 0),
    peak: usage.peak_memory_mb + (usage.runner_peak_memory_mb ?? 0),
  };
}

/** Gives the totals and means of some runs. A figure that was not measured is undefined. */
export function totals(runs) {
  const ratio = (some, above, below) => (sum(some, below) > 0 ? sum(some, above) / sum(some, below) : undefined);
  const seconds = (run) => run.seconds;
  const feedSeconds = (run) => run.feedSeconds;
  const sampled = runs.filter((run) => run.usage.sampled_gpus);
  const wait = ratio(runs, (run) => run.usage.input_wait_seconds ?? 0, feedSeconds);
  return {
    rows: sum(runs, (run) => run.usage.rows ?? 0),
    speed: ratio(runs, (run) => run.usage.rows ?? 0, feedSeconds),
    wait: wait && Math.min(wait, 1),
    cpu: ratio(runs, (run) => run.cpuSeconds, seconds),
    gpu: ratio(sampled, (run) => ((run.usage.gpu_percent ?? 0) / 100) * run.seconds, seconds),
    peak: maxOf(runs, (run) => run.peak) || undefined,
  };
}
