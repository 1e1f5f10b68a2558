// The page of one job. It polls job.json until the job has ended, and redraws each part.

import { drawCharts } from "./charts.js";
import { drawEvents, drawSettings } from "./details.js";
import { byId, fetchJSON, note } from "./dom.js";
import { drawFeeds } from "./feeds.js";
import { filterLog, followLog, offerTasks } from "./logs.js";
import { buildModel } from "./model.js";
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
  const advice = `If the job has ended, "treadle history ${model.job.id}" shows all of it.`;
  return `The application master does not answer, so this page stands still. ${advice}`;
}

async function refresh() {
  const began = performance.now();
  let period = 5000;
  try {
    const job = await fetchJSON("job.json");
    const drawing = performance.now();
    model = buildModel(job);
    document.querySelector("main").hidden = false;
    const following = followLog();
    offerTasks(model);
    drawOverview(model, showLog);
    drawGraphics();
    drawFeeds(model);
    drawEvents(model);
    drawSettings(model);
    note("trouble", "");
    if (job.end) return;
    // A big job takes long to draw, so it is polled less often.
    period = Math.max(job.live ? 2000 : 10_000, 8 * (performance.now() - drawing));
    await following;
  } catch (error) {
    note("trouble", explain(error));
  }
  setTimeout(refresh, Math.max(period - (performance.now() - began), 500));
}

addEventListener("resize", drawGraphics);
byId("task-filter").addEventListener("input", drawGraphics);
byId("more-tasks").addEventListener("click", () => {
  showMoreTasks();
  drawGraphics();
});
refresh();
