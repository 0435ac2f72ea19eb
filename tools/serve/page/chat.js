// A conversation is a tree. Each turn has the versions of what follows it, and one is chosen.

const newTurn = fields => ({ content: "", reasoning: "", images: [], next: [], chosen: -1, ...fields });
let root = JSON.parse(sessionStorage.getItem("chat")) ?? newTurn();
let attached = [];
let running = null;

const TIERS = { device: "the device", ram: "host memory", disk: "the disk", remote: "the shared tier" };
const GAPS = {
  last_token: "the last token is always computed again",
  no_checkpoint: "there was no checkpoint further on",
  short_match: "so short a match is not worth resuming",
  unscored: "the scores of the rest were not kept",
  no_memory: "the device had no room for the rest",
  slow_disk: "computing the rest was quicker than fetching it",
};

function shownTurns() {
  const turns = [];
  for (let turn = root; (turn = turn.next[turn.chosen]);) turns.push(turn);
  return turns;
}

function follow(parent, fields) {
  parent.chosen = parent.next.push(newTurn(fields)) - 1;
  return parent.next[parent.chosen];
}

function asMessage({ role, content, reasoning, images }) {
  if (role === "assistant") return { role, content, reasoning_content: reasoning || undefined };
  const pictures = images.map(url => ({ type: "image_url", image_url: { url } }));
  return { role, content: [...pictures, { type: "text", text: content }] };
}

function bodyFor(turns) {
  const system = setting("system") ? [{ role: "system", content: setting("system") }] : [];
  return {
    ...scope(),
    messages: [...system, ...turns.map(asMessage)],
    stream: true,
    enable_thinking: { on: true, off: false }[setting("thinking")],
    temperature: setting("temperature") ? Number(setting("temperature")) : undefined,
  };
}

async function answer(question) {
  // It counts as stopped until it ends, for the case of a reload.
  const turn = follow(question, { role: "assistant", isStopped: true });
  const body = bodyFor(shownTurns().slice(0, -1));
  running = new AbortController();
  draw();
  byId("turns").lastChild.scrollIntoView();
  try {
    for await (const event of eventsOf(await request("v1/chat/completions", body, running.signal))) {
      if (event.error) throw new Error(event.error.message);
      const { delta, cache, timings, finish_reason } = event.choices[0];
      turn.content += delta.content ?? "";
      turn.reasoning += delta.reasoning_content ?? "";
      if (finish_reason) turn.ending = { cache, timings, finish_reason, usage: event.usage };
      drawSoon(turn);
    }
    if (!turn.ending) throw new Error("the answer broke off");
  } catch (error) {
    if (error.name !== "AbortError") turn.error = error.message;
  }
  turn.isStopped = running.signal.aborted;
  running = null;
  draw();
}

function whyReused({ matched_tokens: matched, mount_position: reused, tier, gap }) {
  if (gap === "cache_off") return "The cache is off.";
  if (matched === 0) return "No cached prompt starts like this one.";
  const source = reused > 0 ? `They came from ${TIERS[tier]}. ` : "";
  return source + (matched > reused ? `${count(matched)} matched, but ${GAPS[gap]}.` : "The rest is new.");
}

function reuseLine({ cache, timings, usage, finish_reason }) {
  const share = element("i");
  share.style.width = `${100 * cache.mount_position / usage.prompt_tokens}%`;
  const rate = 1000 * (usage.completion_tokens - 1) / timings.decode_ms;
  return element("p", { class: "reuse" },
    element("span", { class: "gauge" }, share),
    element("b", {}, `Reused ${count(cache.mount_position)} of ${count(usage.prompt_tokens)} tokens.`),
    ` ${whyReused(cache)} First token in ${count(timings.prefill_ms)} ms`,
    rate > 0 && isFinite(rate) ? `, then ${count(rate)} a second.` : ".",
    finish_reason === "length" && " It was cut off at the limit.");
}

function action(label, act, attributes = {}) {
  return element("button", { disabled: running !== null, onclick: act, ...attributes }, label);
}

function edit(view, parent, turn) {
  const field = element("textarea", { rows: 4, "aria-label": "The turn's text" }, turn.content);
  const save = () => {
    const { role, images, reasoning } = turn;
    const version = follow(parent, { role, images, reasoning, content: field.value });
    if (role === "user") answer(version);
    else draw();
  };
  view.replaceChildren(
    field, element("div", { class: "actions" }, action("Save", save), action("Cancel", draw)));
  field.focus();
}

function actionsOf(view, parent, turn) {
  const choose = (owner, index) => () => {
    owner.chosen = index;
    draw();
  };
  const step = (label, name, index) => action(label, choose(parent, index),
    { "aria-label": name, disabled: running !== null || !parent.next[index] });
  // A fork at a user's turn is another answer to it.
  const fork = turn.role === "user" ? () => answer(turn) : choose(turn, -1);
  return element("div", { class: "actions" },
    parent.next.length > 1 && [
      step("‹", "Earlier version", parent.chosen - 1),
      `${parent.chosen + 1}/${parent.next.length}`,
      step("›", "Later version", parent.chosen + 1),
    ],
    action("Edit", () => edit(view, parent, turn)),
    turn.role === "assistant" && action("Retry", () => answer(parent)),
    turn.chosen >= 0 && action("Fork", fork, { title: "Start another branch from here" }),
    turn.chosen < 0 && turn.next.length > 0 && action("Back to the branch", choose(turn, turn.next.length - 1)));
}

const picture = (src, attributes) => element("img", { src, alt: "An attached picture", ...attributes });

function viewOf(parent, turn) {
  const view = element("article", { class: "turn " + turn.role });
  const remember = event => {
    turn.showsThinking = !event.target.parentNode.open;
  };
  return filled(view, {}, [
    element("div", { class: "pictures" }, turn.images.map(src => picture(src))),
    turn.role === "assistant" && element("details",
      { class: "thinking", hidden: !turn.reasoning, open: turn.showsThinking ?? !turn.content },
      element("summary", { onclick: remember }, "Thinking"), element("div", {}, turn.reasoning)),
    element("div", { class: "words" }, turn.role === "user" ? turn.content : markdown(turn.content)),
    turn.ending && reuseLine(turn.ending),
    turn.isStopped && !(running && turn.chosen < 0) && element("p", { class: "reuse" }, "Stopped."),
    turn.error && element("p", { role: "alert" }, turn.error),
    actionsOf(view, parent, turn),
  ]);
}

function keepingToTheEnd(change) {
  const list = byId("turns");
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  change(list);
  if (wasAtEnd) list.scrollTop = list.scrollHeight;
}

function draw() {
  const turns = shownTurns();
  keepingToTheEnd(list =>
    list.replaceChildren(...turns.map((turn, index) => viewOf(turns[index - 1] ?? root, turn))));
  byId("send").hidden = byId("new").disabled = running !== null;
  byId("stop").hidden = running === null;
  try {
    sessionStorage.setItem("chat", JSON.stringify(root));
  } catch {
    // Pictures can outgrow the storage. An older state must not come back on a reload.
    sessionStorage.removeItem("chat");
  }
}

// Only the growing parts change, so that the rest can be clicked and selected meanwhile.
let isDrawingSoon = false;
function drawSoon(turn) {
  if (isDrawingSoon) return;
  isDrawingSoon = true;
  requestAnimationFrame(() => {
    isDrawingSoon = false;
    if (running === null) return;
    keepingToTheEnd(({ lastChild: view }) => {
      const thinking = view.querySelector(".thinking");
      thinking.hidden = !turn.reasoning;
      thinking.open = turn.showsThinking ?? !turn.content;
      thinking.lastChild.textContent = turn.reasoning;
      view.querySelector(".words").replaceChildren(...markdown(turn.content));
    });
  });
}

function drawAttached() {
  const detach = index => () => {
    attached.splice(index, 1);
    drawAttached();
  };
  byId("attached").replaceChildren(
    ...attached.map((src, index) => picture(src, { title: "Remove", onclick: detach(index) })));
}

function attach(files) {
  byId("notice").hidden = true;
  for (const file of files) {
    if (!byId("files").accept.split(",").includes(file.type)) {
      byId("notice").textContent = `${file.name} is no PNG, JPEG or WebP file.`;
      byId("notice").hidden = false;
      continue;
    }
    const reader = new FileReader();
    reader.onload = () => {
      attached.push(reader.result);
      drawAttached();
    };
    reader.readAsDataURL(file);
  }
}

function fitMessage() {
  byId("message").style.height = "auto";
  byId("message").style.height = `${byId("message").scrollHeight}px`;
}

byId("composer").onsubmit = event => {
  event.preventDefault();
  const content = setting("message");
  if (running !== null || (!content.trim() && attached.length === 0)) return;
  // A message that was refused is not sent along with the next.
  const turns = shownTurns();
  const last = turns.at(-1);
  const parent = (last?.error && !last.content && !last.reasoning ? turns.at(-3) : last) ?? root;
  const question = follow(parent, { role: "user", content, images: attached });
  attached = [];
  drawAttached();
  byId("message").value = "";
  fitMessage();
  answer(question);
};
byId("message").onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("message").oninput = fitMessage;
byId("message").onpaste = event => attach(event.clipboardData.files);
byId("composer").parentNode.ondragover = event => event.preventDefault();
byId("composer").parentNode.ondrop = event => {
  if (event.dataTransfer.files.length > 0) event.preventDefault();
  attach(event.dataTransfer.files);
};
byId("attach").onclick = () => byId("files").click();
byId("files").onchange = event => {
  attach(event.target.files);
  event.target.value = "";
};
byId("stop").onclick = () => running?.abort();
byId("new").onclick = () => {
  root = newTurn();
  draw();
};
draw();

