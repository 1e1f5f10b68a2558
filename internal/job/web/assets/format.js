// Formats numbers, sizes and times for people.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const amount = (number) => compact.format(Math.round(number * 100) / 100);

export const percent = (share) => `${Math.round(100 * share)}%`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const memory = (megabytes) =>
  megabytes < 1000 ? `${Math.round(megabytes)} MB` : `${Number((megabytes / 1024).toFixed(1))} GB`;

/** Formats seconds in their two largest units, as in "2h 5m". */
export function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))}s`;
  let left = Math.round(seconds);
  const parts = Object.entries({ d: 86400, h: 3600, m: 60, s: 1 }).map(([unit, size]) => {
    const whole = Math.floor(left / size);
    left -= whole * size;
    return whole ? `${whole}${unit}` : "";
  });
  const first = parts.findIndex(Boolean);
  return parts
    .slice(first, first + 2)
    .join(" ")
    .trim();
}

const clockFormat = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dateFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

const dayFormat = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** Formats a time of day, with the date unless that is today. */
export function clock(time) {
  if (!time) return "";
  const then = new Date(time);
  const day = then.toDateString() === new Date().toDateString() ? "" : `${dayFormat.format(then)} `;
  return day + clockFormat.format(then);
}

const escapes = new RegExp(`${String.fromCharCode(27)}\\[[0-9;?]*[A-Za-z]`, "g");

/** Drops a terminal's colours and cursor moves, which would show as noise. */
export const plain = (text = "") => text.replace(escapes, "");

export const date = (time) => (time && !time.startsWith("0001") ? dateFormat.format(new Date(time)) : "");

export function resources({ memory_mb, vcores, gpus }) {
  return [memory(memory_mb), count(vcores, "vcore"), gpus && count(gpus, "GPU")].filter(Boolean).join(", ");
}

const timeSteps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/** Gives round times from 0 up to span, for an axis with room for about `limit` labels. */
export function timeTicks(span, limit) {
  const step = timeSteps.find((each) => span / each <= limit) ?? 86400 * Math.ceil(span / limit / 86400);
  return Array.from({ length: Math.floor(span / step) + 1 }, (_, index) => index * step);
}
