import { drawCharts } from "./charts.js";
import { drawEvents, drawSettings } from "./details.js";
import { byId, fetchJSON, note } from "./dom.js";
import { filterLog, followLog, offerTasks } from "./logs.js";
import { digest } from "./model.js";
import { drawOverview } from "./overview.js";
import { drawTimeline, showMoreTasks } from "./timeline.js";

let model;
/** The task that stands out in the charts, and whose log is shown. */
let chosen;

function choose(task) {
  chosen = task === chosen ? undefined : task;
  filterLog(chosen);
  drawGraphics();
}

function showLog(task) {
  chosen = undefined;
  choose(task);
  byId("logs").scrollIntoView();
}

function drawGraphics() {
  if (!model) return;
  drawTimeline(model, chosen, choose);
  drawCharts(model, chosen, choose);
}

function explain(error) {
  if (!model?.job.live) return `Cannot read this job: ${error.message}`;
  return `The application master does not answer, so this page stands still. If the job has ended, "treadle history ${model.job.id}" shows all of it.`;
}

async function refresh() {
  const began = performance.now();
  let pause = 5000;
  try {
    model = digest(await fetchJSON("job.json"));
    document.querySelector("main").hidden = false;
    offerTasks(model);
    followLog();
    drawOverview(model, showLog);
    drawGraphics();
    drawEvents(model);
    drawSettings(model);
    note("trouble", "");
    if (model.job.end) return;
    // A big job takes long to send and to draw, and is asked less often.
    pause = Math.max(model.job.live ? 2000 : 10_000, 8 * (performance.now() - began)) - (performance.now() - began);
  } catch (error) {
    note("trouble", explain(error));
  }
  setTimeout(refresh, pause);
}

addEventListener("resize", drawGraphics);
byId("task-filter").addEventListener("input", drawGraphics);
byId("more-tasks").addEventListener("click", () => {
  showMoreTasks();
  drawGraphics();
});
refresh();
