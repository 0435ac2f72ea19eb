// The Markdown that models write, as nodes. HTML in it stays text, and an image becomes a link.

const DEEPEST = 12;
const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[-:| ]+$/;
// The lengths are bounded, so that a mark which never closes costs little. A backslash before a
// bracket stays, since it is LaTeX's.
const SPAN = new RegExp([
  /\\(?<escaped>[`*_#+.!|~<>])/,
  /(?<ticks>`{1,3})(?<code>[^`].{0,999}?)\k<ticks>(?!`)/,
  /!?\[(?<label>[^\]]{1,999})\]\((?<target>https?:\/\/(?:[^\s()]|\([^\s()]{0,99}\)){1,2000})\)/,
  /(?<address>https?:\/\/[^\s<>"]{0,2000}(?:[\w/]|(?<=\([^\s()]{1,99})\)))/,
  /\*\*(?<strong>\S.{0,999}?)\*\*(?!\*)/,
  /~~(?<del>\S.{0,999}?)~~/,
  /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_].{0,999}?)(?<!\s)\k<mark>(?![\w*])/,
].map(part => part.source).join("|"), "g");

function spans(words, depth) {
  if (depth > DEEPEST) return [words];
  const nodes = [];
  let done = 0;
  for (const found of words.matchAll(SPAN)) {
    const { escaped, code, label, target, address } = found.groups;
    const tag = ["strong", "del", "em"].find(name => found.groups[name]);
    const link = { href: target ?? address, target: "_blank", rel: "noreferrer" };
    nodes.push(
      words.slice(done, found.index),
      tag ? element(tag, {}, spans(found.groups[tag], depth + 1))
        : code ? element("code", {}, code)
          : escaped ?? element("a", link, label ?? address));
    done = found.index + found[0].length;
  }
  return [...nodes, words.slice(done)];
}

function table(rows, depth) {
  const cells = (row, tag) => element("tr", {}, row.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/)
    .map(cell => element(tag, {}, spans(cell.trim(), depth))));
  return element("table", {}, cells(rows[0], "th"), rows.slice(2).map(row => cells(row, "td")));
}

function blocks(lines, depth) {
  if (depth > DEEPEST) return [element("p", {}, lines.join("\n"))];
  const nodes = [];
  let at = 0;
  const takeWhile = holds => {
    const first = at;
    while (at < lines.length && holds(lines[at])) ++at;
    return lines.slice(first, at);
  };
  const startsTable = () => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  const isPlain = line => line.trim() && !startsTable() &&
    ![FENCE, HEADING, RULE, ITEM, /^>/].some(start => start.test(line));

  function list([, indent, marker]) {
    const isOrdered = marker.length > 1;
    const items = [];
    for (let found; (found = lines[at]?.match(ITEM)) && found[2].length > 1 === isOrdered;) {
      const first = lines[at++].slice(found[0].length);
      const inner = takeWhile(line => !line.trim() || line.search(/\S/) > indent.length + 1)
        .map(line => line.slice(Math.min(Math.max(line.search(/\S/), 0), found[0].length)));
      items.push(element("li", {}, blocks([first, ...inner], depth + 1)));
    }
    return isOrdered ? element("ol", { start: parseInt(marker) }, items) : element("ul", {}, items);
  }

  while (takeWhile(line => !line.trim()), at < lines.length) {
    let found;
    if ((found = lines[at].match(FENCE))) {
      ++at;
      const code = takeWhile(line => !(line.trim().startsWith(found[1]) && /^[\s`~]+$/.test(line)));
      ++at;
      nodes.push(element("pre", {}, element("code", {}, code.join("\n"))));
    } else if ((found = lines[at].match(HEADING))) {
      ++at;
      nodes.push(element("h" + found[1].length, {}, spans(found[2], depth)));
    } else if (RULE.test(lines[at])) {
      ++at;
      nodes.push(element("hr"));
    } else if ((found = lines[at].match(ITEM))) {
      nodes.push(list(found));
    } else if (lines[at].startsWith(">")) {
      const quoted = takeWhile(line => line.startsWith(">")).map(line => line.replace(/^> ?/, ""));
      nodes.push(element("blockquote", {}, blocks(quoted, depth + 1)));
    } else if (startsTable()) {
      nodes.push(table(takeWhile(line => line.includes("|")), depth));
    } else {
      nodes.push(element("p", {}, spans(takeWhile(isPlain).join("\n"), depth)));
    }
  }
  return nodes;
}

const markdown = words => blocks(words.replace(/^\t+(?=[-*+\d])/gm, tabs => "    ".repeat(tabs.length)).split(/\r?\n/), 0);

