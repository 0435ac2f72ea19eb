// The settings, and the requests that carry them.

const settings = byId("settings");
const setting = name => byId(name).value;
let isLocked = false;

for (const name of ["key", "system", "thinking", "temperature", "salt"]) {
  byId(name).value = sessionStorage.getItem(name) ?? "";
  byId(name).oninput = () => sessionStorage.setItem(name, setting(name));
}

// A header holds bytes, one in each character.
const asHeader = words => String.fromCharCode(...new TextEncoder().encode(words));

// Paths are relative, so the page also works under a proxy's prefix.
async function request(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (setting("key")) headers.Authorization = "Bearer " + asHeader(setting("key").trim());
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, signal, ...sending }).catch(error => {
    throw error instanceof TypeError ? new Error("the server cannot be reached") : error;
  });
  if (response.ok) return response;
  if (response.status === 401) askForKey();
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error?.message ?? `the server answered ${response.status}`);
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

const scope = () => ({ model: setting("model") || undefined, cache_salt: setting("salt") });

function askForKey() {
  isLocked = true;
  byId("key-notice").textContent = setting("key")
    ? "The server has refused this key."
    : "This server needs its API key.";
  byId("key-notice").hidden = false;
  if (!settings.open) settings.showModal();
}

async function listModels() {
  const chosen = setting("model");
  const { data } = await (await request("v1/models")).json();
  byId("model").replaceChildren(
    ...data.map(({ id }) => element("option", { value: id, selected: id === chosen }, id)));
  byId("key-notice").hidden = true;
  isLocked = false;
}

byId("open-settings").onclick = () => settings.showModal();
// A failure shows in the picture of the cache, or as the question for a key.
settings.onclose = () => isLocked && !setting("key") ? null : listModels().catch(() => {});

