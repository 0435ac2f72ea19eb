// The page's sections, each from the report.

const report = JSON.parse(byId("report").textContent);
const {traffic, memory, profile, tiers, sweep} = report;
const policies = Object.entries(report.policies).map(([colour, policy]) => ({...policy, colour}));
const bound = report.policies.bound;
const arrivalRate = traffic.seconds && traffic.requests / traffic.seconds;
const TIERS = {device: "On the device", ram: "From RAM", disk: "From disk"};
const PARTS = {products: "Products", attention: "Attention", scan: "Scan", other: "Other kernels",
               weights: "Weight read", fetch: "Fetch", lookup: "Lookup"};
const GAPS = {no_checkpoint: "No checkpoint there", short_match: "Below --cache-suffix-reuse",
              unscored: "Not scored yet", no_memory: "No room to mount", cache_off: "--no-cache",
              slow_disk: "Restoring was slower"};
const view = {curve: 0, isQueued: false};
const keyOf = (id, series) => put(id, ...series.map((each) => swatch(each.colour, each.label)));

function showHeader() {
  const first = policies[0];
  put("finding", `${first.label} finds `, html("b", {}, percent(first.hit_rate)),
      ` of these prompt tokens in its cache, of a possible ${percent(bound.hit_rate)}. One device then serves `,
      html("b", {}, `${decimal(first.requests_per_second)} requests a second`),
      arrivalRate ? `, and ${decimal(arrivalRate)} arrive.` : ".");
  const fact = (name, ...lines) => html("div", {}, html("dt", {}, name), ...lines.map((line) => html("dd", {}, line)));
  const lastPart = (path) => html("span", {title: path}, path.split("/").findLast(Boolean) ?? path);
  const lengths = traffic.prompt_length;
  put("facts",
      fact("Model", lastPart(report.model), `context of ${count(memory.context)}`),
      fact("Traffic", lastPart(report.source), `${count(traffic.requests)} requests${arrivalRate ? ` in ${decimal(traffic.seconds)} s` : ""}`),
      fact("Prompts", `${count(lengths.p50)} tokens at the median`, `${count(lengths.p99)} at p99`),
      fact("Device", profile.device, profile.calibrated ? "calibrated" : "not calibrated"),
      fact("Cache", `${size(memory.device_mib)} on the device`,
           `and ${size(memory.ram_mib)} of RAM for each engine${memory.disk_mib ? `; Reprise adds ${size(memory.disk_mib)} of disk` : ""}` +
           (report.fleet.replicas > 1 ? `, in each of ${count(report.fleet.replicas)} replicas` : "") +
           (report.fleet.shared_tier ? ", and a shared tier" : "")));
  const notice = (title, words) => byId("notices").append(html("p", {class: "notice"}, html("b", {}, title), " ", words));
  if (!profile.calibrated) notice("The times are estimates: this profile is not calibrated.", profile.origin);
  if (profile.caveat) notice("The times are estimates.", profile.caveat);
  if (report.caveat) notice("This input does not treat the engines alike.", report.caveat);
  if (report.bad_line_count)
    notice(`Bad lines left out: ${count(report.bad_line_count)}.`, "The first are listed at the end.");
  put("bases", ...[...policies.map((it) => [it.label, `${it.basis[0].toUpperCase()}${it.basis.slice(1)}.`]), ["Rates", profile.origin]]
      .flatMap(([name, words]) => [html("dt", {}, name), html("dd", {}, words)]));
}

function showCards() {
  const best = Math.max(...policies.map((policy) => policy.requests_per_second));
  const needed = byId("demand").valueAsNumber / (byId("ceiling").valueAsNumber / 100);
  const line = (name, value) => html("p", {}, name, html("b", {}, value));
  put("cards", ...policies.map((policy) => {
    const bar = html("div", {style: `width: ${100 * policy.requests_per_second / best}%`});
    const devices = Math.ceil(needed / policy.requests_per_second);
    return html("div", {class: policy.colour === "bound" ? "card bound" : "card", colour: policy.colour},
                html("h3", {}, policy.label), html("strong", {}, decimal(policy.requests_per_second)),
                html("div", {class: "meter"}, bar), line("Hit rate", percent(policy.hit_rate)),
                line("Read again", compact(policy.tokens_read_again)),
                line("Time decoding", percent(policy.decoding_share)),
                line("Devices", devices >= 0 && Number.isFinite(devices) ? count(devices) : "–"));
  }));
}

function showFirstTokens() {
  choice("queue-choice", arrivalRate ? ["On an idle device", "Queued at the trace's pace"] : ["On an idle device"],
         Number(view.isQueued), (index) => {
           view.isQueued = index === 1;
           showFirstTokens();
         });
  const timesOf = (policy) => view.isQueued ? policy.queued_first_token_ms : policy.first_token_ms;
  const scale = logScale(Math.max(Math.min(...policies.map((it) => timesOf(it).p50)), 1e-3) / 1.5,
                         Math.max(...policies.map((it) => timesOf(it).p99), 1e-3) * 1.1);
  rowChart("first-token", "Percentiles of the time to the first token", {scale, format: duration}, policies,
           (chart, policy, cy) => {
             const {colour} = policy;
             const [p50, p90, p99] = ["p50", "p90", "p99"].map((rank) => chart.x(timesOf(policy)[rank]));
             chart.add("line", {class: "line", colour, x1: p50, x2: p99, y1: cy, y2: cy});
             chart.add("line", {class: "line", colour, x1: p99, x2: p99, y1: cy - 6, y2: cy + 6});
             chart.add("circle", {class: "hollow", colour, cx: p90, cy, r: 4});
             chart.add("circle", {class: "solid", colour, cx: p50, cy, r: 5.5});
             chart.add("text", {class: "strong halo", x: p50, y: cy - 10, "text-anchor": "middle"}, duration(timesOf(policy).p50));
             chart.add("text", {class: "halo", x: p99 + 8, y: cy + 4}, duration(timesOf(policy).p99));
           },
           (policy) => Object.entries(timesOf(policy)).map(([rank, ms]) => `${rank}: ${duration(ms)}`));
}

function showParts() {
  const parts = Object.entries(PARTS).map(([colour, label]) => ({colour, label}));
  const scale = linearScale(Math.max(...policies.map((policy) => 1000 / policy.prompts_per_second)));
  keyOf("parts-key", parts);
  rowChart("parts", "The parts of the mean time", {scale, format: duration}, policies,
           (chart, policy, y) => {
             let sum = 0;
             for (const {colour} of parts) {
               const x = chart.x(sum);
               sum += policy.mean_ms[colour];
               chart.add("rect", {class: "solid", colour, x, y: y - 9, width: chart.x(sum) - x, height: 18});
             }
             chart.add("text", {class: "strong halo", x: chart.x(sum) + 8, y: y + 4}, duration(sum));
           },
           (policy) => parts.map(({colour, label}) => swatch(colour, `${label}: ${duration(policy.mean_ms[colour])}`)));
}

function showHitLengths() {
  const bins = report.hit_length_bins;
  const short = (tokens) => tokens < 1024 ? tokens : `${tokens / 1024}K`;
  const names = bins.map((first, i) => i === 0 ? "none" : i + 1 < bins.length ? `${short(first)}–${short(bins[i + 1])}` : `${short(first)}+`);
  const isUsed = (_, i) => policies.some((policy) => policy.requests_by_hit_length[i] > 0);
  const tallest = Math.max(...policies.flatMap((policy) => policy.requests_by_hit_length));
  const column = (colour, requests) => {
    const share = 100 * requests / traffic.requests;
    return html("div", {class: "column", colour, title: `${count(requests)} requests`},
                requests === 0 ? "" : share < 0.5 ? "<1%" : `${count(share)}%`,
                html("div", {style: `height: ${Math.ceil(44 * requests / tallest)}px`}));
  };
  put("hit-lengths", table(["Tokens hit", ...names.filter(isUsed)], policies.map(({colour, label, requests_by_hit_length}) =>
    [swatch(colour, label), ...requests_by_hit_length.filter(isUsed).map((requests) => column(colour, requests))])));
}

function showCost() {
  const curves = report.cost_curves;
  choice("length-choice", curves.map((curve) => `${count(curve.prompt_tokens)} tokens`), view.curve, (index) => {
    view.curve = index;
    showCost();
  });
  const {prompt_tokens: length, knee, hits, ms} = curves[view.curve];
  put("knee", `A prompt of ${count(length)} tokens takes ${duration(ms.device[0])} cold, and ${duration(ms.device.at(-1))} ` +
      `with all but its last token on the device. ` +
      (knee.hit > 0 ? `The knee is at a hit of ${count(knee.hit)}: with fewer than ${count(length - knee.hit)} tokens left,`
                    : "It is past the knee even when cold:") +
      " reading the weights takes longer than computing with them.");
  const series = Object.entries(TIERS).map(([colour, label]) => ({colour, label, values: ms[colour]}));
  const times = series.flatMap((each) => each.values);
  const up = {title: "First token, ms", format: compact, describe: duration};
  keyOf("cost-key", series);
  lineChart("cost", "Time against the length of the hit",
            {scale: linearScale(length), values: hits, format: compact, title: "Tokens hit",
             describe: (hit) => `A hit of ${count(hit)} (${percent(hit / length)})`},
            {...up, scale: linearScale(Math.max(...times) * 1.05)}, series)
    .mark(knee.hit, knee.ms, "device", "knee");
  lineChart("cost-end", "Time against the tokens left to read",
            {scale: reversed(logScale(1, length)), values: hits.map((hit) => length - hit), format: compact,
             title: "The same in logarithms, by tokens left to read", describe: (left) => `${count(left)} left to read`},
            {...up, scale: logScale(Math.min(...times) / 1.4, Math.max(...times) * 1.2)}, series)
    .mark(length - knee.hit, knee.ms, "device", `knee: ${count(length - knee.hit)} left`, true);
}

function showSweep() {
  byId("sweep-section").hidden = !sweep;
  if (!sweep) return;
  put("sweep-note", `${sweep.requests < traffic.requests ? `The first ${count(sweep.requests)} requests` : "All requests"}, ` +
      "with the whole cache in one tier." + (report.policies["llama.cpp"] ? " llama.cpp has its four slots besides." : ""));
  const series = policies.map(({colour, label}) =>
    ({colour, label, values: sweep.hit_rate[colour], isDashed: colour === "bound", hasDots: colour !== "bound"}));
  keyOf("sweep-key", series);
  lineChart("sweep", "Hit rate against the size of the cache",
            {scale: logScale(sweep.mib[0], sweep.mib.at(-1), 2), values: sweep.mib, format: size, title: "Cache size", describe: size},
            {scale: linearScale(Math.min(sweep.hit_rate.bound[0] * 1.1 + 0.01, 1)), title: "Hit rate",
             format: (share) => `${decimal(100 * share)}%`, describe: percent}, series);
}

function showTiers() {
  const names = {ram: "RAM", disk: "The disk"};
  const rateOf = (tier) => `${decimal(tier.gb_per_second)} GB/s${tier.assumed ? ", assumed" : ""}`;
  put("tiers-note", Object.entries(names).map(([colour, name]) => {
    const from = tiers[colour].beats_reading_from;
    return `${name} (${rateOf(tiers[colour])}) ${from === null ? "does not win" : `wins from a hit of ${count(from)} tokens`}.`;
  }).join(" "));
  const rates = [tiers.ram.gb_per_second, tiers.disk.gb_per_second];
  // A hit that saves next to nothing would need any rate at all.
  const ceiling = 30 * Math.max(...rates, tiers.break_even_gb_per_second.at(-1));
  const needed = tiers.break_even_gb_per_second.map((rate) => Math.min(rate, ceiling));
  const series = [{colour: "device", label: "Rate that ties with a re-read", values: needed},
                  ...Object.entries(names).map(([colour, label]) =>
                    ({colour, label, values: needed.map(() => tiers[colour].gb_per_second), isDashed: true}))];
  keyOf("tiers-key", series);
  const chart = lineChart("tiers", "The rate that a tier needs, against the length of the hit",
      {scale: logScale(tiers.hits[0], tiers.hits.at(-1)), values: tiers.hits, format: compact,
       title: `Tokens hit, before ${tiers.new_tokens} new ones`, describe: (hit) => `A hit of ${count(hit)}`},
      {scale: logScale(Math.min(...needed, ...rates) / 1.5, Math.max(...needed, ...rates) * 1.8), title: "GB/s",
       format: compact, describe: (rate) => `${decimal(rate)} GB/s`}, series);
  for (const colour of Object.keys(names)) {
    const {beats_reading_from: from, gb_per_second: rate} = tiers[colour];
    if (from !== null) chart.mark(from, rate, colour, `wins from ${count(from)}`);
  }
}

function showFigures() {
  const percentiles = (name, field, format) =>
    ["p50", "p90", "p99"].map((rank) => [`${name}, ${rank}`, (it) => format(it[field][rank])]);
  const rows = [
    ["Requests a second", (it) => decimal(it.requests_per_second)],
    ["Tokens written a second", (it) => decimal(it.written_tokens_per_second)],
    ["Time spent decoding", (it) => percent(it.decoding_share)],
    ["Hit rate", (it) => percent(it.hit_rate)],
    ["Tokens read", (it) => count(it.tokens_read)],
    ["Tokens read again", (it) => count(it.tokens_read_again)],
    ["Median hit", (it) => count(it.hit_length.p50)],
    ...Object.entries({device: "Hits on the device", ram: "Hits from RAM", disk: "Hits from disk"})
      .map(([tier, name]) => [name, (it) => count(it.requests_by_tier[tier])]),
    ...percentiles("First token", "first_token_ms", duration),
    ...arrivalRate ? [["Load on one device", (it) => percent(it.load)], ...percentiles("Queued", "queued_first_token_ms", duration)] : [],
    ...bound.recorded ? [["Same hit as recorded", (it) => count(it.recorded.same_hit)]] : [],
  ];
  put("figures", table(["", ...policies.map((it) => swatch(it.colour, it.label))],
                       rows.map(([name, cell]) => [name, ...policies.map(cell)])));
}

function showMisses() {
  const {policy, requests} = report.costliest_misses;
  byId("misses-section").hidden = requests.length === 0;
  put("misses-title", `${report.policies[policy].label}: the costliest misses`);
  put("misses", table(["Request", "Prompt", "Hit", "Possible", "First token", "Possible", "Why"], requests.map((it) => [
    html("span", {class: "name", title: it.id}, `Line ${count(it.line)}${it.id && ` · ${it.id}`}`),
    count(it.prompt_tokens), count(it.cached_tokens), count(it.bound_cached_tokens),
    duration(it.prefill_ms), duration(it.bound_prefill_ms), GAPS[it.gap] ?? "Not held"])));
  byId("bad-section").hidden = report.bad_lines.length === 0;
  put("bad-lines", ...report.bad_lines.map((it) => html("li", {}, `Line ${count(it.line)}: ${it.message}`)));
}

function showCharts() {
  for (const show of [showFirstTokens, showParts, showCost, showSweep, showTiers]) show();
}

byId("demand").value = Number((arrivalRate || 100).toPrecision(3));
byId("demand").oninput = byId("ceiling").oninput = showCards;
for (const show of [showHeader, showCards, showHitLengths, showFigures, showMisses, showCharts]) show();
addEventListener("resize", showCharts);
