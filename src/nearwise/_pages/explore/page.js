const SHOWN_ROWS = 12;
const fields = [...document.querySelectorAll(".field")].map((row, at) => ({
  row, name: NAMES[at], input: row.querySelector(".cell"), same: row.querySelector(".same input"), note: row.querySelector("small"),
}));
let who = 0;
let changes = new Map();
let outcome = null;  // the one that the map and the threshold are about
let horizonShown = null;
let sorting = null;
let aim = [0.5, 0.5];

const number = (id) => (byId(id)?.value ? Number(byId(id).value) : null);
const isWhole = () => byId("cohort").classList.contains("whole");
const question = () => ({
  who, changes: Object.fromEntries(changes), same: fields.filter(({ same }) => same?.checked).map(({ name }) => name),
  n_cases: number("count"), horizon: number("horizon"), outcome: number("outcome"),
  n_listed: sorting || isWhole() ? null : SHOWN_ROWS,
});

// Gives a function that asks anew. One request is out at a time, and only a reply to the newest
// question is shown, so a slow reply never puts one person's figures under another's name.
function latest(what, body, part, show) {
  let [asked, isOut] = [0, false];
  return async () => {
    asked += 1;
    if (isOut) return;
    isOut = true;
    byId(part).ariaBusy = true;
    let reply;
    for (let sent = 0; sent !== asked;) {
      sent = asked;
      reply = await ask(what, body());
    }
    isOut = false;
    byId(part).ariaBusy = false;
    show(reply);
  };
}

// The parts are markup from the server, whose template has escaped every name and cell.
const fill = (id) => ({ part, error }) => Object.assign(byId(id), error ? { textContent: error } : { innerHTML: part });

const explain = latest("reasons", question, "reasons", fill("reasons"));
const draw = latest("map", () => ({ outcome }), "everyone", fill("everyone"));
const flag = latest("threshold", () => ({ outcome, horizon: number("horizon"), threshold: number("threshold") }), "flagged", (reply) => {
  const opened = [...document.querySelectorAll("#flagged [open]")].map(({ dataset }) => dataset.kind);
  fill("flagged")(reply);
  byId("thresholds").hidden = Boolean(reply.error);
  if (reply.error) return;
  for (const list of document.querySelectorAll("#flagged details")) list.open = opened.includes(list.dataset.kind);
  const step = 10 ** Math.floor(Math.log10((reply.range[1] - reply.range[0] || 1) / 50));
  const [min, max] = [Math.floor(reply.range[0] / step), Math.ceil(reply.range[1] / step)].map((own) => +(own * step).toPrecision(12));
  Object.assign(byId("slider"), { min, max, step, value: reply.threshold });
  if (document.activeElement !== byId("threshold")) byId("threshold").value = reply.threshold;
});

const look = latest("look", question, "answer", (reply) => {
  say("fault", reply.error ?? "");
  for (const id of ["result", "similar", "why", "layer"]) byId(id)?.classList.toggle("stale", Boolean(reply.error));
  byId("print").disabled = byId("download").disabled = !reply.answer;
  byId("brief").textContent = reply.answer ?? "";
  if (reply.error) return;
  say("name", reply.name + (changes.size && who !== null ? ", with your changes" : ""));
  const focused = document.activeElement.closest("#cohort thead th")?.cellIndex;
  for (const [id, part] of Object.entries(reply.parts)) byId(id).innerHTML = part;
  for (const { row, name, input, note } of fields) {
    const [given, isBad] = [reply.cells[name], reply.unreadable.includes(name)];
    const isChanged = changes.has(name) && who !== null;
    if (!changes.has(name) && document.activeElement !== input) input.value = given;
    input.dataset.given = given;
    input.ariaInvalid = isBad;
    row.classList.toggle("changed", isChanged);
    note.textContent = isBad ? `Cannot be used. This column holds ${input.dataset.noun}${input.list.options.length ? ": choose from the list" : ""}.` : isChanged ? `was ${given || "unknown"}` : "";
  }
  byId("reset").disabled = !changes.size;
  for (const id of ["similar", "why"]) if (byId(id)) byId(id).hidden = !reply.answer;
  if (!reply.answer) return;
  arrange(reply.n_found);
  document.querySelectorAll("#cohort thead button")[focused]?.focus();
  if (byId("reasons")) explain();
  const isOther = reply.outcome !== outcome;
  outcome = reply.outcome;
  if (isOther) draw();
  if (byId("flagged") && (isOther || horizonShown !== number("horizon"))) {
    if (isOther) byId("threshold").value = "";
    horizonShown = number("horizon");
    flag();
  }
});

function arrange(nFound) {
  const table = document.querySelector("#cohort table");
  const rows = [...table.tBodies[0].rows];
  say("more", nFound <= SHOWN_ROWS ? "" : isWhole() ? `Show only ${SHOWN_ROWS}` : `Show all ${nFound}`);
  if (!sorting) return;
  const text = (row) => row.cells[sorting.at].textContent;
  const value = (row) => Number(text(row).replaceAll(",", ""));
  const compare = (a, b) => value(a) - value(b) || text(a).localeCompare(text(b), undefined, { numeric: true });
  const isEmpty = (row) => text(row) === "(empty)";
  table.tBodies[0].append(...rows.sort((a, b) => isEmpty(a) - isEmpty(b) || sorting.way * compare(a, b)));
  for (const head of table.rows[0].cells) head.ariaSort = head.cellIndex !== sorting.at ? null : sorting.way > 0 ? "ascending" : "descending";
}

function open(next) {
  [who, changes] = [next, new Map()];
  for (const { input } of fields) input.value = input.dataset.given = "";
  byId("find").value = "";
  byId("found").replaceChildren();
  byId("name").focus();
  look();
}

let opensFirst = false;
const find = latest("find", () => ({ text: byId("find").value }), "found", ({ found = [], error }) => {
  const each = (own) => {
    const button = make("button", "", own.name, " ", make("small", "", own.is_case ? "case" : "table"));
    return Object.assign(button, { type: "button", onclick: () => open(own.who) });
  };
  byId("found").replaceChildren(...(!byId("find").value ? [] : found.length ? found.map(each) : [error ?? "Nobody has such an ID."]));
  if (opensFirst && byId("find").value && found.length) open(found[0].who);
});
byId("find").oninput = () => { opensFirst = false; find(); };
byId("search").onsubmit = (event) => { event.preventDefault(); opensFirst = true; find(); };
byId("blank").onclick = () => { open(null); fields[0].input.focus(); };
byId("reset").onclick = () => open(who);
byId("print").onclick = () => print();
byId("more").onclick = () => { byId("cohort").classList.toggle("whole"); look(); };
byId("form").onsubmit = (event) => event.preventDefault();
byId("form").oninput = ({ target }) => {
  const field = fields.find(({ input }) => input === target);
  if (field && target.value === target.dataset.given) changes.delete(field.name);
  else if (field) changes.set(field.name, target.value);
  look();
};
byId("thresholds")?.addEventListener("input", ({ target }) => {
  if (target === byId("slider")) byId("threshold").value = target.value;
  if (target.value) flag();
});
byId("download").onclick = async () => {
  const { text, error } = await ask("download", question());
  if (error) return say("fault", error);
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(make("a", ""), { href, download: "cohort.csv" }).click();
};

byId("evidence").addEventListener("click", ({ target, detail }) => {
  const button = target.closest("button");
  // The second half of a double click would land on another person.
  if (button?.dataset.who && detail < 2) open(Number(button.dataset.who));
  if (!button?.closest("#cohort thead")) return;
  const at = button.parentElement.cellIndex;
  sorting = { at, way: sorting?.at === at ? -sorting.way : 1 };
  look();
});

async function pick(across, down) {
  const reply = await ask("pick", { across, down });
  return reply.error ? say("fault", reply.error) : open(reply.who);
}

const frame = () => document.querySelector("#everyone svg").getBoundingClientRect();
byId("map").onclick = ({ target, clientX, clientY }) => {
  if (target.closest("svg")) pick((clientX - frame().x) / frame().width, (clientY - frame().y) / frame().height);
};
byId("map").onfocus = byId("map").onkeydown = (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (step) event.preventDefault();
  if (step) aim = aim.map((own, at) => Math.min(1, Math.max(0, own + step[at] / 40)));
  Object.assign(byId("aim").style, { left: `${aim[0] * frame().width}px`, top: `${aim[1] * frame().height}px` });
  if (event.key === "Enter") pick(...aim);
};

look();
