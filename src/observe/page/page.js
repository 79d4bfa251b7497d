// Users' text enters the page only as text nodes, never as markup.

/**
 * @typedef {"proceed" | "ignore" | "dead_letter"} Action
 * @typedef {Record<Action | "unix_s", number>} Second
 * @typedef {{partition: number, records: number}} Lag
 * @typedef {{at_ms: number, topic: string, partition: number, offset: number, code: string, error: ?string}} DeadLetter
 * @typedef {Node | string} Child
 */

/**
 * @typedef {object} Status What /status answers.
 * @property {string} component
 * @property {string} input
 * @property {string} output
 * @property {string} version
 * @property {string} clearance
 * @property {?string} not_ready
 * @property {number} now_ms
 * @property {{action: Action, reason: string, count: number}[]} events
 * @property {number} same_time_conflicts
 * @property {number} rerouted
 * @property {number} state_ids
 * @property {number} state_bytes
 * @property {number} restore_remaining_records
 * @property {Second[]} seconds
 * @property {{shard: number, state: string}[]} shards
 * @property {Lag[]} lag
 * @property {DeadLetter[]} dead_letters
 */

/** @type {Action[]} */
const ACTIONS = ["proceed", "ignore", "dead_letter"];
const SHORTEST_CHART_S = 60;
const LONGEST_CHART_S = 300;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id @param {Child[]} children */
const fill = (id, ...children) => byId(id).replaceChildren(...children);
/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
/** @param {number} number */
const whole = (number) => Math.round(number).toLocaleString("en");
/** @param {number} ms */
const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

/** @param {string} tag @param {string} className @param {Child[]} children */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** @param {number} bytes */
function size(bytes) {
  const units = ["bytes", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

/** @param {string} path */
function get(path) {
  const token = field("token").value.trim();
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  return fetch(path, { headers, signal: AbortSignal.timeout(5000) });
}

/** @param {string} tone @param {string} text */
function showReadiness(tone, text) {
  byId("readiness").className = tone;
  fill("readiness", text);
}

/** @param {Status} status */
function showHeader(status) {
  document.title = `${status.component} · dedup-gate`;
  fill("component", status.component);
  fill("route", `${status.input} → ${status.output}`);
  fill("version", `Version ${status.version}`);
  showReadiness(status.not_ready ? "restoring" : "active", status.not_ready ?? "Ready");
  if (status.clearance === "needs_token") byId("token").hidden = false;
}

/** @param {Status} status */
function showFigures(status) {
  for (const action of ACTIONS) {
    const events = status.events.filter((event) => event.action === action && event.count > 0);
    const details = events.map((event) => `${whole(event.count)} ${event.reason}`);
    if (action === "ignore" && status.same_time_conflicts > 0) {
      details.push(`${whole(status.same_time_conflicts)} same-time conflicts`);
    }
    fill(`${action}-total`, whole(sum(events.map((event) => event.count))));
    fill(`${action}-detail`, details.join("\n"));
  }
  fill("ids-total", whole(status.state_ids));
  fill("ids-detail", `${size(status.state_bytes)} on disk\n${whole(status.rerouted)} events rerouted`);
}

// The least round number that holds `peak` and has a whole half.
/** @param {number} peak */
function chartTop(peak) {
  const step = 10 ** Math.floor(Math.log10(Math.max(peak, 10)));
  return [1, 2, 3, 4, 6, 8, 10].map((factor) => factor * step).find((top) => top >= peak) ?? peak;
}

/** @param {Second} second @param {number} x @param {number} top */
function bars(second, x, top) {
  let y = top;
  return ACTIONS.filter((action) => second[action] > 0).map((action) => {
    y -= second[action];
    const bar = document.createElementNS("http://www.w3.org/2000/svg", "rect");
    const attributes = { class: action, x: x + 0.1, y, width: 0.8, height: second[action] };
    for (const [name, value] of Object.entries(attributes)) bar.setAttribute(name, String(value));
    return bar;
  });
}

/** @param {Status} status */
function showChart(status) {
  // The current second is still being counted.
  const end = Math.floor(status.now_ms / 1000);
  const seconds = status.seconds.filter(({ unix_s }) => unix_s < end && unix_s >= end - LONGEST_CHART_S);
  const start = Math.min(seconds[0]?.unix_s ?? end, end - SHORTEST_CHART_S);
  /** @param {Second} second */
  const total = (second) => sum(ACTIONS.map((action) => second[action]));
  const top = chartTop(Math.max(0, ...seconds.map(total)));
  /** @param {string[]} texts */
  const labels = (texts) => texts.map((text) => element("span", "", text));

  byId("chart").setAttribute("viewBox", `0 0 ${end - start} ${top}`);
  fill("chart", ...seconds.flatMap((second) => bars(second, second.unix_s - start, top)));
  fill("scale", ...labels([top, top / 2, 0].map(whole)));
  fill("times", ...labels([start, (start + end) / 2, end].map((time) => clock(time * 1000))));
  const lately = seconds.filter(({ unix_s }) => unix_s >= end - 10);
  fill("rate", `${whole(sum(lately.map(total)))} in the last 10 s`);
}

/** @param {Status} status */
function showShards(status) {
  // An input partition that was added later has lag, but no shard.
  const states = new Map(status.shards.map(({ shard, state }) => [shard, state]));
  const numbers = new Set([...states.keys(), ...status.lag.map(({ partition }) => partition)]);
  /** @param {Lag[]} lags */
  const records = (lags) => whole(sum(lags.map((lag) => lag.records)));
  /** @param {number} number */
  const tile = (number) => {
    const state = states.get(number);
    const lags = status.lag.filter(({ partition }) => partition === number);
    const detail = [state, lags.length > 0 && `lag ${records(lags)}`].filter(Boolean).join(" · ");
    const title = `${state ? "Shard" : "Partition"} ${number}`;
    return element("li", state ?? "", element("b", "", title), element("span", "quiet", detail));
  };
  const tiles = [...numbers].sort((a, b) => a - b).map(tile);
  fill("shards", ...(tiles.length > 0 ? tiles : [element("li", "quiet", "None on this instance")]));
  const restoring = status.restore_remaining_records;
  fill(
    "lag",
    restoring > 0 ? `${whole(restoring)} records to restore` : `${records(status.lag)} records waiting`,
  );
}

/** @param {Status} status */
function showDeadLetters(status) {
  /** @param {DeadLetter} letter */
  const row = (letter) =>
    element(
      "tr",
      "",
      element("td", "quiet", clock(letter.at_ms)),
      element("td", "quiet", `${status.input.includes(",") ? `${letter.topic}:` : ""}${letter.partition}:${letter.offset}`),
      element("td", "dead_letter", letter.code),
      element("td", "", letter.error ?? "The message needs the token"),
    );
  const none = element("tr", "", element("td", "quiet", "None"));
  fill("dead-letters", ...(status.dead_letters.length > 0 ? status.dead_letters.map(row) : [none]));
}

async function refresh() {
  try {
    const status = await (await get("status")).json();
    for (const show of [showHeader, showFigures, showChart, showShards, showDeadLetters]) show(status);
  } catch {
    showReadiness("down", "The gate does not answer");
  }
  setTimeout(refresh, 1000);
}

/** @param {string} id */
async function describe(id) {
  try {
    const answer = await (await get(`ids/${encodeURIComponent(id)}`)).json();
    if (answer.error) return { Answer: answer.error };
    return {
      "Event time": answer.event_time ?? "none",
      Hash: answer.hash ?? "none, after a tombstone",
      Expires: answer.expires,
    };
  } catch {
    return { Answer: "The gate does not answer" };
  }
}

/** @param {string} id */
async function lookUp(id) {
  const rows = Object.entries({ Id: id, ...(await describe(id)) });
  fill("answer", ...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  history.replaceState(null, "", `#${new URLSearchParams({ id: field("id").value })}`);
  lookUp(field("id").value);
});

// A link such as /#id=order-1042 opens with its answer.
field("id").value = new URLSearchParams(location.hash.slice(1)).get("id") ?? "";
if (field("id").value) lookUp(field("id").value);
refresh();
