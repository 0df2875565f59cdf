// The table's text enters the page only as text nodes, never as markup.
"use strict";

const KEYS = { y: "yes", n: "no", u: "unsure", z: "undo", backspace: "undo" };
const QUESTIONS = { match: "Are these two the same?", metric: "Are these two alike?" };
const BUTTONS = ["yes", "no", "unsure", "undo"];
const byId = (id) => document.getElementById(id);
let state = null;
let busy = false;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

const line = (kind, name, cells) => make("div", `line ${kind}`, make("div", "name", name), ...cells);

function cell(pieces) {
  if (!pieces.length) return make("div", "empty", "empty");
  return make("div", "", ...pieces.map(([text, marked]) => (marked ? make("mark", "", text) : text)));
}

// A pair is shown, and can be answered, only once its pictures have come.
async function picture(address, name) {
  if (!address) return make("div", "empty", "no picture");
  const image = Object.assign(new Image(), { src: address, alt: name });
  return image.decode().then(() => image, () => make("div", "empty", "This picture cannot be read."));
}

async function lines(pair) {
  const heads = pair.ids.map((id, at) => make("div", "", id, make("small", "", pair.sources?.[at] ?? "")));
  const pictures = await Promise.all(
    pair.pictures.map((both) => Promise.all(both.map((address, at) => picture(address, pair.ids[at])))),
  );
  return [
    line("head", "", heads),
    ...pictures.map((both) => line("", "", both)),
    ...pair.lines.map((own) => line(own.state, own.name, own.cells.map(cell))),
  ];
}

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

async function show(next) {
  const shown = next.pair ? await lines(next.pair) : [];
  state = next;
  const { yes, no, unsure } = state.counts;
  const total = yes + no + unsure;
  const isEnough = !state.helps || !state.pair;
  byId("pair").replaceChildren(...shown);
  byId("pair").className = state.pair?.lines.length ? "" : "only-pictures";
  byId("pair").parentElement.scrollTop = 0;
  byId("progress").value = isEnough ? 1 : 0.8 * state.progress;
  byId("outlook").className = isEnough ? "enough" : "";
  say("question", QUESTIONS[state.task]);
  say("counts", `${total} saved: ${yes} yes, ${no} no, ${unsure} unsure`);
  say("advice", isEnough ? "You can stop: more answers would change little." : "Keep going: answers still help.");
  say("reason", state.outlook);
  say("message", state.pair ? "" : "No pair is left to judge. Press Finish.");
  for (const id of BUTTONS) byId(id).disabled = id === "undo" ? !total : !state.pair;
}

// Gives whether the server took it.
async function send(address, body) {
  if (busy) return false;
  busy = true;
  const posted = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  try {
    const response = await fetch(address, body && posted);
    const reply = await response.json();
    if (reply.error) {
      say("fault", `Not saved. ${reply.error}`);
    } else {
      await show(reply);
      say("fault", response.ok ? "" : "Not saved: that pair was answered in another window. This is the next.");
    }
    return response.ok;
  } catch {
    say("fault", "nearwise does not answer. Start nearwise judge again: it goes on from the answers that are saved.");
    return false;
  } finally {
    busy = false;
  }
}

for (const answer of BUTTONS) {
  byId(answer).addEventListener("click", () => send("answer", { turn: state.turn, answer }));
}

byId("finish").addEventListener("click", async () => {
  if (!(await send("finish", {}))) return;
  for (const id of [...BUTTONS, "finish"]) byId(id).disabled = true;
  byId("pair").replaceChildren();
  byId("outlook").hidden = true;
  say("question", "Finished");
  const saved = Object.values(state.counts).some(Boolean) ? `The answers are in ${state.file}. ` : "";
  say("message", `${saved}You can close this page.`);
});

document.addEventListener("keydown", (event) => {
  const answer = KEYS[event.key.toLowerCase()];
  // A key that is held down would answer pairs unseen.
  if (!answer || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  byId(answer).click();
});

send("state");
