const KEYS = { y: "yes", n: "no", u: "unsure", z: "undo", backspace: "undo", e: "history" };
const ANSWERS = ["yes", "no", "unsure", "undo"];
// Nobody reads a pair in so few milliseconds, and the second half of a double click comes sooner.
const PAUSE = 500;
let state = null;
let waits = 0;

const line = (kind, name, cells) => make("div", `line ${kind}`, make("div", "name", name), ...cells);
const button = (className, onclick, ...children) => Object.assign(make("button", className, ...children), { onclick });
const named = ({ ids }) => ids.join(" and ");

function cell(pieces, whole) {
  if (!pieces.length) return make("div", "empty", "empty");
  const more = whole ? [make("details", "", make("summary", "", "The whole text"), whole)] : [];
  return make("div", "", ...pieces.map(([text, marked]) => (marked ? make("mark", "", text) : text)), ...more);
}

async function picture(address, name) {
  if (!address) return make("div", "empty", "no picture");
  const image = Object.assign(new Image(), { src: address, alt: `${name}: enlarge` });
  return image.decode().then(
    () => button("picture", () => zoom(address, name), image),
    () => make("div", "empty unseen", "This picture did not load. ", button("", () => visit(state.back), "Try again")),
  );
}

function zoom(address, name) {
  byId("zoomed").replaceChildren(Object.assign(new Image(), { src: `${address}?zoomed`, alt: name }));
  byId("zoomed").style.setProperty("--scale", (byId("scale").value = 1));
  byId("zoom").showModal();
}

async function lines(pair) {
  const heads = pair.ids.map((id, at) => make("div", "", id, make("small", "", pair.sources?.[at] ?? "")));
  const pictures = await Promise.all(
    pair.pictures.map((both) => Promise.all(both.map((address, at) => picture(address, pair.ids[at])))),
  );
  return [
    line("head", "", heads),
    ...pictures.map((both) => line("", "", both)),
    ...pair.lines.map((own) => line(own.state, own.name, own.cells.map((pieces, at) => cell(pieces, own.whole?.[at])))),
  ];
}

// A pair is shown, and can be answered, only once its pictures have come.
async function show(next, note = "") {
  byId("pair").replaceChildren(...(next.pair ? await lines(next.pair) : []));
  state = next;
  const [last, earlier] = [state.answers.at(-1), state.answers[state.back]];
  const isUnseen = Boolean(document.querySelector(".unseen"));
  byId("pair").className = state.pair?.lines.length ? "" : "only-pictures";
  byId("pair").parentElement.scrollTop = 0;
  byId("note").value = earlier?.note ?? note;
  byId("earlier").hidden = !earlier;
  byId("last").textContent = last ? `Last answer: ${last.answer}, for ${named(last)}` : "";
  say("said", earlier ? `This is pair ${state.back + 1}. You answered ${earlier.answer}. Answer again to change that, or to save a note.` : "");
  say("message", !state.pair ? "No pair is left to judge. Press Finish." : isUnseen ? "This pair cannot be judged unseen. Unsure passes it over." : "");
  byId("yes").disabled = byId("no").disabled = !state.pair || isUnseen;
  byId("unsure").disabled = byId("note").disabled = !state.pair;
  byId("undo").disabled = !last || Boolean(earlier);
  byId("history").disabled = !last;
}

function advise({ counts: { yes, no, unsure }, progress, helps, outlook }) {
  byId("progress").value = progress ?? 0;
  byId("progress").hidden = progress === null;
  byId("outlook").className = helps ? "" : "enough";
  say("counts", `${yes + no + unsure} saved: ${yes} yes, ${no} no, ${unsure} unsure`);
  say("advice", !helps ? "You can stop: more answers would change little."
    : progress === null ? "Keep going." : "Keep going: the bar fills when there are enough answers to test.");
  say("reason", outlook);
}

// No answer is taken during this work, nor for a pause after it.
async function pausing(work) {
  const wait = (step) => {
    waits += step;
    for (const id of ANSWERS) byId(id).ariaDisabled = waits > 0;
  };
  wait(1);
  await work;
  await new Promise((resolve) => setTimeout(resolve, PAUSE));
  wait(-1);
}

async function send(address, body, note) {
  say("fault", "");
  await pausing(ask(address, body).then(async (reply) => {
    if (reply.answers) await show(reply, reply.error ? "" : note);
    if (reply.error) say("fault", body ? `Not saved. ${reply.error}` : reply.error);
  }));
  if (state) advise(state);
}

const visit = (at) => send(`state?back=${at ?? ""}`);

for (const answer of ANSWERS) {
  byId(answer).onclick = () => {
    if (waits) return say("fault", "A press came before this pair could be read, and was not taken.");
    const { turn, back, answers } = state;
    send("answer", { turn, back, answer, note: byId("note").value }, answer === "undo" ? answers.at(-1).note : "");
  };
}

byId("history").onclick = () => {
  const back = (at) => () => { byId("list").close(); visit(at); };
  const each = (own, at) => button("", back(at), `Pair ${at + 1}, ${named(own)}: `, make("b", "", own.answer), make("small", "", own.note));
  byId("answers").replaceChildren(...state.answers.map(each).reverse());
  byId("list").showModal();
};
byId("onward").onclick = () => visit(null);
byId("scale").oninput = ({ target }) => {
  const frame = byId("zoomed");
  const middle = (start, seen, all) => (start + seen / 2) / all;
  const across = middle(frame.scrollLeft, frame.clientWidth, frame.scrollWidth);
  const down = middle(frame.scrollTop, frame.clientHeight, frame.scrollHeight);
  frame.style.setProperty("--scale", target.value);
  frame.scrollTo(across * frame.scrollWidth - frame.clientWidth / 2, down * frame.scrollHeight - frame.clientHeight / 2);
};
byId("finish").onclick = () => byId("confirm").showModal();
byId("really").onclick = async () => {
  byId("confirm").close();
  const reply = await ask("finish", {});
  if (reply.error) return say("fault", reply.error);
  for (const own of document.querySelectorAll("button")) own.disabled = true;
  for (const own of document.querySelectorAll("footer, #finish, #pair, #earlier, #outlook, progress")) own.hidden = true;
  state = null;
  say("question", "Finished");
  say("message", `${reply.answers.length ? `The answers are in ${reply.file}. ` : ""}You can close this page.`);
};

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.querySelector(".close").onclick = () => dialog.close();
}
document.addEventListener("click", ({ target, detail }) => {
  if (!detail) return;
  // A button that kept the focus would be pressed again by Space or Enter.
  target.closest("button")?.blur();
  if (target.closest("dialog button")) pausing();  // a second click would land on what lies below
}, true);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target === byId("note");
  if (isTyping && ["Enter", "Escape"].includes(event.key) && !event.isComposing) byId("note").blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const id = !document.querySelector("dialog[open]") && KEYS[event.key.toLowerCase()];
  // A key that is held down would answer pairs unseen.
  if (id || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (id && !event.repeat) byId(id).click();
});

visit(null);
