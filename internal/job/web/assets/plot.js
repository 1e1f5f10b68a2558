// Draws one line chart. All charts share a cursor.

import { html, svg } from "./dom.js";
import { duration, timeTicks } from "./format.js";
import { maxOf } from "./model.js";

const height = 168;
const margin = { top: 10, right: 8, bottom: 22, left: 52 };

/** Maps each frame to what moves its cursor. */
const cursors = new Map();
/** The chart that the pointer is over, and where. */
let pointer;

export function restoreCursor() {
  for (const [frame, move] of cursors) {
    if (frame.isConnected) move();
    else cursors.delete(frame);
  }
}

function valueTicks(highest, isBinary) {
  const least = Math.max(highest, 0.04) / 4;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = isBinary
    ? 2 ** Math.ceil(Math.log2(Math.max(least, 1)))
    : decade * [1, 2, decade < 0.1 ? 2 : 2.5, 5, 10].find((factor) => factor * decade >= least);
  return Array.from({ length: Math.max(Math.ceil(highest / step), 1) + 1 }, (_, index) => index * step);
}

export function drawPlot(frame, { key, title, format, lines, span, width, top, request, requestLabel, isBinary }) {
  const highest = maxOf(lines, (line) => maxOf(line.segments.flat(), (point) => point.high ?? point.value));
  // A request far above the use would flatten the lines, so then it is only named.
  const showsRequest = request && request <= 5 * highest;
  const ticks = valueTicks(top ?? Math.max(highest, showsRequest ? request : 0), isBinary);
  const [right, bottom] = [width - margin.right, height - margin.bottom];
  const x = (time) => margin.left + ((right - margin.left) * Math.min(time, span)) / span;
  const y = (value) => bottom - ((bottom - margin.top) * value) / ticks.at(-1);
  const level = (value, kind) => svg("line", { class: kind, x1: margin.left, x2: right, y1: y(value), y2: y(value) });
  // A sample stands for the time since the one before.
  const corners = (segment, name) =>
    [
      [segment[0].from, segment[0][name]],
      ...segment.map((point) => [(point.from + point.to) / 2, point[name]]),
      [segment.at(-1).to, segment.at(-1)[name]],
    ].map(([time, value]) => `${x(time).toFixed(1)},${y(value).toFixed(1)}`);
  const draw = ({ segments, colour, isAggregate, isDim }) =>
    svg(
      "g",
      { class: `colour-${colour} ${isDim ? "dim" : ""}` },
      segments.map((segment) => [
        isAggregate &&
          svg("polygon", { points: [...corners(segment, "high"), ...corners(segment, "low").reverse()].join(" ") }),
        svg("polyline", { points: corners(segment, "value").join(" ") }),
      ]),
    );

  const cursor = svg("line", { class: "cursor", y1: margin.top, y2: bottom });
  const tip = html("div", { class: "tip" });
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": `${title}, at most ${format(highest)}`,
      onpointermove: (event) => point({ key, at: event.clientX - picture.getBoundingClientRect().left }),
      onpointerleave: () => point(undefined),
    },
    ticks.map((tick) => [
      level(tick, "grid"),
      svg("text", { class: "value", x: margin.left - 8, y: y(tick) + 4 }, format(tick)),
    ]),
    timeTicks(span, width / 85)
      .filter((tick) => x(tick) < right - 12)
      .map((tick) => svg("text", { class: "time", x: x(tick), y: height - 4 }, duration(tick))),
    showsRequest ? level(request, "request") : false,
    lines.toSorted((a, b) => b.isDim - a.isDim).map(draw),
    cursor,
  );
  if (request) frame.firstChild.append(html("small", { class: showsRequest ? "dashed" : undefined }, requestLabel));
  frame.append(picture, tip);

  cursors.set(frame, () => {
    const isInside = pointer?.at >= margin.left && pointer.at <= right;
    cursor.style.visibility = isInside ? "visible" : "hidden";
    tip.hidden = !isInside || pointer.key !== key;
    if (!isInside) return;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, pointer.at);
    const time = (span * (pointer.at - margin.left)) / (right - margin.left);
    tip.replaceChildren(html("b", {}, duration(time)), ...lines.flatMap((line) => reading(line, time, format)));
    tip.style.left = `${pointer.at}px`;
    tip.classList.toggle("leftward", pointer.at > width / 2);
  });
}

function point(where) {
  pointer = where;
  restoreCursor();
}

function reading({ name, colour, segments, isAggregate }, time, format) {
  const found = segments.flat().find(({ from, to }) => from <= time && time <= to);
  if (!found) return [];
  const range = isAggregate ? ` (${format(found.low)} to ${format(found.high)})` : "";
  return html("div", {}, html("i", { class: `colour-${colour}` }), name, html("span", {}, format(found.value) + range));
}
