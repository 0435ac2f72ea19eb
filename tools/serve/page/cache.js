// The rates, the queue and the picture of the cache, once a second while they are in sight.

const REASONS = {
  tail: "near a sequence's end",
  rung: "one of the periodic ones",
  boundary: "where a message starts",
  fork: "where two prompts part",
  end: "where a prompt or an answer ends",
};
let earlier = null;

function parseMetrics(page) {
  const samples = page.matchAll(/^reprise_(\S+) (\S+)$/gm);
  return Object.fromEntries(Array.from(samples, ([, name, value]) => [name, Number(value)]));
}

function drawRates(metrics) {
  const now = { ...metrics, seconds: performance.now() / 1000 };
  now.computed = now.prompt_tokens_total - now.cached_tokens_total;
  const rate = name =>
    count(earlier ? Math.max(now[name] - earlier[name], 0) / (now.seconds - earlier.seconds) : 0);
  const figures = {
    "Prefill tokens/s": rate("computed"),
    "Output tokens/s": rate("generated_tokens_total"),
    "Reused so far": count(100 * now.cached_tokens_total / (now.prompt_tokens_total || 1)) + "%",
    "Running": count(now.sequences_running),
    "Waiting": count(now.sequences_waiting),
    "In progress": count(now.requests_in_progress),
  };
  earlier = now;
  byId("rates").replaceChildren(...Object.entries(figures).map(([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value))));
  const held = Object.entries(TIERS).flatMap(([tier, name]) => {
    const bytes = metrics[`cache_bytes{tier="${tier}"}`];
    return bytes > 0 ? `${count(Math.ceil(bytes / 2 ** 20))} MiB ${tier === "ram" ? "in" : "on"} ${name}` : [];
  });
  byId("tiers").textContent = held.length > 0 ? `All salts together hold ${held.join(", ")}.` : "";
}

function branchShapes(branch, x, y) {
  const bar = (start, end, top, height, kind) =>
    shape("rect", { x: x(start), y: y + top, width: Math.max(x(end) - x(start), 1), height, class: kind },
      shape("title", {}, `Tokens ${count(start)} to ${count(end)}`));
  const point = ({ position, reason, tier, mounts }) =>
    shape("circle", { cx: x(position), cy: y, r: 3.2, class: `point in-${tier} ${mounts > 0 ? "used" : ""}` },
      shape("title", {}, `A checkpoint at ${count(position)}, ${REASONS[reason]}. Resumed from: ${mounts}`));
  return {
    bars: [
      ...branch.spans.map(({ end, tier }, i) => bar(branch.spans[i - 1]?.end ?? branch.start, end, -4, 8, tier)),
      branch.lasting > 0 && bar(branch.start, branch.lasting, 6, 2, "lasting"),
    ],
    points: branch.checkpoints.map(point),
  };
}

// A branch stays in its parent's row if it is the first to continue it.
function drawTree({ enabled, partial, branches }) {
  const ROW = 22, LABEL = 46;
  const longest = Math.max(1, ...branches.map(branch => branch.end));
  const width = byId("tree").getBoundingClientRect().width - LABEL;
  const x = position => width * position / longest;
  const layers = { joints: [], bars: [], points: [] };
  const heights = [];
  let rows = 0;
  branches.forEach((branch, index) => {
    if (index === 0 || branch.parent !== index - 1) ++rows;
    const y = heights[index] = ROW * (rows - 0.5);
    const { bars, points } = branchShapes(branch, x, y);
    layers.bars.push(...bars);
    layers.points.push(...points);
    if (branch.parent >= 0) {
      const at = x(branch.start);
      layers.joints.push(shape("line", { x1: at, x2: at, y1: heights[branch.parent], y2: y, class: "joint" }));
    }
    if (branches[index + 1]?.parent !== index)
      layers.points.push(shape("text", { x: x(branch.end) + 7, y: y + 4 }, count(branch.end)));
  });
  byId("tree").style.height = `${ROW * rows}px`;
  byId("tree").replaceChildren(...Object.values(layers).map(layer => shape("g", {}, layer)));
  const tokens = branches.reduce((sum, branch) => sum + branch.end - branch.start, 0);
  byId("cache-summary").textContent = !enabled ? "The cache is off."
    : rows === 0 ? "Nothing is cached under this salt yet."
      : `${count(tokens)} tokens in ${count(rows)} ${rows > 1 ? "sequences" : "sequence"}, ` +
        `the latest first.${partial ? " There are more, which are not drawn." : ""}`;
}

let drawn = "";
async function watch() {
  if (!isLocked && !document.hidden && byId("engine").offsetParent !== null) {
    try {
      drawRates(parseMetrics(await (await request("metrics")).text()));
      const map = await (await request("cache", scope())).text();
      // Drawing the same again would take a tooltip away.
      if (drawn !== (drawn = innerWidth + map)) drawTree(JSON.parse(map));
    } catch (error) {
      drawn = "";
      byId("cache-summary").textContent = `There is no picture, since ${error.message}.`;
    }
  }
  setTimeout(watch, 1000);
}

byId("switch").onclick = event => {
  event.target.textContent = document.body.classList.toggle("shows-engine") ? "Chat" : "Cache";
};
listModels().catch(() => {}).then(watch);
