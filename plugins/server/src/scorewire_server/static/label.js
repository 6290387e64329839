// One item of the sheet at a time. The widget saves the ratings; this moves between items.
const parts = Object.fromEntries([...document.querySelectorAll("[id]")].map((p) => [p.id, p]));
const authorization = `Bearer ${location.hash.slice(1)}`;
let sheet;
let rated;
let position; // `sheet.count` is the closing screen.
let wasRated; // Whether the item had a rating when the rater came to it.
let widget;

async function ask(path) {
  const options = { headers: { authorization }, signal: AbortSignal.timeout(30000) };
  const reply = await fetch(path, options).catch(() => null);
  if (reply?.ok) return reply.json();
  throw new Error([401, 403].includes(reply?.status)
    ? "This link is incomplete or no longer valid. Ask for a new one."
    : "The server cannot be reached. Your saved ratings are safe; try again.");
}

// Steps run one at a time. Those that were asked for before the next item appeared are dropped,
// so that a double key press cannot rate an item unseen.
let steps = Promise.resolve();
function step(work) {
  const askedAt = position;
  steps = steps
    .then(() => askedAt === position && work())
    .catch((error) => (parts.problem.textContent = error.message));
}

function firstUnrated(from) {
  while (from < sheet.count && rated.has(from)) from++;
  return from;
}

async function go(to) {
  if (widget && !(await widget.settled())) {
    throw new Error("This rating is not saved yet. Try again before you move on.");
  }
  const item = to < sheet.count ? await ask(`items/${to}`) : null;
  [position, wasRated] = [to, rated.has(to)];
  widget = item && widgetFor(item, to);
  parts.form.replaceChildren(widget ?? "");
  parts.cells.replaceChildren(...(item?.cells ?? []).flatMap(([name, cell]) =>
    [text("dt", name.replaceAll("_", " ")), text("dd", cell)]));
  parts.ids.textContent = item?.ids.map((id) => id.join(" ")).join("\n");
  parts.problem.textContent = "";
  draw();
  parts.heading.focus();
  scrollTo(0, 0);
}

function text(tag, content) {
  return Object.assign(document.createElement(tag), { textContent: content, dir: "auto" });
}

function widgetFor(item, itemPosition) {
  const made = document.createElement("scorewire-feedback");
  made.setAttribute("type", sheet.type);
  made.setAttribute("token", item.token);
  made.toggleAttribute("open", true);
  made.toggleAttribute("keys", !matchMedia("(pointer: coarse)").matches);
  made.addEventListener("scorewire-change", ({ detail }) => {
    if (detail.feedback) rated.add(itemPosition);
    else rated.delete(itemPosition);
    parts.problem.textContent = "";
    draw();
  });
  return made;
}

function draw() {
  const left = sheet.count - rated.size;
  const atEnd = position === sheet.count;
  const ending = left ? "End of the sheet" : "All done";
  document.title = atEnd ? ending : `Item ${position + 1} of ${sheet.count}`;
  parts.heading.textContent = document.title;
  parts.tally.textContent = `${sheet.rater} · ${rated.size} of ${sheet.count} rated`;
  Object.assign(parts.progress, { max: sheet.count, value: rated.size });
  [parts.work.hidden, parts.end.hidden] = [atEnd, !atEnd];
  parts.back.disabled = position === 0;
  parts.next.textContent = rated.has(position) ? "Next" : "Skip";
  parts.next.classList.toggle("primary", rated.has(position));
  parts.skipped.hidden = !left;
  parts.summary.textContent = left
    ? `You skipped ${left} of ${sheet.count}. Everything that you rated is saved.`
    : "Every item is rated and saved. Thank you.";
}

const back = () => position > 0 && go(position - 1);
// A rater who is looking over earlier ratings sees each of them. Otherwise rated items are passed.
const next = () => widget && go(wasRated ? position + 1 : firstUnrated(position + 1));
const rate = async (key) => (await widget?.press(key)) && next();

parts.back.onclick = parts.review.onclick = () => step(back);
parts.next.onclick = () => step(next);
parts.skipped.onclick = () => step(() => go(firstUnrated(0)));
addEventListener("hashchange", () => location.reload());
addEventListener("keydown", (event) => {
  const [focused] = event.composedPath();
  if (focused.matches("textarea, input")) return event.key === "Escape" && parts.heading.focus();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (/^\d$/.test(event.key)) step(() => rate(event.key));
  else if (event.key === "ArrowLeft") step(back);
  else if (event.key === "ArrowRight") step(next);
  else if (event.key === "Enter" && !focused.matches("button")) step(next);
});

step(async () => {
  sheet = await ask("sheet");
  rated = new Set(sheet.rated);
  const afterLastRated = (sheet.rated.at(-1) ?? -1) + 1;
  await go(afterLastRated);
});
