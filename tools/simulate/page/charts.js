// Elements, numbers and charts. A string only ever becomes a text node.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "colour") node.style.setProperty("--colour", `var(--${value.replace(".", "-")})`);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const put = (id, ...children) => byId(id).replaceChildren(...children);

const count = (value) => Math.round(value).toLocaleString("en");
const decimal = (value) => value >= 100 ? count(value) : value.toLocaleString("en", {maximumSignificantDigits: 3});
const compact = (value) => value.toLocaleString("en", {notation: "compact", maximumSignificantDigits: 3});
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const duration = (ms) => ms < 1000 ? `${decimal(ms)} ms` : `${decimal(ms / 1000)} s`;
const size = (mib) => mib < 1024 ? `${count(mib)} MiB` : `${decimal(mib / 1024)} GiB`;
const swatch = (colour, label) => html("span", {class: "swatch", colour}, label);

function table(head, rows) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", head), ...rows.map((cells) => row("td", cells)));
}

// Buttons of which one is pressed.
function choice(id, labels, chosen, choose) {
  put(id, ...labels.map((label, index) => {
    const button = html("button", {"aria-pressed": index === chosen}, label);
    button.onclick = () => {
      choose(index);
      byId(id).children[index].focus();
    };
    return button;
  }));
}

// A scale gives a value's share of its axis, and about `room` ticks.
function linearScale(high) {
  return {
    share: (value) => value / high,
    ticks(room) {
      const unit = 10 ** Math.floor(Math.log10(high / room));
      const step = unit * [1, 2, 5, 10].find((factor) => unit * factor * room >= high);
      return Array.from({length: Math.floor(high / step + 1e-9) + 1}, (_, i) => i * step);
    },
  };
}

function logScale(low, high, base = 10) {
  if (high <= low) [low, high] = [low / 2, high * 2];
  const power = (value) => Math.log(value) / Math.log(base);
  return {
    share: (value) => Math.log(value / low) / Math.log(high / low),
    ticks(room) {
      const decades = power(high / low);
      const factors = base === 10 && 3 * decades <= room + 1 ? [1, 2, 5] : [1];
      const ticks = [];
      for (let at = Math.floor(power(low)); at <= power(high) + 1e-9; at += Math.ceil(decades / room))
        ticks.push(...factors.map((factor) => factor * base ** at));
      return ticks.filter((tick) => tick >= low * 0.999 && tick <= high * 1.001);
    },
  };
}

const reversed = (scale) => ({...scale, share: (value) => 1 - scale.share(value)});

function showTip(event, title, lines) {
  const tip = byId("tip");
  put("tip", html("b", {}, title), ...lines.map((line) => html("div", {}, line)));
  tip.hidden = false;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 12)}px`;
}
const hideTip = () => { byId("tip").hidden = true; };

// An empty chart with its horizontal axis, as wide as its place.
function frame(id, label, height, left, right, {scale, format, title}) {
  const width = byId(id).clientWidth;
  const chart = {top: 20, bottom: height - (title ? 44 : 24), left, right: width - right};
  chart.root = svg("svg", {width, height, role: "img", "aria-label": label});
  chart.add = (...element) => chart.root.appendChild(svg(...element));
  chart.x = (value) => left + scale.share(value) * (chart.right - left);
  for (const tick of scale.ticks(Math.max((chart.right - left) / 62, 2))) {
    const x = chart.x(tick);
    chart.add("line", {class: "grid", x1: x, x2: x, y1: chart.top, y2: chart.bottom});
    chart.add("text", {x, y: chart.bottom + 17, "text-anchor": "middle"}, format(tick));
  }
  if (title) chart.add("text", {x: (left + chart.right) / 2, y: height - 7, "text-anchor": "middle"}, title);
  put(id, chart.root);
  return chart;
}

// A row for each of `rows`, which `draw(chart, row, y)` fills. `describe` gives its tip's lines.
function rowChart(id, label, axis, rows, draw, describe) {
  const pitch = 38;
  const chart = frame(id, label, rows.length * pitch + 44, 118, 62, axis);
  rows.forEach((row, index) => {
    const y = chart.top + (index + 0.5) * pitch;
    chart.add("text", {class: "strong", x: 0, y: y + 4}, row.label);
    draw(chart, row, y);
    const area = chart.add("rect", {x: 0, y: y - pitch / 2, width: "100%", height: pitch, fill: "transparent"});
    area.onpointermove = (event) => showTip(event, row.label, describe(row));
    area.onpointerleave = hideTip;
  });
}

// Each of `series` has a value for each of `across.values`.
function lineChart(id, label, across, up, series) {
  const chart = frame(id, label, 290, 46, 16, across);
  chart.y = (value) => chart.bottom - up.scale.share(value) * (chart.bottom - chart.top);
  chart.add("text", {x: 0, y: 9}, up.title);
  for (const tick of up.scale.ticks(6)) {
    const y = chart.y(tick);
    chart.add("line", {class: "grid", x1: chart.left, x2: chart.right, y1: y, y2: y});
    chart.add("text", {x: chart.left - 8, y: y + 4, "text-anchor": "end"}, up.format(tick));
  }
  for (const {colour, values, isDashed, hasDots} of [...series].reverse()) {
    const points = values.map((value, i) => [chart.x(across.values[i]), chart.y(value)]);
    chart.add("polyline", {class: isDashed ? "line dashed" : "line", colour, points: points.join(" ")});
    for (const [cx, cy] of hasDots ? points : []) chart.add("circle", {class: "solid", colour, cx, cy, r: 3});
  }
  chart.mark = (x, y, colour, words, prefersBelow) => {
    const [cx, cy] = [chart.x(x), chart.y(y)];
    const isBelow = cx > (prefersBelow ? chart.left + 100 : chart.right - 110);
    chart.add("circle", {class: "hollow", colour, cx, cy, r: 5});
    chart.add("text", {class: "strong halo", x: cx + (isBelow ? -10 : 9), y: isBelow ? Math.min(cy + 16, chart.bottom - 4) : cy - 10,
                       "text-anchor": isBelow ? "end" : "start"}, words);
  };

  const cursor = chart.add("line", {class: "line dashed", colour: "soft", y1: chart.top, y2: chart.bottom, opacity: 0});
  chart.root.onpointermove = (event) => {
    const pointer = event.clientX - chart.root.getBoundingClientRect().left;
    const distances = across.values.map((value) => Math.abs(chart.x(value) - pointer));
    const nearest = distances.indexOf(Math.min(...distances));
    const x = chart.x(across.values[nearest]);
    fill(cursor, {x1: x, x2: x, opacity: 1}, []);
    showTip(event, across.describe(across.values[nearest]),
            series.map((each) => swatch(each.colour, `${each.label}: ${up.describe(each.values[nearest])}`)));
  };
  chart.root.onpointerleave = () => {
    cursor.setAttribute("opacity", 0);
    hideTip();
  };
  return chart;
}
